"""Running, stopping and steering the machine."""

from l2mac_tui.errors import Refusal
from l2mac_tui.reports import narration
from l2mac_tui.session.driver import Until
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import CANCEL, Choice, Fields, Note, Option

_SETTINGS = {
    "max_cost": "Cost limit, $",
    "max_tokens": "Token limit",
    "max_turns": "Turns an instruction",
    "model": "Model",
    "context_window": "Context window",
}


class Running(Actions):
    def _go(self, until: Until) -> None:
        if self.session.busy:
            pause, stop = self.screen.key_of("run"), self.screen.key_of("interrupt")
            raise Refusal(f"It is running. Press {pause} to pause, or {stop} to stop it now.")
        if self.session.state.done:
            raise Refusal(f"The run is done. {self.screen.key_of('add')} adds an instruction.")
        self.view.past = self.view.picked = None
        # Whatever the key, the user gets to review a new plan.
        self.session.go("instruction" if self.session.state.planning and until != "turn" else until)

    def run(self) -> None:
        if self.session.busy:
            self.session.toggle_pause()
        else:
            self._go("breakpoint")

    def step(self) -> None:
        self._go("turn")

    def next(self) -> None:
        self._go("instruction")

    async def interrupt(self) -> None:
        if not self.session.busy:
            raise Refusal("Nothing is running.")
        await self.session.interrupt()

    async def message(self) -> None:
        halt = self.session.state.position.halt
        question = halt.reason if halt and halt.kind == "question" else None
        note = "The agent reads this before its next turn. Later agents get it too, as a standing note."
        if text := await self.ask(Note("The agent asks" if question else "Message to the agent", question or note)):
            self.session.message(text)
            if question:
                self._go("breakpoint")
            else:
                self.screen.say("The agent will read it before its next turn.")

    async def accept(self) -> None:
        current = self.session.state.current
        if not current or current.status != "active":
            raise Refusal("No instruction is in progress, so there is nothing to accept.")
        text = f"Mark “{current.title}” as done, whatever its checks say? The run records that you did."
        if await self.ask(Choice("Accept anyway", text, {"yes": Option("y", "Accept"), "no": CANCEL})) == "yes":
            if self.session.state.current is not current:
                raise Refusal("That instruction has ended meanwhile.")
            await self.session.accept()

    async def settings(self) -> None:
        state = self.session.state
        shown = {name: str(getattr(state.settings, name) or "").removesuffix(".0") for name in _SETTINGS}
        shown |= {"max_cost": f"{state.settings.max_cost:g}", "max_tokens": str(state.settings.max_tokens)}

        def apply(typed: list[str]) -> None:
            values = (text.strip().removeprefix("$") for text in typed)
            changes = {name: text or None for name, text in zip(_SETTINGS, values, strict=True) if text != shown[name]}
            state.settings.changed(changes, _SETTINGS)
            self.session.change_settings(changes)

        note = (
            f"Spent: {narration.spending(state)}. The token limit applies where the price is unknown. Empty means the "
            "default. A new model or window takes over from the next turn, in a new agent."
        )
        await self.ask(Fields("Limits and model", {_SETTINGS[name]: text for name, text in shown.items()}, apply, note))

    async def quit(self) -> None:
        text = "Any reply on its way is dropped. Everything before it is saved, and the run can be resumed."
        options = {"quit": Option("q", "Stop and quit"), "stay": Option("esc", "Stay")}
        if not self.session.busy or await self.ask(Choice("Quit during a run", text, options)) == "quit":
            await self.screen.app.action_quit()
