"""The panes' empty frames, which are drawn while the run is still being read."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Static


class Opening(Vertical):
    def compose(self) -> ComposeResult:
        with Horizontal():
            for number, title in enumerate(("Instructions", "Context", "Files"), 1):
                frame = Static(classes=f"frame {title.lower()}")
                frame.border_title = f"\\[{number}] {title}"
                yield frame
        yield Static("Opening…", classes="status")
