"""The form for a new run. When there are no credentials, it also says how to get going without them."""

import os
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Button, Input, Select, Static, TextArea

from l2mac_tui.config.agent_commands import with_absolute_files
from l2mac_tui.config.endpoints import offered, shown_address, with_typed_address
from l2mac_tui.config.providers import DEFAULT_MODEL, DEFAULT_PROVIDER
from l2mac_tui.config.settings import Config, Settings, as_flags
from l2mac_tui.domains import BUILT_IN, load_domain
from l2mac_tui.errors import Refusal
from l2mac_tui.examples import EXAMPLES, example
from l2mac_tui.session.launch import RunSpec, demo_spec
from l2mac_tui.ui.form import DRAFT_KEY, Form
from l2mac_tui.ui.styling import MUTED, PRIMARY, WARN, styled
from l2mac_tui.ui.widgets import key_label, labelled, line_input, text_area

_DEFAULT_DOMAIN = BUILT_IN[0]
_FLAGS_WITH_A_FIELD = ("model", "base_url")


class StartScreen(Form[None]):
    """Collects a new run's task and settings, and passes them to `start_run`.

    `back` returns to the run that was open. The user has seen that run, so a new one may leave it unfinished.
    """

    BINDINGS = [
        Binding("ctrl+s", "begin(False)", priority=True),
        Binding("ctrl+d", "demo_if_untouched", priority=True),
        Binding("enter", "demo_if_offered", priority=True),
        Binding("escape", "back"),
    ]
    AUTO_FOCUS = "TextArea"

    def __init__(
        self,
        root: Path,
        config: Config,
        start_run: Callable[[RunSpec], Awaitable[None]],
        flags: Mapping[str, Any],
        *,
        back: Callable[[], None] | None = None,
    ) -> None:
        super().__init__()
        self._root = root
        self._config = config
        self._start_run = start_run
        self._flags = flags
        self._back = back
        self._is_leaving = False
        self.usual_subtitle = "tab moves, esc goes back, ctrl+q quits" if back else "tab moves, ctrl+q quits"
        try:
            self._settings = config.settings(flags)
        except Refusal:  # it is about an environment variable, and starting the run will report it
            self._settings = Settings()

        endpoints = offered(self._settings)
        self._can_connect = bool(endpoints)
        self._model_choices = [choice for endpoint in endpoints for choice in endpoint.choices]
        self._initial_model = self._settings.model or ""
        if not self._initial_model and endpoints and endpoints[0].provider != DEFAULT_PROVIDER:
            self._initial_model = self._model_choices[0]
        self._prefilled_server = self._server_of(self._initial_model)

    def _server_of(self, model: str) -> str:
        """Return the address of the model's provider, or "" if that is the default one."""
        provider, _ = self._settings.split(model.strip())
        return shown_address(provider, self._settings)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = "l2mac-tui"
            yield Static(self._welcome(), id="welcome")
            yield from self._task_fields()
            yield from self._settings_fields()
            yield Static(classes="problem")
            with Horizontal(classes="buttons"):
                yield Button(key_label("ctrl+s", "Plan this task"), id="start", compact=True)
                yield Button(key_label("ctrl+d", "Watch the demo"), id="demo", compact=True)

    def _welcome(self) -> Content:
        if self._can_connect:
            text = "A model plans your task. You review the plan, then watch, step and rewind the work."
            return styled((text, MUTED))
        bullet = ("• ", MUTED)
        enter = ("enter", f"bold {PRIMARY}")
        return styled(
            ("No credentials, such as ANTHROPIC_API_KEY, were found. The ways on:\n", WARN),
            styled(bullet, "Press ", enter, " for the demo: a scripted model, with no key or network.\n"),
            styled(bullet, "Write a task, press ctrl+s, and enter a key or choose a provider.\n"),
            styled(bullet, "Under Model, give ollama:NAME, or acp:COMMAND for a coding agent."),
        )

    def _task_fields(self) -> ComposeResult:
        yield text_area(hint="What should be built? Lines such as “- [ ] ...” become requirements.")
        examples = [(name, name) for name in EXAMPLES]
        yield labelled("Example", Select(examples, prompt="or start from an example task", compact=True))
        yield labelled("Folder", line_input(str(self._root), hint="where the files go", id="folder"))
        domain_hint = f"{', '.join(BUILT_IN)}, or a domain file"
        yield labelled("Domain", line_input(_DEFAULT_DOMAIN, hint=domain_hint, id="domain"))

    def _settings_fields(self) -> ComposeResult:
        if self._model_choices:
            models = [(styled(choice), choice) for choice in self._model_choices]
            prompt = "a model of a provider that you have"
            yield labelled("Choose", Select(models, prompt=prompt, id="models", compact=True))
        model_hint = f"{DEFAULT_MODEL}, or a local server's only model"
        yield labelled("Model", line_input(self._initial_model, hint=model_hint, id="model"))
        server_hint = "the provider's own; or a local one, as http://127.0.0.1:8080"
        yield labelled("Server", line_input(self._prefilled_server, hint=server_hint, id="server"))
        other_flags = {name: value for name, value in self._flags.items() if name not in _FLAGS_WITH_A_FIELD}
        if other_flags:
            yield labelled("With", Static(styled((as_flags(other_flags), MUTED))))

    def on_select_changed(self, event: Select.Changed) -> None:
        if not isinstance(event.value, str):  # nothing is selected
            return
        if event.select.id == "models":
            self.query_one("#model", Input).value = event.value
        else:
            self._fill_in_example(event.value)

    def _fill_in_example(self, name: str) -> None:
        task, domain = example(name)
        self.set_draft_aside()
        self.query_one("#domain", Input).value = domain
        area = self.query_one(TextArea)
        area.replace(task, (0, 0), area.document.end)
        area.move_cursor((0, 0))

    def on_input_changed(self, event: Input.Changed) -> None:
        """Make a prefilled address follow the model. It belongs to one provider, and must not get another's key."""
        server = self.query_one("#server", Input)
        if event.input.id == "model" and server.value == self._prefilled_server:
            self._prefilled_server = self._server_of(event.value)
            server.value = self._prefilled_server

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_begin(demo=event.button.id == "demo")

    def on_input_submitted(self) -> None:
        self.focus_next()

    def action_demo_if_untouched(self) -> None:
        if self.typed and isinstance(self.focused, Input | TextArea):
            raise SkipAction  # there the key deletes a character
        self.action_begin(demo=True)

    def action_demo_if_offered(self) -> None:
        if self._can_connect or self.typed or not isinstance(self.focused, TextArea):
            raise SkipAction
        self.action_begin(demo=True)

    def action_back(self) -> None:
        """Return to the run that was open."""
        if self._back and not self._is_leaving:
            self._is_leaving = True
            self.keep_draft()
            self._back()

    def action_leave(self) -> None:
        self.keep_draft()
        hint = ""
        if self.typed:
            hint = f"What you typed is kept as a draft. In the form, {DRAFT_KEY} brings it back."
        self.app.exit((0, hint))

    def action_begin(self, demo: bool) -> None:
        if not self._is_leaving:
            self._is_leaving = True
            self.app.run_worker(self._try_to_start(demo))

    async def _try_to_start(self, demo: bool) -> None:
        self.show_problem("Starting…", MUTED)
        self.keep_draft()
        submitted = self.typed
        try:
            if demo:
                await self._start_run(demo_spec(None))
            else:
                await self._start_run(self._read_form())
                self.forget_draft(submitted)
        except Refusal as refusal:
            self.keep_draft()  # again, since a key that it holds may have become known
            self.show_problem(str(refusal))
        self._is_leaving = False

    def _read_form(self) -> RunSpec:
        task = self.query_one(TextArea).text
        if not task.strip():
            raise Refusal("Write a task first, or choose an example.")
        typed = {field.id: field.value.strip() for field in self.query(Input)}

        settings = self._config.settings({**self._flags, "model": with_absolute_files(typed["model"]) or None})
        if typed["server"] != self._prefilled_server:
            settings = with_typed_address(settings, typed["server"])
        folder = os.path.expanduser(typed["folder"])  # noqa: PTH111 (unlike Path's method, it never raises)
        root = Path(os.path.realpath(folder))
        domain = load_domain(typed["domain"] or _DEFAULT_DOMAIN)
        has_seen_open_run = bool(self._back) and root == self._root
        return RunSpec(root, task, domain, settings, replace_unfinished=has_seen_open_run)
