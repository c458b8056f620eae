"""What works on this machine, and how to mend what does not."""

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from l2mac_tui.config.endpoints import check_usable, endpoint_of
from l2mac_tui.config.settings import Settings, config_file
from l2mac_tui.environment import bubblewrap
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.evaluator.checks.blindness import what_was_seen
from l2mac_tui.evaluator.checks.check import has_tests
from l2mac_tui.evaluator.plan import describe
from l2mac_tui.evaluator.projects.project import Project
from l2mac_tui.llm.protocol import ModelError
from l2mac_tui.llm.trial import round_trip
from l2mac_tui.session import inspection
from l2mac_tui.session.stored import find_state
from l2mac_tui.store import opening
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.text import printable


def _say(verdict: str, name: str, text: str) -> None:
    print(f"{verdict:5} {name:14} {printable(text)}", flush=True)


class Doctor:
    def __init__(self, root: Path, load_settings: Callable[[], Settings]) -> None:
        self._root = root
        self._load_settings = load_settings
        self._settings = Settings()
        self._broken: list[str] = []

    async def examine(self, *, live: bool) -> list[str]:
        """Prints a line for each part, and returns the names of those that do not work."""
        machine = {"settings": self._config, "git": self._git, "folder": self._folder, "sandbox": self._sandbox}
        for name, examine in {**machine, "python checks": self._python, "other checks": self._toolchains}.items():
            await self._report(name, examine)
        if self._root.is_dir() and not {"git", "folder"}.intersection(self._broken):
            await self._projects()
        for choice in self._settings.choices:
            await self._report("credentials", partial(self._credentials, choice))
            if live:
                await self._report("model", partial(round_trip, choice, self._settings))
        return list(dict.fromkeys(self._broken))

    async def _report(self, name: str, examine: Callable[[], Awaitable[str]]) -> None:
        try:
            _say("ok", name, await examine())
        except (Refusal, Halt, ModelError) as error:
            self._fail(name, str(error))

    def _fail(self, name: str, why: str) -> None:
        self._broken.append(name)
        _say("FAIL", name, why)

    async def _projects(self) -> None:
        try:
            state = find_state(self._root)  # an unfinished run may have changed the dependencies
            found = inspection.inspect(self._root, self._settings, state if state and not state.done else None)
        except (Refusal, Halt) as error:
            self._fail("projects", str(error))
            return
        can_start = not (self._settings.sandbox and bubblewrap.why_unavailable())  # else it would need consent

        async def start(project: Project) -> str:
            if project.installation.problem:
                raise Refusal(describe(project))
            if can_start and (why := await found.why_it_cannot_start(project)):
                raise Refusal(f"{describe(project)}. {why}")
            return describe(project) if can_start else f"{describe(project)} (not started: there is no sandbox)"

        for project in found.plan.projects:
            await self._report("project", partial(start, project))
        if not self._settings.allow_network and any(project.installation.downloads for project in found.plan.projects):
            _say("note", "installs", "The screen asks before each. --headless and `check` need --allow-network.")
        for check in found.plan.commands:
            _say("ok", "check", check.command)
        for remark in found.remarks:
            _say("note", "checks", remark)
        if can_start and "project" not in self._broken:
            await self._tests(found)

    async def _tests(self, found: inspection.Inspection) -> None:
        """Only running the tests shows whether they can see the code."""
        if not (has_tests(found.plan.checks) or found.plan.has_tests_that_nothing_runs):
            return
        try:
            findings = await found.try_tests()
        except Halt as halt:
            if halt.kind == "permission":
                _say("note", "tests", "Not tried, so they may be blind. They need an install: give --allow-network.")
            else:
                self._fail("tests", str(halt))
            return
        for outcome in findings.outcomes:
            result = outcome.result
            if outcome in findings.cannot_see:
                self._fail("tests", f"{what_was_seen(outcome)} A run would halt before it builds anything.")
            elif result.kind == "given" and (result.blocks or result.blind):
                _say("note", "tests", f"{result.heading}. {result.blindness if result.blind else 'It must pass.'}")
            elif result.blind:
                _say("note", "tests", f"{result.blindness} A run goes on, and ends with a concern unless they pass.")
            elif result.status == "passed":
                _say("ok", "tests", f"{result.name}: {result.summary}")
            elif result.status == "failed":
                _say("note", "tests", f"{result.name}: {result.summary}. A run excuses these failures.")

    async def _config(self) -> str:
        self._settings = self._load_settings()
        return str(config_file()) if config_file().exists() else f"{config_file()} (not there; the defaults apply)"

    async def _git(self) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            return Repository.create(Path(scratch)).line("version")

    async def _folder(self) -> str:
        if state := find_state(self._root):
            return f"{self._root} has a run that is {state.phase}"
        opening.inspect(self._root, allow_dirty=True)
        return f"{self._root} can be a file store"

    async def _sandbox(self) -> str:
        if not self._settings.sandbox:
            return "turned off in the settings: the model's code runs with your rights"
        if why := bubblewrap.why_unavailable():
            raise Refusal(f"{why}. Until then the screen asks before running code, and --headless needs --no-sandbox.")
        return "bubblewrap starts"

    async def _python(self) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch).resolve()
            (root / "test_doctor.py").write_text("def test_runs():\n    assert 6 * 7 == 42\n")
            trial = inspection.inspect(
                root, Settings(sandbox=self._settings.sandbox and not bubblewrap.why_unavailable())
            )
            try:
                findings = await trial.check()
            finally:
                shutil.rmtree(trial.runner.cache, ignore_errors=True)
        if not findings.tests.passed:
            raise Refusal(f"A trial test did not pass. Reinstall l2mac-tui. {findings.report}")
        return "uv made an environment, and pytest ran in it"

    async def _toolchains(self) -> str:
        return ", ".join(
            f"{name} {'found' if shutil.which(name) else 'not on PATH'}" for name in ("npm", "cargo", "go")
        )

    async def _credentials(self, choice: str) -> str:
        check_usable(choice, self._settings)
        endpoint = endpoint_of(self._settings.split(choice)[0], self._settings)
        where = "" if endpoint.is_default_address else f" at {endpoint.address}"
        key = endpoint.key_variable if endpoint.key else "no key in the environment"
        if endpoint.is_in_the_clear:
            key = "no key, since none is sent to another machine over plain http"
        return f"{endpoint.provider}{where}, with {key} (--live tries it)"


def examine(root: Path, load_settings: Callable[[], Settings], *, live: bool) -> list[str]:
    return asyncio.run(Doctor(root, load_settings).examine(live=live))
