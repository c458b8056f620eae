"""What the user can have done in an agent's place: running the checks, and completing its instruction."""

from contextlib import suppress

from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.messages import not_run
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.loosening import Comparer, untried
from l2mac_tui.workspace.protocols import Ending, Workspace


class ManualActions:
    def __init__(self, run: Run, workspace: Workspace, gate: Gate, comparer: Comparer, ending: Ending) -> None:
        self._run = run
        self._workspace = workspace
        self._gate = gate
        self._comparer = comparer
        self._ending = ending

    @property
    def state(self) -> State:
        return self._run.state

    async def check(self) -> ev.Checked:
        try:
            return await self._gate.check_for_user()
        finally:
            with suppress(Halt):
                await self._workspace.settle()
            self._run.signal(Working(""))

    async def accept(self) -> None:
        """Completes the active instruction whatever its checks say."""
        instruction = self.state.current
        agent = self.state.position.agent
        if not (instruction and agent and instruction.status == "active"):
            raise Refusal("No instruction is in progress, so there is nothing to accept.")
        try:
            is_complete = False
            while not is_complete:
                async with self._ending.turn():
                    if objection := await self._ending.objection_to_user():
                        raise Refusal(objection)
                    completed = await self._accepted(instruction)
                    if self.state.position.agent is not agent:
                        raise Refusal("That instruction has ended meanwhile.")
                    results = not_run(self._run.journal, agent.pending, "the user accepted the instruction.")
                    is_complete = await self._ending.complete(results, completed, "Accepted by the user.")
        finally:
            self._run.signal(Working(""))

    async def _accepted(self, instruction: Instruction) -> ev.Completed:
        checked = None
        with suppress(Halt):  # checks that cannot even run are one reason to accept
            checked = await self._gate.check(instruction, completing=True, reuse_any=True)
        await self._workspace.settle()
        await self._gate.deliver(instruction)
        failing = [result for result in checked.results if result.blocks] if checked else []
        over = " over failing checks: " + "; ".join(f"{r.name}: {r.summary}" for r in failing) if failing else ""
        # While a check fails, a test that did not report may only have been cut short.
        lost = tuple(checked.lost) if checked and not failing else ()
        try:
            comparison = await self._comparer.compare(instruction, checked)
        except Halt:
            comparison = untried(["old tests or settings"], instruction.id)
        completed = ev.Completed(
            instruction.id,
            f"The user accepted this instruction as it stood{over}.",
            ("accepted", *self._gate.marks(instruction, checked)),
            removed_tests=lost,
            removed_tests_reason="Accepted by the user." if lost else "",
            leaves_no_change=await self._gate.leaves_no_change(),
        )
        return comparison.added_to(completed, "Accepted by the user.")
