"""What works on this machine, and how to mend what does not."""

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from l2mac_tui.config.settings import Settings, config_file
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.evaluator.checks.round import Job, run_checks
from l2mac_tui.evaluator.code import CodeEvaluator
from l2mac_tui.evaluator.processes import sandbox
from l2mac_tui.evaluator.processes.consent import Consent
from l2mac_tui.evaluator.processes.runner import Runner
from l2mac_tui.llm.lazy import LazyModel
from l2mac_tui.llm.prices import price_of
from l2mac_tui.llm.protocol import Json, ModelError, Reply
from l2mac_tui.session.launch import check_credentials
from l2mac_tui.session.stored import find_state
from l2mac_tui.store import opening
from l2mac_tui.store.repository import Repository
from l2mac_tui.text import printable

_OLDEST_GIT = (2, 31)  # it takes settings from the environment
_TOOL = {"name": "ping", "description": "Answers pong.", "input_schema": {"type": "object", "properties": {}}}


class Doctor:
    def __init__(self, root: Path, load_settings: Callable[[], Settings]) -> None:
        self._root, self._load_settings, self._settings = root, load_settings, Settings()

    async def examine(self, *, live: bool) -> list[str]:
        """Prints a line for each part, and returns the names of those that do not work."""
        parts: dict[str, Callable[[], Awaitable[str]]] = {
            "settings": self._config,
            "git": self._git,
            "folder": self._folder,
            "sandbox": self._sandbox,
            "python checks": self._python,
            "other checks": self._toolchains,
            "credentials": self._credentials,
            **({"model": self._round_trip} if live else {}),
        }
        broken = []
        for name, examine in parts.items():
            try:
                verdict, text = "ok", await examine()
            except (Refusal, Halt, ModelError) as error:
                verdict, text = "FAIL", str(error)
                broken.append(name)
            print(f"{verdict:5} {name:14} {printable(text)}", flush=True)
        return broken

    async def _config(self) -> str:
        self._settings = self._load_settings()
        return str(config_file()) if config_file().exists() else f"{config_file()} (not there; the defaults apply)"

    async def _git(self) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            version = Repository.create(Path(scratch)).line("version")
        if tuple(map(int, version.split()[2].split(".")[:2])) < _OLDEST_GIT:
            raise Refusal(f"{version} is too old. Install {'.'.join(map(str, _OLDEST_GIT))} or later.")
        return version

    async def _folder(self) -> str:
        if state := find_state(self._root):
            return f"{self._root} has a run that is {state.phase}"
        opening.inspect(self._root, allow_dirty=True)
        return f"{self._root} can be a file store"

    async def _sandbox(self) -> str:
        if not self._settings.sandbox:
            return "turned off in the settings: the model's code runs with your rights"
        if why := sandbox.why_unavailable():
            raise Refusal(f"{why}. Until then the screen asks before running code, and --headless needs --no-sandbox.")
        return "bubblewrap starts"

    async def _python(self) -> str:
        settings = self._settings.changed({"sandbox": self._settings.sandbox and not sandbox.why_unavailable()})
        with tempfile.TemporaryDirectory() as scratch:
            root, files = Path(scratch).resolve(), ["test_doctor.py"]
            (root / files[0]).write_text("def test_runs():\n    assert 6 * 7 == 42\n")
            runner = Runner(sandbox.StorePaths(root, root, (), ()), files, settings, Consent(), lambda _: None)
            try:
                findings = await run_checks(runner, Job(CodeEvaluator(), (), files, files), ())
            finally:
                shutil.rmtree(runner.cache, ignore_errors=True)
        if not findings.passed:
            raise Refusal(f"A trial test did not pass. Reinstall l2mac-tui. {findings.report}")
        return "uv made an environment; ruff and pytest ran in it"

    async def _toolchains(self) -> str:
        return ", ".join(
            f"{name} {'found' if shutil.which(name) else 'not on PATH'}" for name in ("npm", "cargo", "go")
        )

    async def _credentials(self) -> str:
        check_credentials(self._settings)
        return (
            f"using the server at {self._settings.base_url}" if self._settings.base_url else "found (--live tries them)"
        )

    async def _round_trip(self) -> str:
        check_credentials(self._settings)
        model = LazyModel(self._settings.base_url)
        try:
            info = await model.describe(self._settings.model)
            messages: list[Json] = [{"role": "user", "content": "Call the ping tool once, then say what it answered."}]
            body = {"model": info.name, "max_tokens": 1024, "stream": True, "tools": [_TOOL], "messages": messages}
            await model.stream(body, first := Reply(), lambda _: None)
            calls = [block["id"] for block in first.content if block["type"] == "tool_use"]
            if first.stop_reason != "tool_use" or not calls:
                raise Refusal(f"{info.name} answered but called no tool. Choose a model that can, with --model.")
            results = [{"type": "tool_result", "tool_use_id": call, "content": "pong"} for call in calls]
            messages += [{"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
            await model.stream(body, Reply(), lambda _: None)
        finally:
            await model.close()
        window = f"{info.window:,} tokens" if info.window else "not stated"
        price = "known" if price_of(info.name, self._settings.prices) else "unknown, so a token limit applies"
        return f"{info.name} made a tool call and took its result; window {window}; price {price}"


def examine(root: Path, load_settings: Callable[[], Settings], *, live: bool) -> list[str]:
    return asyncio.run(Doctor(root, load_settings).examine(live=live))
