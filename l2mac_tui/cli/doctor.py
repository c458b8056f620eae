"""The `doctor` command. It says what works on this machine, and how to fix what does not."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from l2mac_tui.acp_client.all_models import AllModels
from l2mac_tui.config.endpoints import check_usable, endpoint_of
from l2mac_tui.config.settings import Settings, config_file
from l2mac_tui.environment import bubblewrap
from l2mac_tui.environment.browser import installed
from l2mac_tui.errors import CallError, Halt, Refusal
from l2mac_tui.evaluator.checks.blindness import explain_blindness
from l2mac_tui.evaluator.checks.check import has_tests
from l2mac_tui.evaluator.plan import describe
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.llm.model_protocol import ModelError
from l2mac_tui.llm.trial import round_trip
from l2mac_tui.session import inspection, team_inspection
from l2mac_tui.session.stored import find_state
from l2mac_tui.store import opening
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.text import printable

_TRIAL_TEST = "def test_runs():\n    assert 6 * 7 == 42\n"
_TOOLCHAINS = ("npm", "cargo", "go")


def examine(root: Path, load_settings: Callable[[], Settings], *, live: bool) -> list[str]:
    """Print a line for each part, and return the names of the parts that do not work."""
    return asyncio.run(Doctor(root, load_settings).examine(live=live))


class Doctor:
    """Each `_probe_` method returns the text for an "ok" line, or raises an error that says what is wrong."""

    def __init__(self, root: Path, load_settings: Callable[[], Settings]) -> None:
        self._root = root
        self._load_settings = load_settings
        self._settings = Settings()  # the defaults stay if the user's settings cannot be loaded
        self._broken: list[str] = []

    async def examine(self, *, live: bool) -> list[str]:
        await self._report("settings", self._probe_settings)
        await self._report("git", self._probe_git)
        await self._report("folder", self._probe_folder)
        await self._report("sandbox", self._probe_sandbox)
        await self._report("python checks", self._probe_python)
        await self._report("other checks", self._probe_toolchains)
        await self._report_browser()
        if self._root.is_dir() and "git" not in self._broken and "folder" not in self._broken:
            await self._report_projects()
        for model in self._settings.choices:
            await self._report("credentials", partial(self._probe_credentials, model))
            if live:
                await self._report("model", partial(round_trip, AllModels(self._root), model, self._settings))
        return self._broken

    async def _report(self, name: str, probe: Callable[[], Awaitable[str]]) -> None:
        try:
            _print_line("ok", name, await probe())
        except (Refusal, Halt, ModelError) as error:
            self._fail(name, str(error))

    def _fail(self, name: str, reason: str) -> None:
        if name not in self._broken:
            self._broken.append(name)
        _print_line("FAIL", name, reason)

    # The machine

    async def _probe_settings(self) -> str:
        self._settings = self._load_settings()
        path = config_file()
        if path.exists():
            return str(path)
        return f"{path} (not there; the defaults apply)"

    async def _probe_git(self) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            return Repository.create(Path(scratch)).line("version")

    async def _probe_folder(self) -> str:
        state = find_state(self._root)
        if state:
            return f"{self._root} has a run that is {state.phase}"
        opening.inspect(self._root, allow_dirty=True)
        return f"{self._root} can be a file store"

    async def _probe_sandbox(self) -> str:
        if not self._settings.sandbox:
            return "turned off in the settings: the model's code runs with your rights"
        problem = bubblewrap.why_unavailable()
        if problem:
            raise Refusal(
                f"{problem}. Until then the screen asks before running code, and --headless needs --no-sandbox."
            )
        return "bubblewrap starts"

    @asynccontextmanager
    async def _trial_project(self, files: dict[str, str]) -> AsyncIterator[inspection.Inspection]:
        sandbox = self._settings.sandbox and not bubblewrap.why_unavailable()
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch).resolve()
            for name, text in files.items():
                (root / name).write_text(text)
            trial = await inspection.inspect(root, Settings(sandbox=sandbox))
            try:
                yield trial
            finally:
                shutil.rmtree(trial.runner.cache, ignore_errors=True)

    async def _probe_python(self) -> str:
        async with self._trial_project({"test_doctor.py": _TRIAL_TEST}) as trial:
            findings = await trial.check()
        if not findings.tests.passed:
            raise Refusal(f"A trial test did not pass. Reinstall l2mac-tui. {findings.report}")
        return "uv made an environment, and pytest ran in it"

    async def _probe_toolchains(self) -> str:
        statuses = []
        for name in _TOOLCHAINS:
            if shutil.which(name):
                statuses.append(f"{name} found")
            else:
                statuses.append(f"{name} not on PATH")
        return ", ".join(statuses)

    async def _report_browser(self) -> None:
        missing = installed.why_unavailable()
        if missing:
            _print_line("note", "browser", f"Agents are offered none. {missing}")
        else:
            await self._report("browser", self._probe_browser)

    async def _probe_browser(self) -> str:
        async with self._trial_project({}) as trial:
            opened = await trial.runner.open_environment()
            try:
                await trial.runner.browse(opened, [])
            except CallError as error:
                raise Refusal(f"{installed.program()} does not start. {error}") from error
            finally:
                await trial.runner.environments.close(opened)
        return f"{installed.program()} starts"

    async def _probe_credentials(self, model: str) -> str:
        check_usable(model, self._settings)
        if self._settings.is_agent_command(model):
            return f"{model} is installed, and has its own login (--live tries it)"
        provider, _ = self._settings.split(model)
        endpoint = endpoint_of(provider, self._settings)
        server = endpoint.provider
        if not endpoint.is_default_address:
            server += f" at {endpoint.address}"

        if endpoint.is_unencrypted:
            return f"{server}, with no key, since none is sent to another machine over plain http (--live tries it)"
        if endpoint.key:
            return f"{server}, with {endpoint.key_variable} (--live tries it)"
        return f"{server}, with no key in the environment (--live tries it)"

    # The folder's projects

    async def _report_projects(self) -> None:
        try:
            inspected = await self._inspect_folder()
        except (Refusal, Halt) as error:
            self._fail("projects", str(error))
            return
        # Running code without the sandbox that the settings ask for would need the user's consent.
        can_run_code = not (self._settings.sandbox and bubblewrap.why_unavailable())

        await self._report_team(inspected)
        projects = inspected.plan.projects
        for project in projects:
            await self._report("project", partial(_probe_project, inspected, project, can_run_code=can_run_code))
        if not self._settings.allow_network and any(project.installation.downloads for project in projects):
            _print_line("note", "installs", "The screen asks before each. --headless and `check` need --allow-network.")
        for check in inspected.plan.commands:
            _print_line("ok", "check", check.command)
        for remark in inspected.remarks:
            _print_line("note", "checks", remark)
        if can_run_code and "project" not in self._broken:
            await self._report_tests(inspected)

    async def _report_team(self, inspected: inspection.Inspection) -> None:
        try:
            for line in team_inspection.lines_about_files(self._root, self._settings, inspected):
                _print_line(*line)
            async for line in team_inspection.lines_about_servers(inspected, find_state(self._root)):
                if line.verdict == "FAIL":
                    self._fail(line.topic, line.text)
                else:
                    _print_line(*line)
        except (Refusal, Halt) as error:
            self._fail("mcp", str(error))

    async def _inspect_folder(self) -> inspection.Inspection:
        state = find_state(self._root)
        if state and not state.done:  # an unfinished run may have changed the dependencies
            return await inspection.inspect(self._root, self._settings, state)
        return await inspection.inspect(self._root, self._settings)

    async def _report_tests(self, inspected: inspection.Inspection) -> None:
        """Run the tests, since only that shows whether they can see the code."""
        plan = inspected.plan
        if not (has_tests(plan.checks) or plan.has_tests_that_nothing_runs):
            return
        try:
            findings = await inspected.try_tests()
        except Halt as halt:
            if halt.kind == "permission":
                note = "Not tried, so they may be blind. They need an install: give --allow-network."
                _print_line("note", "tests", note)
            else:
                self._fail("tests", str(halt))
            return
        for outcome in findings.outcomes:
            if outcome in findings.blind_suites:
                self._fail("tests", f"{explain_blindness(outcome)} A run would call the setup agent first.")
            else:
                _print_test_result(outcome.result)


async def _probe_project(inspected: inspection.Inspection, project: Project, *, can_run_code: bool) -> str:
    if project.installation.problem:
        raise Refusal(describe(project))
    if not can_run_code:
        return f"{describe(project)} (not started: there is no sandbox)"
    problem = await inspected.why_it_cannot_start(project)
    if problem:
        raise Refusal(f"{describe(project)}. {problem}")
    return describe(project)


def _print_test_result(result: CheckResult) -> None:
    if result.kind == "given" and result.blind:
        _print_line("note", "tests", f"{result.heading}. {result.blindness}")
    elif result.kind == "given" and result.blocks:
        _print_line("note", "tests", f"{result.heading}. It must pass.")
    elif result.blind:
        _print_line("note", "tests", f"{result.blindness} A run goes on, and ends with a concern unless they pass.")
    elif result.status == "passed":
        _print_line("ok", "tests", f"{result.name}: {result.summary}")
    elif result.status == "failed":
        _print_line("note", "tests", f"{result.name}: {result.summary}. A run treats these as known failures.")


def _print_line(verdict: str, name: str, text: str) -> None:
    print(f"{verdict:5} {name:14} {printable(text)}", flush=True)
