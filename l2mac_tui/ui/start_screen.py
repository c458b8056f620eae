"""The form for a new run. With no credentials it also says how to get going without them."""

import os
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Button, Input, Label, Select, Static, TextArea

from l2mac_tui.config.endpoints import endpoint_of, offered
from l2mac_tui.config.providers import DEFAULT_MODEL, DEFAULT_PROVIDER
from l2mac_tui.config.settings import Config, Settings, as_flags
from l2mac_tui.domains import BUILT_IN, load_domain
from l2mac_tui.errors import Refusal
from l2mac_tui.examples import EXAMPLES, example
from l2mac_tui.session.launch import RunSpec, demo_spec
from l2mac_tui.text import printable
from l2mac_tui.ui.styling import BAD, MUTED, PRIMARY, WARN, styled


class StartScreen(Screen[None]):
    BINDINGS = [
        Binding("ctrl+s", "begin(False)", priority=True),
        Binding("ctrl+d", "begin(True)", priority=True),
        Binding("escape", "back"),
        Binding("q,ctrl+c", "app.quit"),
    ]
    AUTO_FOCUS = ""

    def __init__(
        self,
        root: Path,
        config: Config,
        begin: Callable[[RunSpec], Awaitable[None]],
        flags: Mapping[str, Any],
        *,
        back: Callable[[], None] | None = None,
    ) -> None:
        """`back` returns to the run that was open. The user has seen that one, so it may stay unfinished."""
        super().__init__()
        self._back = back
        self._flags = flags
        self._root = root
        self._config = config
        self._begin = begin
        try:
            self._settings = config.settings(flags)
        except Refusal:  # about a variable; starting will say so
            self._settings = Settings()
        endpoints = offered(self._settings)
        self._can_connect = bool(endpoints)
        self._choices = [
            name if endpoint.provider == DEFAULT_PROVIDER else f"{endpoint.provider}:{name}"
            for endpoint in endpoints
            for name in endpoint.models or [""]
        ]
        has_default = not endpoints or endpoints[0].provider == DEFAULT_PROVIDER
        self._model = self._settings.model or ("" if has_default else self._choices[0])
        self._server = self._server_of(self._model)  # as it was filled in
        self._starting = False
        self._warned_of = ""

    def _server_of(self, choice: str) -> str:
        endpoint = endpoint_of(self._settings.split(choice.strip())[0], self._settings)
        return "" if endpoint.is_default_address else endpoint.address

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = "l2mac-tui"
            frame.border_subtitle = f"tab moves, {'esc goes back, ' if self._back else ''}ctrl+q quits"
            yield Static(self._welcome(), id="welcome")
            yield TextArea(
                compact=True,
                highlight_cursor_line=False,
                placeholder="What should be built? Lines such as “- [ ] ...” become requirements.",
            )
            with Horizontal(classes="field"):
                yield Label("Example")
                yield Select([(name, name) for name in EXAMPLES], prompt="or start from an example task", compact=True)
            fields = (
                ("folder", "Folder", str(self._root), "where the files go"),
                ("domain", "Domain", BUILT_IN[0], f"{', '.join(BUILT_IN)}, or a domain file"),
                ("model", "Model", self._model, f"{DEFAULT_MODEL}, or a local server's only model"),
                ("server", "Server", self._server, "the provider's own; or a local one, as http://127.0.0.1:8080"),
            )
            for name, label, value, hint in fields:
                with Horizontal(classes="field"):
                    yield Label(label)
                    yield Input(printable(value), placeholder=hint, id=name, compact=True)
                if name == "domain" and self._choices:
                    with Horizontal(classes="field"):
                        yield Label("Choose")
                        options = [(styled(choice), choice) for choice in self._choices]
                        yield Select(options, prompt="a model of a provider that you have", id="models", compact=True)
            if others := {name: value for name, value in self._flags.items() if name not in ("model", "base_url")}:
                with Horizontal(classes="field"):
                    yield Label("With")
                    yield Static(styled((as_flags(others), MUTED)))
            yield Static(classes="problem")
            with Horizontal(classes="buttons"):
                yield Button(styled(("ctrl+s", "bold"), " Plan this task"), id="start", compact=True)
                yield Button(styled(("ctrl+d", "bold"), " Watch the demo"), id="demo", compact=True)

    def _welcome(self) -> Content:
        if self._can_connect:
            return styled(
                ("A model plans your task. You review the plan, then watch, step and rewind the work.", MUTED)
            )
        return styled(
            ("No credentials were found. There are three ways on:\n", WARN),
            ("• ", MUTED), "Press ", ("enter", f"bold {PRIMARY}"),
            " for the demo: a scripted model, with no key or network.\n",
            ("• ", MUTED), "Quit, set ANTHROPIC_API_KEY or OPENAI_API_KEY, and start again.\n",
            ("• ", MUTED), "Give a local server under Server, or ollama:NAME under Model.",
        )  # fmt: skip

    def on_mount(self) -> None:
        self.query_one("TextArea" if self._can_connect else "#demo").focus()

    def on_select_changed(self, event: Select.Changed) -> None:
        if isinstance(event.value, str) and event.select.id == "models":
            self.query_one("#model", Input).value = event.value
        elif isinstance(event.value, str):
            task, self.query_one("#domain", Input).value = example(event.value)
            area = self.query_one(TextArea)
            area.replace(task, (0, 0), area.document.end)  # unlike setting the text, this can be undone
            area.move_cursor((0, 0))

    def on_input_changed(self, event: Input.Changed) -> None:
        """An address that was filled in is one provider's, and must not get another's key."""
        server = self.query_one("#server", Input)
        if event.input.id == "model" and server.value == self._server:
            server.value = self._server = self._server_of(event.value)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_begin(event.button.id == "demo")

    def on_input_submitted(self) -> None:
        self.action_begin(False)

    def _spec(self) -> RunSpec:
        typed = {field.id: field.value.strip() for field in self.query(Input)}
        if not (task := self.query_one(TextArea).text).strip():
            raise Refusal("Write a task first, or choose an example.")
        settings = self._config.settings({**self._flags, "model": typed["model"] or None})
        if typed["server"] != self._server:
            settings = settings.changed({"base_url": typed["server"] or None}, {"base_url": "Server"})
        root = Path(os.path.realpath(os.path.expanduser(typed["folder"])))  # noqa: PTH111 (it never raises)
        return RunSpec(
            root,
            task,
            load_domain(typed["domain"] or BUILT_IN[0]),
            settings,
            replace_unfinished=bool(self._back) and root == self._root,
        )

    def action_back(self) -> None:
        task = self.query_one(TextArea).text.strip()
        if self._back and task and task != self._warned_of:
            self._warned_of = task
            self._say("Drop this task? Press esc again to drop it, or go on typing.", BAD)
        elif self._back and not self._starting:
            self._starting = True
            self._back()

    def action_begin(self, demo: bool) -> None:
        if not self._starting:
            self._starting = True
            self.app.run_worker(self._try(demo))

    def _say(self, text: str, colour: str) -> None:
        problem = self.query_one(".problem", Static)
        problem.display = True
        problem.update(styled((text, colour)))

    async def _try(self, demo: bool) -> None:
        self._say("Starting…", MUTED)
        try:
            await self._begin(demo_spec(None) if demo else self._spec())
        except Refusal as refusal:
            self._say(str(refusal), BAD)
        self._starting = False
