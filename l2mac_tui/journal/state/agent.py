"""The part of the state that is one agent: its context window, and what it has been told."""

from dataclasses import dataclass, field

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import ModelInfo, Picture


@dataclass(slots=True)
class Agent:
    """An agent is one context window, which only grows."""

    started: ev.AgentStarted
    messages: list[ev.Message] = field(default_factory=list)
    pending: list[ev.Call] = field(default_factory=list)  # calls that have no result yet
    seen: dict[str, ev.FileSeen] = field(default_factory=dict)  # by path
    rules: set[str] = field(default_factory=set)  # the paths of those that its messages have given it
    checks: dict[str, ev.Checked] = field(default_factory=dict)  # by call id: the latest checks when that call ended
    lost_in_results: set[str] = field(default_factory=set)  # tests that a call's result has reported as gone
    lost_read: set[str] = field(default_factory=set)  # those of them that it had been sent when it last replied
    doubts_in_results: set[str] = field(default_factory=set)  # objections to its tests that a result has raised
    doubts_read: set[str] = field(default_factory=set)  # those of them that it had been sent when it last replied
    turns: int = 0
    notes: int = 0  # how many of the user's notes it has seen
    summarising: bool = False  # it has been asked to sum up its work for the next agent
    retired: ev.StartReason | None = None  # why a new agent must take over
    model: ModelInfo = field(init=False)  # the model that it started with, and what has been learned of it since
    most_pictures: int | None = field(init=False)  # any after these are sent as a sentence
    key: str = ""  # unique among the agents of this store

    def __post_init__(self) -> None:
        self.model = self.started.model
        self.most_pictures = self.model.most_pictures

    def limit_pictures(self, most: int | None) -> None:
        """Lower the limit. It never rises, since that would change messages which have been sent."""
        if most is not None and (self.most_pictures is None or most < self.most_pictures):
            self.most_pictures = most

    def pictures_left(self, before: int | None = None) -> int | None:
        """Return how many more pictures it can be sent: now, or before the message with this index."""
        if self.most_pictures is None:
            return None
        return max(self.most_pictures - len(pictures_in(self.messages[:before])), 0)

    @property
    def pictures(self) -> list[Picture]:
        return pictures_in(self.messages)


def pictures_in(messages: list[ev.Message]) -> list[Picture]:
    pictures: list[Picture] = []
    for message in messages:
        if not isinstance(message, ev.Replied):
            pictures += message.pictures
    return pictures
