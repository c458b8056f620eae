"""What a tool works with during one call, and the ways in which it answers."""

from collections.abc import Sequence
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
from l2mac_tui.recording.pictures import Loaded, tokens_for, with_pictures
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.tokens import estimate_tokens, rounded
from l2mac_tui.store.records import LONGEST_SUBJECT
from l2mac_tui.text import clip, one_line
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.loosening import Comparer
from l2mac_tui.verification.mutants import Mutator
from l2mac_tui.verification.proof import Prover
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.protocols import Ending, Workspace

FOOTER_BYTES = 250  # reserved for the line that says how to see more
_MAX_STORED_CHARACTERS = 400_000


@dataclass(frozen=True)
class CallContext:
    """One call in progress."""

    run: Run
    workspace: Workspace
    gate: Gate
    checkouts: Checkouts
    prover: Prover
    comparer: Comparer
    mutator: Mutator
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
        return Label(one_line(subject, LONGEST_SUBJECT), origin, self.instruction.id)

    def fit(self, text: str, limit: int) -> tuple[str, ev.Blob | None]:
        """Cut a text to `limit` bytes. If any is cut, also store and return the whole, which read_file can show."""
        if len(text.encode(errors="replace")) <= limit:
            return text, None
        text = clip(text, _MAX_STORED_CHARACTERS)
        whole, _ = put_text(self.run.journal, text)
        return fitted(text, limit, output_path(whole)), whole

    def result(
        self,
        text: str,
        *,
        ok: bool = True,
        seen: dict[str, ev.FileSeen] | None = None,
        whole: ev.Blob | None = None,
        pictures: Sequence[Loaded] = (),
    ) -> ev.CallEnded:
        """Make the call's result without recording it. Give `whole` if `fit` has cut a part of the text already."""
        if not whole:
            text, whole = self.fit(text, self.room)
        shown = self.pictures_that_fit(pictures)
        for left_out in pictures[len(shown) :]:
            text += "\n" + prompt("no_room_for_picture", name=left_out.picture.name)
        text = self._with_room_left(text, self.tokens_of(shown))
        result = call_result(self.run.journal, self.call, text, ok=ok, seen=seen)
        return with_pictures(self.run.journal, replace(result, whole=whole), shown, self.agent.pictures_left())

    def pictures_that_fit(self, pictures: Sequence[Loaded]) -> list[Loaded]:
        """Return the first of the pictures, as many as the result may have."""
        fitting = list(pictures)
        while fitting and not context_window.has_room_for(self.agent, [each.picture for each in fitting]):
            fitting.pop()
        return fitting

    def tokens_of(self, pictures: Sequence[Loaded]) -> int:
        return sum(tokens_for([each.picture for each in pictures], self.agent.pictures_left()))

    def _with_room_left(self, text: str, picture_tokens: int) -> str:
        """Once the window is half full, end the last result of each reply with how much room is left."""
        agent = self.agent
        tokens = estimate_tokens(text) + picture_tokens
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
