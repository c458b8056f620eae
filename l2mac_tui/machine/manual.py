"""What the user can do instead of an agent: run the checks, and complete its instruction."""

from contextlib import suppress

from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.recording.messages import not_run
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.loosening import Comparer, untried
from l2mac_tui.workspace.protocols import Ending, Workspace

_ACCEPTED = "Accepted by the user."


class ManualActions:
    def __init__(self, run: Run, workspace: Workspace, gate: Gate, comparer: Comparer, ending: Ending) -> None:
        self._run = run
        self._workspace = workspace
        self._gate = gate
        self._comparer = comparer
        self._ending = ending

    async def check(self) -> ev.Checked:
        try:
            return await self._gate.check_for_user()
        finally:
            with suppress(Halt):
                await self._workspace.settle()
            self._run.signal(Working(""))

    async def accept(self) -> None:
        """Complete the active instruction, whatever its checks say."""
        instruction = self._run.state.current
        agent = self._run.state.position.agent
        if not (instruction and agent and instruction.status == "active"):
            raise Refusal("No instruction is in progress, so there is nothing to accept.")
        try:
            is_complete = False
            while not is_complete:
                async with self._ending.turn():
                    is_complete = await self._try_to_complete(instruction, agent)
        finally:
            self._run.signal(Working(""))

    async def _try_to_complete(self, instruction: Instruction, agent: Agent) -> bool:
        objection = await self._ending.objection_to_user()
        if objection:
            raise Refusal(objection)
        completed = await self._completion_event(instruction)
        if self._run.state.position.agent is not agent:
            raise Refusal("That instruction has ended meanwhile.")
        results = not_run(self._run.journal, agent.pending, "the user accepted the instruction.")
        return await self._ending.complete(results, completed, _ACCEPTED)

    async def _completion_event(self, instruction: Instruction) -> ev.Completed:
        """Run the checks, and return a completion that records what the user has accepted."""
        checked = None
        with suppress(Halt):  # checks that cannot even run are one reason to accept
            checked = await self._gate.check(instruction, completing=True, reuse_any=True)
        await self._workspace.settle()
        await self._gate.write_assembled_files(instruction)

        failures = _describe_failures(checked)
        summary = "The user accepted this instruction as it stood"
        if failures:
            summary += " over failing checks: " + "; ".join(failures)
        # While a check fails, a test that did not report may only have been cut short.
        lost_tests: tuple[str, ...] = ()
        if checked and not failures:
            lost_tests = tuple(checked.lost)

        try:
            comparison = await self._comparer.compare(instruction, checked)
        except Halt:
            comparison = untried(["old tests or settings"], instruction.id)
        completed = ev.Completed(
            instruction.id,
            f"{summary}.",
            ("accepted", *self._gate.marks(instruction, checked)),
            removed_tests=lost_tests,
            removed_tests_reason=_ACCEPTED if lost_tests else "",
            leaves_no_change=await self._gate.leaves_no_change(),
        )
        return comparison.added_to(completed, _ACCEPTED)


def _describe_failures(checked: ev.Checked | None) -> list[str]:
    if not checked:
        return []
    return [f"{result.name}: {result.summary}" for result in checked.results if result.blocks]
