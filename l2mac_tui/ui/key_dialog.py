"""Asks for a key that is missing or was refused, or for another provider."""

from typing import Any

from textual.app import ComposeResult
from textual.widgets import Input, Select, Static

from l2mac_tui.config.agent_commands import ACP, with_absolute_files
from l2mac_tui.config.credentials import SHORTEST_SECRET, enter_key
from l2mac_tui.config.endpoints import Endpoint, check_usable, endpoint_of, shown_address, with_typed_address
from l2mac_tui.config.providers import BUILT_IN
from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import MissingKey, Refusal
from l2mac_tui.text import one_line
from l2mac_tui.ui.dialogs import CANCEL, Choice, Dialog, Option
from l2mac_tui.ui.styling import MUTED, WARN, styled
from l2mac_tui.ui.widgets import labelled, line_input, muted_note

_PROVIDER_NOTES = {
    "openai-chat": "any Chat Completions server",
    "ollama": "on this machine, with no key",
    ACP: "a coding agent that you are logged in to",
}
_LONGEST_REASON = 300


class KeyDialog(Dialog[dict[str, Any]]):
    """Answers with the changes to the settings, which may be none. A key that was typed is in use by then."""

    buttons = {"confirm": Option("enter", "Go on"), "cancel": CANCEL}
    AUTO_FOCUS = "#key"
    keeps_drafts = False

    def __init__(self, choice: str, settings: Settings, refusal: str = "") -> None:
        super().__init__("A key, or another provider")
        self._choice = choice
        self._settings = settings
        self._provider, _ = settings.split(choice)
        self._reason = refusal or f"There is no key for {self._provider}."
        self._is_runs_model = choice == (settings.model or "")
        self._prefilled_server = shown_address(self._provider, settings)

    def body(self) -> ComposeResult:
        yield Static(styled((one_line(self._reason, _LONGEST_REASON), WARN)))
        key = line_input(hint="paste it here", id="key")
        key.password = True
        yield labelled("Key", key)
        if self._choice in self._settings.choices:  # an instruction's own model is changed in its editor
            providers = dict.fromkeys([*BUILT_IN, *self._settings.providers, ACP])
            options = [(styled(name, (f"  {_PROVIDER_NOTES.get(name, '')}", MUTED)), name) for name in providers]
            yield labelled("Provider", Select(options, value=self._provider, allow_blank=False, compact=True))
            yield labelled("Model", line_input(self._choice, hint="the default", id="model"))
        if self._is_runs_model:
            yield labelled("Server", line_input(self._prefilled_server, hint="the provider's own", id="server"))
        yield muted_note(self._note())

    def _note(self) -> str:
        endpoint = endpoint_of(self._provider, self._settings)
        if self._provider == ACP and not endpoint.own:
            return "Put the agent's command after acp:, as in acp:claude-agent-acp or acp:codex-acp."
        if not endpoint.key_variables:
            return f"To send a key, give key_variable under [providers.{self._provider}] in the settings file."
        where = ""
        if self._prefilled_server and not self._is_runs_model:
            where = f" It goes to {self._prefilled_server}."
        return f"The key is used until you quit, and is never saved. Next time, set {endpoint.key_variables[0]}.{where}"

    def _typed(self, field: str) -> str | None:
        """Return None for a field that is not shown."""
        return next((each.value.strip() for each in self.query(f"#{field}").results(Input)), None)

    def on_select_changed(self, event: Select.Changed) -> None:
        provider = str(event.value)
        if provider == self._settings.split(self._typed("model") or "")[0]:
            return
        endpoint = endpoint_of(provider, self._settings)
        model = self.query_one("#model", Input)
        model.value = endpoint.choices[0]
        model.cursor_position = len(model.value)
        field = self.query_one("#key", Input) if endpoint.models else model
        field.select_on_focus = False
        field.focus()

    def on_input_changed(self, event: Input.Changed) -> None:
        self._follow_model()

    def _follow_model(self) -> None:
        """Drop the key and the address when the provider changes, so that neither goes to another's server."""
        model = self._typed("model")
        provider, _ = self._settings.split(self._choice if model is None else model)
        if provider == self._provider:
            return
        self._provider = provider
        self.query_one(Select).value = provider
        self.query_one("#key", Input).value = ""
        self._prefilled_server = shown_address(provider, self._settings)
        self.query_one(".note", Static).update(styled((self._note(), MUTED)))
        for server in self.query("#server").results(Input):
            server.value = self._prefilled_server

    def action_leave(self) -> None:
        for providers in self.query(Select):
            if providers.expanded:  # escape then closes only the list
                providers.focus()
                return
        if not self.typed:
            self.close(None)
            return
        options = {"drop": Option("y", "Drop it"), "back": Option("esc", "Back")}
        question = Choice("Drop what you typed?", "It may hold a key, so it is not kept as a draft.", options)
        self.app.push_screen(question, self._close_if_dropped)

    def _close_if_dropped(self, answer: str | None) -> None:
        if answer == "drop":
            self.call_later(self.close, None)

    def answer(self) -> dict[str, Any]:
        self._follow_model()  # enter can arrive before the message about the last letter
        choice = self._choice
        changes: dict[str, Any] = {}
        if (model := self._typed("model")) not in (None, choice):
            choice = with_absolute_files(model or "")
            changes = self._settings.replacing_model(self._choice, choice)

        server = self._typed("server")
        key = self._typed("key") or ""
        if len(key) >= SHORTEST_SECRET and key in f"{choice} {server}":
            raise Refusal("The key is in another field too, and those are stored with the run. Take it out there.")
        settings = self._settings.changed(changes, {"model": "Model"})
        if server is not None and server != self._prefilled_server:
            settings = with_typed_address(settings, server)
            changes["base_url"] = settings.base_url
        if key:
            _use_key(key, endpoint_of(self._provider, settings))
        try:
            check_usable(choice, settings)
        except MissingKey as missing:
            raise Refusal(f"{self._provider} needs a key. Paste one, or choose another provider.") from missing
        return changes


def _use_key(key: str, endpoint: Endpoint) -> None:
    if not endpoint.key_variables:
        raise Refusal(f"{endpoint.provider} takes no key here. Leave that field empty.")
    if endpoint.is_unencrypted:
        raise Refusal("No key is sent to another machine over plain http. Give an https address.")
    variable = endpoint.key_variables[0]
    key = key.removeprefix("export ").removeprefix(f"{variable}=").strip("\"'")  # it is often copied from a shell
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise Refusal("That holds characters that no key has. Paste it again.")
    enter_key(endpoint.server, key)
