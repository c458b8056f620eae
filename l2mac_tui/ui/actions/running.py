"""Running, stopping and steering the machine."""

import asyncio

from l2mac_tui.config.endpoints import check_usable
from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import Refusal
from l2mac_tui.reports import narration, report
from l2mac_tui.session.driver import Until
from l2mac_tui.session.stored import states_of
from l2mac_tui.text import count
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import CANCEL, Choice, Fields, Note, Option, Replan
from l2mac_tui.ui.pickers import Picker

_SETTINGS = {
    "max_cost": "Cost limit, $",
    "max_tokens": "Token limit",
    "max_turns": "Turns an instruction",
    "model": "Model",
    "planner_model": "Planner's model",
    "reviewer_model": "Reviewer's model",
    "effort": "Effort",
    "context_window": "Context window",
    "parallel": "Instructions at once",
}


class Running(Actions):
    def _go(self, until: Until) -> None:
        if self.session.busy:
            pause = self.screen.key_of("run")
            stop = self.screen.key_of("interrupt")
            raise Refusal(f"It is running. Press {pause} to pause, or {stop} to stop it now.")
        if self.session.state.done:
            replan = self.screen.key_of("replan")
            add = self.screen.key_of("add")
            raise Refusal(f"The run is done. {replan} plans a follow-up, and {add} adds an instruction.")
        job = self.view.job if until in ("turn", "instruction") and self.session.state.runs_in_lanes else None
        is_ready = any(item.id == job for item in self.session.state.registry.ready())
        self.view.past = None
        self.view.picked = job if is_ready else None
        if self.screen.side:
            self.screen.go_to(self.screen.instructions)
        # Whatever the key, the user gets to review a new plan.
        self.session.go("instruction" if self.session.state.planning and until != "turn" else until, job)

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
        if not (self.session.busy or self.session.checking):
            raise Refusal("Nothing is running.")
        await self.session.interrupt()

    async def message(self) -> None:
        state = self.session.state
        asking = state.lane_asking(self.view.job)
        halt = state.in_lane(asking).position.halt
        question = None
        if halt and halt.kind == "question":
            where = f" at #{state.registry.number_of(asking)}" if asking else ""
            heading = f"The agent{where} asks"
            note = (question := halt.reason)
        elif state.done:
            self.session.program.check_can_replan()
            heading = "Plan a follow-up"
            note = "The run is done. The planner gets this, and plans what comes next."
        elif state.planning:
            heading = "Message to the planner"
            note = "Only the planner reads this, before its next turn."
        else:
            heading = "Message to every agent" if state.runs_in_lanes else "Message to the agent"
            note = "The agent reads this before its next turn. Later agents get it too, as a standing note."
        text: str | None = ""
        use = None
        while use not in ("plan", "note"):  # cancelling the second question goes back to the text
            if not (text := await self.ask(Note(heading, note, draft=text or ""))):
                return
            use = "note" if question else await self._use_of_message()
        assert text
        if use == "plan":
            await self._plan_again(text, None)
        else:
            self.session.message(text, asking, answers=bool(question))
            if question and not self.session.busy:
                self._go("breakpoint")
            else:
                self.screen.say("The agent will read it before its next turn.")

    async def _use_of_message(self) -> str | None:
        state = self.session.state
        if state.done:
            return "plan"
        if not state.plan_is_new or not state.registry.replaceable() or state.start.demo:
            return "note"
        options = {"plan": Option("p", "Plan again"), "note": Option("n", "Keep it as a note"), "no": CANCEL}
        text = "The planner can rewrite the plan from your words. Or every agent gets them, as a standing note."
        return await self.ask(Choice("Is this about the plan?", text, options))

    async def _plan_again(self, words: str, task: str | None) -> None:
        await self.session.program.replan(words, task)
        self._go("instruction")

    async def replan(self) -> None:
        state = self.session.state
        program = self.session.program
        program.check_can_replan()
        replaced = count(len(state.registry.replaceable()), "instruction")
        note = "What is done stays." if state.done else f"It replaces {replaced}. What is done, or is yours, stays."
        note += " Work of theirs that has not landed is set aside." if state.live_lanes else ""
        note += f" {self.screen.key_of('rollback')} on Plan takes it back."
        heading = "Plan a follow-up" if state.done else "Plan again"
        if answer := await self.ask(Replan(heading, state.task, note, program.check_can_replan)):
            await self._plan_again(*answer)

    async def review(self) -> None:
        state = self.session.state
        program = self.session.program
        if state.review.is_on and state.review_is_unfinished:
            text = "Its verdicts so far stay, and so do the instructions that it has added."
            if await self.ask(Choice("End the review?", text, {"yes": Option("y", "End it"), "no": CANCEL})) == "yes":
                await program.stop_review()
            return
        when = "" if state.program_has_ended else "When the program ends, "
        text = (
            f"{when}{'a' if when else 'A'} fresh agent uses the result in a copy of the files, and judges each "
            "requirement. You see its faults before they are mended. Faults that are known already are not looked for "
            f"again.\n\nIt counts towards the limit: {narration.spending(state)}."
        )
        if await self.ask(Choice("Review the result?", text, {"yes": Option("y", "Review"), "no": CANCEL})) == "yes":
            program.review()
            if self.session.state.program_has_ended and not self.session.busy:
                self._go("breakpoint")

    async def notes(self) -> None:
        if not (lines := report.standing_notes(self.session.state)):
            raise Refusal(f"There are no standing notes. {self.screen.key_of('message')} sends one.")
        note = "Every new agent gets these. One that is at work keeps what it has read."
        if (index := await self.ask(Picker("Standing notes", lines, "Remove", note=note))) is not None:
            self.session.program.remove_note(index + 1)
            self.screen.say("The note is removed.")

    async def runs(self) -> None:
        if self.session.busy:
            raise Refusal("Pause the run first.")
        states = await asyncio.to_thread(states_of, self.session.root)
        numbers = [*states, None]
        present = self.session.stored.number
        lines = [*(report.run_line(*item) for item in states.items()), "     Start a new run"]
        index = await self.ask(Picker("Runs", lines, "Open", numbers.index(present)))
        if index is not None and numbers[index] != present:
            self.screen.post_message(self.screen.RunChosen(numbers[index]))

    async def _accept_blind_suite(self) -> None:
        text = (
            "The checks cannot see much of the code, so broken work may pass. Unless that has changed by the end, the "
            "run ends with a concern."
        )
        options = {"yes": Option("y", "Go on"), "no": CANCEL}
        if await self.ask(Choice("Build on a blind suite?", text, options)) == "yes":
            self.session.accept_blind_suite()
            self._go("breakpoint")

    async def accept(self) -> None:
        if self.session.state.waits_on_blind_suite:
            await self._accept_blind_suite()
            return
        lane = self.session.lane_meant(self.view.job)
        current = self.session.state.in_lane(lane).current
        if not current or current.status != "active":
            raise Refusal("No instruction is in progress, so there is nothing to accept.")
        text = f"Mark “{current.title}” as done, whatever its checks say? The run records that you did."
        if await self.ask(Choice("Accept anyway", text, {"yes": Option("y", "Accept"), "no": CANCEL})) == "yes":
            if self.session.state.in_lane(lane).current is not current:
                raise Refusal("That instruction has ended meanwhile.")
            await self.session.accept(lane)

    async def settings(self) -> None:
        state = self.session.state
        shown = {name: str(getattr(state.settings, name) or "").removesuffix(".0") for name in _SETTINGS}
        shown |= {"max_cost": f"{state.settings.max_cost:g}", "max_tokens": str(state.settings.max_tokens)}

        def apply(typed: list[str]) -> None:
            values = (text.strip().removeprefix("$") for text in typed)
            changes: dict[str, object] = {
                name: text or None for name, text in zip(_SETTINGS, values, strict=True) if text != shown[name]
            }
            changes |= {name: Settings.model_fields[name].default for name, value in changes.items() if value is None}
            settings = state.settings.changed(changes, _SETTINGS)
            for name in () if state.start.demo else {"model", "planner_model", "reviewer_model"}.intersection(changes):
                check_usable(getattr(settings, name) or settings.model or "", settings)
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
