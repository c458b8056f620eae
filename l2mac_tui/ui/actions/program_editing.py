"""Changing the program."""

import asyncio
import os
import tempfile
from functools import partial
from pathlib import Path

from l2mac_tui.errors import Refusal
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.session.transfer.exporting import export
from l2mac_tui.text import read_input
from l2mac_tui.ui import terminal
from l2mac_tui.ui.actions.base import Actions
from l2mac_tui.ui.dialogs import Choice, Editor, Fields, InstructionEdit, Note, Option
from l2mac_tui.ui.drafts import MAIN_FIELD

_EDIT_NOTES = {
    "active": "This instruction is in progress. After saving, its next turn is in a new agent.",
    "done": "This instruction is done. The new text applies if you run it again or roll back.",
}


class Editing(Actions):
    async def edit(self) -> None:
        instruction = self.selected_instruction()
        program = self.session.program
        number = self.session.state.registry.number_of(instruction.id)
        wording = InstructionEdit(
            instruction.title,
            instruction.text,
            model=instruction.model or "",
            after=self._after_field(instruction),
        )
        offer_drop = ""
        if self._is_active_with_writes(instruction):
            offer_drop = "Drop its writes (a rollback, which can be undone)"

        dialog = Editor(
            f"Edit instruction {number}",
            wording,
            program.check_model,
            note=_EDIT_NOTES.get(instruction.status, ""),
            offer_drop=offer_drop,
            check_after=partial(program.waits_change, instruction.id),
        )
        edited = await self.ask(dialog)
        if edited:
            await self._save(instruction, edited)

    def _after_field(self, instruction: Instruction) -> str | None:
        """Return the text of the editor's After field, or None if the field should not be offered."""
        if not instruction.is_waiting:
            return None
        positions = self.session.state.registry.positions_of(instruction)
        if positions is None:
            return ""
        if not positions:
            return "none"
        return ", ".join(map(str, positions))

    def _is_active_with_writes(self, instruction: Instruction) -> bool:
        if instruction.status != "active":
            return False
        history = self.session.state.in_lane(instruction.id).history
        return bool(history.commits_of(instruction.id))

    async def _save(self, instruction: Instruction, edited: InstructionEdit) -> None:
        program = self.session.program
        before = (instruction.title, instruction.text, instruction.model or "")
        after = (edited.title.strip(), edited.text.strip(), edited.model)
        if edited.drop_writes or after != before:
            await program.edit(
                instruction.id, edited.title, edited.text, model=edited.model, drop_writes=edited.drop_writes
            )
        if edited.after is not None:
            program.set_waits(instruction.id, edited.after)

    async def edit_outside(self) -> None:
        instruction = self.selected_instruction()
        command = terminal.editor()
        if self.view.session.busy:
            raise Refusal("Pause the run first, or it could pass this instruction while you edit.")
        self.own_the_run()

        title, text = await self._edit_as_file(instruction, command)
        is_changed = title.strip() != instruction.title or text.strip() != instruction.text
        draft = {"title": title.strip(), MAIN_FIELD: text.strip()}
        if is_changed:  # the file has gone, and saving may yet be refused
            self.screen.drafts.keep(draft)
        drop_writes = False
        if is_changed and self._is_active_with_writes(instruction):
            options = {"keep": Option("y", "Keep its writes"), "drop": Option("d", "Drop them")}
            answer = await self.ask(Choice("The instruction restarts", _EDIT_NOTES["active"], options))
            drop_writes = answer == "drop"
        await self._save(instruction, InstructionEdit(title, text, drop_writes, model=instruction.model or ""))
        self.screen.drafts.forget(draft)

    async def _edit_as_file(self, instruction: Instruction, command: list[str]) -> tuple[str, str]:
        """Open the instruction as Markdown in the user's editor, and return its new title and text."""
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "instruction.md")
            path.write_text(f"# {instruction.title}\n\n{instruction.text}\n", encoding="utf-8")
            status = await terminal.hand_over(self.screen.app, [*command, str(path)])
            if status:
                raise Refusal(f"{command[0]} did not end well, so the instruction is unchanged.")
            written = await asyncio.to_thread(read_input, path, "edited instruction")

        written = written.strip()
        if not written.startswith("# "):
            return instruction.title, written
        title, _, text = written.removeprefix("# ").partition("\n")
        return title, text

    async def add(self) -> None:
        program = self.session.program
        after = None
        if self.view.instruction:
            after = self.selected_instruction().id
        program.check_can_add()  # before the user has typed anything

        new = await self.ask(Editor("New instruction", InstructionEdit("", ""), program.check_model))
        if new:
            attachments = await program.attachments_of(new.text)
            self.view.picked = program.add(new.title, new.text, after, new.model, attachments)

    async def fix(self) -> None:
        instruction = self.selected_instruction()
        state = self.session.state
        if state.unlanded(instruction.id):
            raise Refusal("Its work has not landed. Send its agent a message instead.")
        if not state.history.commits_of(instruction.id):
            raise Refusal("This instruction has changed no file, so there is nothing to fix.")

        note = "What is wrong? The next agent gets this, with the instruction's text and its diff. Later work stays."
        problem = await self.ask(Note(f"Fix “{instruction.title}”", note))
        if problem:
            self.view.picked = await self.session.program.add_fix(instruction.id, problem)

    async def delete(self) -> None:
        instruction = self.instruction_under_cursor()
        self.session.program.check_can_delete(instruction.id)
        text = f"Delete “{instruction.title}”? This cannot be undone; skipping can."
        if await self.confirm("Delete instruction", text, "Delete"):
            neighbour = self._neighbour_of(instruction)
            await self.session.program.delete(instruction.id)
            self.view.picked = neighbour

    def _neighbour_of(self, instruction: Instruction) -> str | None:
        """Return the id of the next instruction or, at the end of the program, of the previous one."""
        registry = self.session.state.registry
        index = (registry.number_of(instruction.id) or 1) - 1
        if index + 1 < len(registry.instructions):
            return registry.instructions[index + 1].id
        if index > 0:
            return registry.instructions[index - 1].id
        return None

    def move_up(self) -> None:
        self._move(-1)

    def move_down(self) -> None:
        self._move(1)

    def _move(self, step: int) -> None:
        instruction = self.instruction_under_cursor()
        self.session.program.move(instruction.id, step)
        self.view.picked = instruction.id

    async def skip(self) -> None:
        instruction = self.instruction_under_cursor()
        await self.session.program.toggle_skip(instruction.id)
        self.view.picked = instruction.id

    def again(self) -> None:
        instruction = self.instruction_under_cursor()
        self.session.program.run_again(instruction.id)
        self.screen.say(f"“{instruction.title}” will run again, on the files as they are now.")

    def breakpoint(self) -> None:
        instruction = self.instruction_under_cursor()
        self.session.program.toggle_breakpoint(instruction.id)

    async def export(self) -> None:
        session = self.view.session
        typed: str | None = f"~/{session.root.name}-program.yaml"
        note = (
            "A .json or .yaml file gets the program, for run --program. A .l2mac file gets the whole run, for import."
        )
        while typed:
            typed = await self.ask(Fields("Export", {"File": typed}, lambda fields: fields[0].strip(), note))
            if not typed:
                return
            # Path.expanduser would raise an error for the name of an unknown user.
            file = Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111
            try:
                news = await asyncio.to_thread(export, session.root, session.stored.number, file)
            except Refusal as refusal:
                note = str(refusal)
                continue
            self.screen.say("\n".join(news))
            return
