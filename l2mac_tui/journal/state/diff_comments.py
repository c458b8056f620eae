"""The part of the state that is the user's own reading of the diff: their comments, and the files marked as seen."""

from dataclasses import dataclass, field

from l2mac_tui.journal import events as ev


@dataclass(slots=True)
class Reading:
    comments: dict[int, ev.Comment] = field(default_factory=dict)
    seen: set[tuple[str, str]] = field(default_factory=set)  # each is a path and its version

    def set_comment(self, event: ev.Commented) -> None:
        if event.comment:
            self.comments[event.key] = event.comment
        else:
            self.comments.pop(event.key, None)

    def mark_seen(self, event: ev.MarkedSeen) -> None:
        file = (event.path, event.version)
        if event.on:
            self.seen.add(file)
        else:
            self.seen.discard(file)
