"""What a tool works with during one call, and the ways in which it answers."""

from dataclasses import dataclass, replace

from l2mac_tui.domains import prompt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Label, Origin
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import State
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

FOOTER_BYTES = 250  # reserved for the line that says how to see more
_MAX_STORED_CHARACTERS = 400_000
_MAX_SUBJECT_CHARACTERS = 72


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
        """Return how many bytes the result may take."""
        return context_window.result_bytes(self.agent)

    def label(self, subject: str, origin: Origin) -> Label:
        """Make the label of a commit for this call's instruction."""
        return Label(one_line(subject, _MAX_SUBJECT_CHARACTERS), origin, self.instruction.id)

    def fit(self, text: str, limit: int) -> tuple[str, ev.Blob | None]:
        """Cut a text to `limit` bytes. If any is cut, also store and return the whole, which read_file can show."""
        if len(text.encode(errors="replace")) <= limit:
            return text, None
        text = clip(text, _MAX_STORED_CHARACTERS)
        whole, _ = put_text(self.run.journal, text)
        return fitted(text, limit, output_path(whole)), whole

    def result(
        self, text: str, *, ok: bool = True, seen: dict[str, ev.FileSeen] | None = None, whole: ev.Blob | None = None
    ) -> ev.CallEnded:
        """Make the call's result without recording it. Give `whole` if `fit` has cut a part of the text already."""
        if not whole:
            text, whole = self.fit(text, self.room)
        text = self._with_room_left(text)
        result = call_result(self.run.journal, self.call, text, ok=ok, seen=seen)
        return replace(result, whole=whole)

    def _with_room_left(self, text: str) -> str:
        """Once the window is half full, end the last result of each reply with how much room is left."""
        agent = self.agent
        tokens = estimate_tokens(text)
        is_last_call = len(agent.pending) == 1
        if not is_last_call or context_window.size(agent) + tokens <= agent.started.window // 2:
            return text
        tokens_left = context_window.working_room(agent) - tokens
        return text.rstrip("\n") + "\n" + prompt("room_left", tokens=rounded(tokens_left))

    def answer(self, text: str, *, ok: bool = True, seen: dict[str, ev.FileSeen] | None = None) -> None:
        """Record the call's result."""
        self.run.record(self.result(text, ok=ok, seen=seen))

    def refuse(self, text: str, *events: ev.Event) -> None:
        """Record that the call has failed, together with the events that go with the refusal."""
        self.run.record(self.result(text, ok=False), *events)

    def last_results(self, text: str) -> list[ev.CallEnded]:
        """Make this call's result, and results for the reply's later calls that say they were not run."""
        result = self.result(text)
        later_calls = self.agent.pending[1:]
        return [result, *not_run(self.run.journal, later_calls, f"it came after {self.call.name}.")]

    def end_turn(self, text: str, event: ev.Event) -> None:
        """Record the result and the event, and run none of the reply's later calls."""
        self.run.record(*self.last_results(text), event)
