"""What a tool works with during one call, and the ways in which it answers."""

from dataclasses import dataclass, replace

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Label, Origin
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import Agent, State
from l2mac_tui.prompting import context_window
from l2mac_tui.prompting.pages import fitted, output_path
from l2mac_tui.recording.messages import call_result, not_run, put_text
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.tokens import estimate_tokens, rounded
from l2mac_tui.text import clip, one_line
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.loosening import Comparer
from l2mac_tui.verification.proof import Prover
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.protocols import Ending, Workspace

FOOTER_BYTES = 250
_LONGEST_KEPT = 400_000


@dataclass(frozen=True)
class CallContext:
    """One call in progress."""

    run: Run
    workspace: Workspace
    gate: Gate
    checkouts: Checkouts
    prover: Prover
    comparer: Comparer
    ending: Ending
    agent: Agent
    call: ev.Call

    @property
    def state(self) -> State:
        return self.run.state

    @property
    def instruction(self) -> Instruction:
        return self.state.registry.by_id[self.agent.started.instruction or ""]

    @property
    def room(self) -> int:
        """Bytes that the result may take."""
        return context_window.result_bytes(self.agent)

    def label(self, subject: str, origin: Origin) -> Label:
        return Label(one_line(subject, 72), origin, self.instruction.id)

    def fitting(self, text: str, limit: int) -> tuple[str, ev.Blob | None]:
        """What is shown of it and, if that is not all, the whole for read_file."""
        if len(text.encode(errors="replace")) <= limit:
            return text, None
        whole, _ = put_text(self.run.journal, text := clip(text, _LONGEST_KEPT))
        return fitted(text, limit, output_path(whole)), whole

    def result(
        self, text: str, *, ok: bool = True, seen: dict[str, ev.FileSeen] | None = None, whole: ev.Blob | None = None
    ) -> ev.CallEnded:
        """`whole` is for a text of which a part has been fitted already."""
        if not whole:
            text, whole = self.fitting(text, self.room)
        agent = self.agent
        tokens = estimate_tokens(text)
        if len(agent.pending) == 1 and context_window.size(agent) + tokens > agent.started.window // 2:
            text = (
                text.rstrip("\n")
                + "\n"
                + prompt("room_left", tokens=rounded(context_window.working_room(agent) - tokens))
            )
        return replace(call_result(self.run.journal, self.call, text, ok=ok, seen=seen), whole=whole)

    def answer(self, text: str, *, ok: bool = True, seen: dict[str, ev.FileSeen] | None = None) -> None:
        self.run.record(self.result(text, ok=ok, seen=seen))

    def last_results(self, text: str) -> list[ev.CallEnded]:
        """For a call after which the reply's others must not run."""
        return [
            self.result(text),
            *not_run(self.run.journal, self.agent.pending[1:], f"it came after {self.call.name}."),
        ]

    def end_turn(self, text: str, event: ev.Event) -> None:
        self.run.record(*self.last_results(text), event)
