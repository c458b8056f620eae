"""Changing the program."""

import asyncio
import os
import tempfile
from functools import partial
from pathlib import Path

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.program.importers.program_files import save_program
from l2mac_tui.text import read_input
from l2mac_tui.ui import terminal
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import CANCEL, Choice, Editor, Fields, InstructionEdit, Note, Option

_EDIT_NOTES = {
    "active": "This instruction is in progress. After saving, its next turn is in a new agent.",
    "done": "This instruction is done. The new text applies if you run it again or roll back.",
}


class Program(Actions):
    def _has_writes(self, instruction: Instruction) -> bool:
        return instruction.status == "active" and bool(
            self.session.state.in_lane(instruction.id).history.commits_of(instruction.id)
        )

    async def _save(self, instruction: Instruction, new: InstructionEdit) -> None:
        old = (instruction.title, instruction.text, instruction.model or "")
        if new.drop_writes or (new.title.strip(), new.text.strip(), new.model) != old:
            await self.session.program.edit(
                instruction.id, new.title, new.text, model=new.model, drop_writes=new.drop_writes
            )
        if new.after is not None:
            self.session.program.set_waits(instruction.id, new.after)

    async def edit(self) -> None:
        item = self.selected()
        heading = f"Edit instruction {self.session.state.registry.number_of(item.id)}"
        note = _EDIT_NOTES.get(item.status, "")
        program = self.session.program
        positions = self.session.state.registry.positions_of(item)
        after = "" if positions is None else ", ".join(map(str, positions)) or "none"
        wording = InstructionEdit(
            item.title, item.text, model=item.model or "", after=after if item.is_waiting else None
        )
        check_after = partial(program.waits_change, item.id)
        drop = "Drop its writes (a rollback, which can be undone)" if self._has_writes(item) else ""
        if new := await self.ask(
            Editor(heading, wording, program.check_model, note, offer_drop=drop, check_after=check_after)
        ):
            await self._save(item, new)

    async def edit_outside(self) -> None:
        item = self.selected()
        command = terminal.editor()
        if self.session.busy:
            raise Refusal("Pause the run first, or it could pass this instruction while you edit.")
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "instruction.md")
            path.write_text(f"# {item.title}\n\n{item.text}\n", encoding="utf-8")
            if await terminal.hand_over(self.screen.app, [*command, str(path)]):
                raise Refusal(f"{command[0]} did not end well, so the instruction is unchanged.")
            written = (await asyncio.to_thread(read_input, path, "edited instruction")).strip()
        title, _, text = written[2:].partition("\n") if written.startswith("# ") else (item.title, "", written)
        drop = None
        if self._has_writes(item) and (title.strip(), text.strip()) != (item.title, item.text):
            options = {"keep": Option("k", "Keep its writes"), "drop": Option("d", "Drop them")}
            drop = await self.ask(Choice("The instruction restarts", _EDIT_NOTES["active"], options))
        await self._save(item, InstructionEdit(title, text, drop == "drop", item.model or ""))

    async def add(self) -> None:
        after = self.selected().id if self.view.instruction else None
        self.session.program.check_can_add()  # before the user has typed anything
        if new := await self.ask(Editor("New instruction", InstructionEdit("", ""), self.session.program.check_model)):
            self.view.picked = self.session.program.add(new.title, new.text, after, new.model)

    async def fix(self) -> None:
        item = self.selected()
        if self.session.state.unlanded(item.id):
            raise Refusal("Its work has not landed. Send its agent a message instead.")
        if not self.session.state.history.commits_of(item.id):
            raise Refusal("This instruction has changed no file, so there is nothing to mend.")
        note = "What is wrong? The next agent gets this, with the instruction's text and its diff. Later work stays."
        if problem := await self.ask(Note(f"Fix “{item.title}”", note)):
            self.view.picked = await self.session.program.add_fix(item.id, problem)

    async def delete(self) -> None:
        item = self.selected()
        self.session.program.check_can_delete(item.id)
        text = f"Delete “{item.title}”? This cannot be undone; skipping can."
        if await self.ask(Choice("Delete instruction", text, {"yes": Option("y", "Delete"), "no": CANCEL})) == "yes":
            items = self.session.state.registry.instructions
            at = self.session.state.registry.number_of(item.id) or 1
            neighbours = [other.id for other in (*items[at:], *reversed(items[: at - 1]))]
            await self.session.program.delete(item.id)
            self.view.picked = next(iter(neighbours), None)

    def _move(self, step: int) -> None:
        item = self.selected()
        self.session.program.move(item.id, step)
        self.view.picked = item.id

    def move_up(self) -> None:
        self._move(-1)

    def move_down(self) -> None:
        self._move(1)

    async def skip(self) -> None:
        item = self.selected()
        await self.session.program.toggle_skip(item.id)
        self.view.picked = item.id

    def again(self) -> None:
        item = self.selected()
        self.session.program.run_again(item.id)
        self.screen.say(f"“{item.title}” will run again, on the files as they are now.")

    def breakpoint(self) -> None:
        self.session.program.toggle_breakpoint(self.selected().id)

    async def export(self) -> None:
        def save(typed: list[str]) -> Path:
            save_program(self.session.state.registry.drafts(), path := Path(os.path.expanduser(typed[0].strip())))  # noqa: PTH111
            return path.absolute()

        note = "A .json or .yaml file, for run --program. One in the store would be committed."
        if path := await self.ask(
            Fields("Export the program", {"File": f"~/{self.session.root.name}-program.yaml"}, save, note)
        ):
            self.screen.say(f"Saved {path}.")
