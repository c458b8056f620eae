"""Running, stopping and steering the machine."""

import asyncio
from typing import NamedTuple

from l2mac_tui.errors import Refusal
from l2mac_tui.program import task_file
from l2mac_tui.program.task_file import Task
from l2mac_tui.reports import changed_task, narration, report
from l2mac_tui.session.driver import Until
from l2mac_tui.session.ownership.sending import send
from l2mac_tui.session.shown_run import Command
from l2mac_tui.session.stored import states_of
from l2mac_tui.text import count
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import CANCEL, Choice, Note, Option, Replan
from l2mac_tui.ui.pane_screen import NeedsTheRun
from l2mac_tui.ui.pickers import Picker


class _MessagePrompt(NamedTuple):
    """What the dialog for a message says."""

    heading: str
    note: str
    is_question: bool = False  # the note is an agent's question, and the message answers it
    button: str = "Send"


_CHANGES_SHOWN = 5


class Running(Actions):
    def run(self) -> None:
        watched = self.view.session
        if not watched.busy:
            self._go("breakpoint")
        elif watched.pausing:
            self.session.set_pausing(on=False)
        elif self.view.shown.owned:
            self._pause()
        else:
            # If the turn ends in a halt, the key must not come to mean "run".
            raise NeedsTheRun(self._pause, Command(stops_the_run=True))

    def _pause(self) -> None:
        self.session.set_pausing(on=True)

    def step(self) -> None:
        self._check_selected_can_move()
        self._go("turn")

    def next(self) -> None:
        self._check_selected_can_move()
        self._go("instruction")

    def _check_selected_can_move(self) -> None:
        """With lanes, several instructions could take the turn. It must be the selected one that does."""
        self._check_can_go()
        state = self.view.session.state
        if not state.runs_in_lanes or self.view.job == self.view.live_job:
            return
        instruction = self.selected_instruction()
        can_have_lane = instruction.id in state.lanes or state.settings.parallel > 1
        if can_have_lane and any(ready.id == instruction.id for ready in state.ready()):
            return
        why = "waits for another" if instruction.is_open else f"is {instruction.status}"
        number = state.registry.number_of(instruction.id)
        raise Refusal(f"Instruction {number} {why}. Select another, or press {self.screen.key_of('run')} to run on.")

    def _go(self, until: Until) -> None:
        self._check_can_go()
        state = self.session.state
        job = None
        if state.runs_in_lanes and until in ("turn", "instruction"):
            job = self.view.job

        self.screen.end_search()
        self.view.past = None
        self.view.picked = None
        if any(instruction.id == job for instruction in state.registry.ready()):
            self.view.picked = job
        if self.screen.side:
            self.screen.go_to(self.screen.instructions)

        if state.planning and until != "turn":
            until = "instruction"  # whatever the key, the user gets to review a new plan
        self.session.go(until, job)

    def _check_can_go(self) -> None:
        key_of = self.screen.key_of
        if self.view.session.busy:
            raise Refusal(f"It is running. Press {key_of('run')} to pause, or {key_of('interrupt')} to stop it now.")
        if self.view.session.state.done:
            replan = key_of("replan")
            add = key_of("add")
            raise Refusal(f"The run is done. {replan} plans a follow-up, and {add} adds an instruction.")

    async def interrupt(self) -> None:
        if not (self.view.session.busy or self.view.session.checking):
            raise Refusal("Nothing is running.")
        if not self.view.shown.owned:
            raise NeedsTheRun(self._pause, Command(stops_the_run=True, at_once=True))
        await self.session.interrupt()

    async def message(self) -> None:
        asking_lane = self.view.session.state.lane_asking(self.view.job)
        prompt = self._message_prompt(asking_lane)
        if not self.view.session.stored.owner():
            self.own_the_run()

        text = ""
        note = prompt.note
        purpose = None
        while purpose not in ("plan", "note"):  # cancelling the second question goes back to the text
            text = await self.ask(Note(prompt.heading, note, button=prompt.button, draft=text)) or ""
            if not text:
                return
            try:
                attachments = await self.view.session.attachments_of(text)
            except Refusal as bad_picture:
                note = str(bad_picture)
                continue
            purpose = await self._purpose_of_message(prompt)

        if purpose == "plan":
            await self._plan_again(text, None)
            return
        if not self.view.shown.owned:  # the owner takes it at once, and keeps the run
            await self._send_to_owner(text, asking_lane, prompt)
            return
        self.session.message(text, asking_lane, answers=prompt.is_question, attachments=attachments)
        if prompt.is_question and not self.session.busy:
            self._go("breakpoint")
        elif not attachments.notices:
            self.screen.say("The agent will read it before its next turn.")

    async def _send_to_owner(self, text: str, asking_lane: str | None, prompt: _MessagePrompt) -> None:
        while text:
            try:
                self.screen.say(await send(self.view.session.stored, text, asking_lane, answers=prompt.is_question))
                return
            except Refusal as refusal:
                text = await self.ask(Note(prompt.heading, str(refusal), draft=text)) or ""

    def _message_prompt(self, asking_lane: str | None) -> _MessagePrompt:
        state = self.view.session.state
        halt = state.in_lane(asking_lane).position.halt
        if halt and halt.kind == "question":
            heading = "The agent asks"
            if asking_lane:
                heading = f"The agent at #{state.registry.number_of(asking_lane)} asks"
            return _MessagePrompt(heading, halt.reason, is_question=bool(halt.reason), button="Answer and run")
        if state.done:
            self.session.program.check_can_replan()
            note = "The run is done. The planner gets this, and plans what comes next."
            return _MessagePrompt("Plan a follow-up", note, button="Plan")
        if state.planning:
            return _MessagePrompt("Message to the planner", "Only the planner reads this, before its next turn.")
        note = "The agent reads this before its next turn. Later agents get it too, as a standing note."
        note += " The path of a picture attaches it."
        if state.runs_in_lanes:
            return _MessagePrompt("Message to every agent", note)
        return _MessagePrompt("Message to the agent", note)

    async def _purpose_of_message(self, prompt: _MessagePrompt) -> str | None:
        """Return "plan" or "note", and ask the user if it could be either. Any other value means they cancelled."""
        state = self.view.session.state
        if prompt.is_question or not self.view.shown.owned:
            return "note"
        if state.done:
            return "plan"
        can_replan = state.plan_is_new and state.registry.replaceable() and not state.start.demo
        if not can_replan:
            return "note"
        options = {"plan": Option("p", "Plan again"), "note": Option("n", "Keep it as a note"), "no": CANCEL}
        text = "The planner can rewrite the plan from your words. Or every agent gets them, as a standing note."
        return await self.ask(Choice("Is this about the plan?", text, options))

    async def replan(self) -> None:
        state = self.session.state
        program = self.session.program
        program.check_can_replan()

        if state.done:
            heading = "Plan a follow-up"
            note = "What is done stays, unless the task no longer asks for it."
        else:
            heading = "Plan again"
            replaced = count(len(state.registry.replaceable()), "instruction")
            note = f"It replaces {replaced}. What is done, or is yours, stays."
        if state.live_lanes:
            note += " Work of theirs that has not landed is set aside."
        note += f" {self.screen.key_of('rollback')} on Plan takes it back."

        on_disk = await self.session.task_on_disk()
        changes = task_file.changes_in(state, on_disk)
        if changes:
            note = "\n".join(
                [changed_task.heading(state, changes), *changed_task.lines(changes)[:_CHANGES_SHOWN], note]
            )
        if on_disk:
            note += " If you edit the task here, the run no longer follows its file."
        task = on_disk if on_disk and (changes or changes.waived) else Task(state.task, state.task_file)
        answer = await self.ask(Replan(heading, task, note, program.check_can_replan))
        if answer:
            words, new_task = answer
            await self._plan_again(words, new_task)

    async def _plan_again(self, words: str, new_task: Task | None) -> None:
        await self.session.program.replan(words, new_task)
        self._go("instruction")

    async def review(self) -> None:
        state = self.session.state
        if state.review.is_on and state.review_is_unfinished:
            await self._end_review()
        else:
            await self._start_review()

    async def _end_review(self) -> None:
        text = "Its verdicts so far stay, and so do the instructions that it has added."
        if await self.confirm("End the review?", text, "End it"):
            await self.session.program.stop_review()

    async def _start_review(self) -> None:
        state = self.session.state
        subject = "A fresh agent" if state.program_has_ended else "When the program ends, a fresh agent"
        text = (
            f"{subject} uses the result in a copy of the files, and judges each requirement. "
            "You see its faults before they are fixed. Faults that are known already are not looked for again.\n\n"
            f"It counts towards the limit: {narration.spending(state)}."
        )
        if not await self.confirm("Review the result?", text, "Review"):
            return
        self.session.program.review()
        if self.session.state.program_has_ended and not self.session.busy:
            self._go("breakpoint")

    async def notes(self) -> None:
        lines = report.standing_notes(self.view.session.state)
        if not lines:
            raise Refusal(f"There are no standing notes. {self.screen.key_of('message')} sends one.")
        note = "Every new agent gets these. One that is at work keeps what it has read."
        index = await self.ask(Picker("Standing notes", lines, "Remove", note=note))
        if index is not None:
            self.session.program.remove_note(index + 1)
            self.screen.say("The note is removed.")

    async def runs(self) -> None:
        if self.view.session.busy:
            raise Refusal("Pause the run first.")
        states = await asyncio.to_thread(states_of, self.view.session.root)
        lines = [report.run_line(number, state) for number, state in states.items()]
        lines.append("     Start a new run")
        numbers = [*states, None]  # None stands for a new run

        current = self.view.session.stored.number
        index = await self.ask(Picker("Runs", lines, "Open", numbers.index(current)))
        if index is not None and numbers[index] != current:
            self.screen.is_closing = True
            self.screen.post_message(self.screen.RunChosen(numbers[index]))

    async def accept(self) -> None:
        if self.session.state.waits_on_blind_suite:
            await self._accept_blind_suite()
        elif self.session.state.setting_up:
            if await self.confirm("End the set-up?", "The recipe stays as it was.", "End it"):
                await self.session.environment.call_off_setup()
        else:
            await self._accept_instruction()

    async def _accept_blind_suite(self) -> None:
        text = (
            "The checks cannot see much of the code, so broken work may pass. Unless that has changed by the end, the "
            "run ends with a concern."
        )
        if await self.confirm("Build on a blind suite?", text, "Go on"):
            await self.session.accept_blind_suite()
            self._go("breakpoint")

    async def _accept_instruction(self) -> None:
        lane = self.session.target_lane(self.view.job)
        current = self.session.state.in_lane(lane).current
        if not current or current.status != "active":
            raise Refusal("No instruction is in progress, so there is nothing to accept.")
        if self.view.picked not in (None, current.id):
            number = self.session.state.registry.number_of(current.id)
            raise Refusal(f"Only an instruction in progress can be accepted. Select instruction {number} first.")

        text = f"Mark “{current.title}” as done, whatever its checks say? The run records that you did."
        if not await self.confirm("Accept anyway", text, "Accept"):
            return
        if self.session.state.in_lane(lane).current is not current:
            raise Refusal("That instruction has ended meanwhile.")
        await self.session.accept(lane)

    async def quit(self) -> None:
        shown = self.view.shown
        answer: str | None = "quit"
        session = shown.owned
        waited_in_the_background = session and session.is_detached and session.state.position.awaits_answer
        if (session and session.busy) or waited_in_the_background:
            options = {
                "leave": Option("l", "Leave it running"),
                "quit": Option("q", "Stop and quit"),
                "stay": Option("esc", "Stay"),
            }
            answer = await self.ask(Choice("Quit during a run", self._what_quitting_does(), options))
        if answer == "leave":
            self.screen.run_worker(self.screen.showing_refusals(self._leave_running))
        elif answer == "quit":
            await shown.stay()
            await self.screen.app.action_quit()

    def _what_quitting_does(self) -> str:
        state = self.view.session.state
        leaving = f"Left running, it goes on in the background to its end or its limit: {narration.spending(state)}."
        leaving += " Nobody is asked for permissions there."
        if any(item.breakpoint and item.is_open for item in state.registry.instructions):
            leaving += " Breakpoints do not stop it."
        stopping = "Stopped, it drops any reply on its way. Everything before that is saved, and it can be resumed."
        return f"{leaving}\n\n{stopping}"

    async def _leave_running(self) -> None:
        if await self.view.shown.leave_running():
            self.screen.app.exit((0, self.view.session.stored.goes_on_hint()))
