"""What runs beside the agents and the checks, with its ports and its output, and the hosts that were refused."""

from dataclasses import replace

from textual.content import Content

from l2mac_tui.journal.state.run_state import REVIEWING, SETTING_UP
from l2mac_tui.session.environment_commands import Running
from l2mac_tui.ui.panes.side import SideList
from l2mac_tui.ui.panes.viewer import Page, text_page
from l2mac_tui.ui.styling import ACCENT, BAD, GOOD, MUTED, one_row, row, styled
from l2mac_tui.ui.view import View

_OWNERS = {"": "checks", SETTING_UP: "set-up", REVIEWING: "review"}


class ProcessesPane(SideList):
    empty = "Services and background commands appear here while an agent has them, and so do refused hosts."

    def __init__(self, view: View, allow_key: str) -> None:
        super().__init__(view, "processes")
        self._allow_key = allow_key
        self._entries: list[Running | str] = []  # a text is a host
        self._shown: object = None

    def count(self) -> int:
        return len(self._entries)

    @property
    def selected(self) -> Running | str | None:
        if not self._entries:
            return None
        return self._entries[self.cursor]

    def select(self, entry: Running | str) -> None:
        self.move_cursor(self._entries.index(entry))

    def row(self, index: int) -> Content:
        entry = self._entries[index]
        if isinstance(entry, str):
            return row(styled(("✗ ", BAD), entry), styled(("refused", MUTED)), self.room)
        left = styled(_sign_of(entry), (f" {self._owner_of(entry)} ", MUTED), one_row(entry.lasting.name))
        ports = " ".join(f":{port}" for port in entry.lasting.ports)
        if entry.lasting.has_ended:
            return row(left, styled(("ended", MUTED)), self.room)
        if entry.addresses:
            return row(left, styled((f"{ports} open", GOOD)), self.room)
        return row(left, styled((ports, ACCENT)), self.room)

    def _owner_of(self, running: Running) -> str:
        if running.job in _OWNERS:
            return _OWNERS[running.job]
        return f"#{self._view.session.state.registry.number_of(running.job)}"

    def text_of(self, index: int) -> str:
        entry = self._entries[index]
        return entry if isinstance(entry, str) else entry.lasting.name

    def selected_text(self) -> str:
        entry = self.selected
        if isinstance(entry, Running):
            return " ".join(entry.addresses) or entry.lasting.name
        return entry or ""

    def redraw(self) -> bool:
        selected = self.selected
        session = self._view.session
        self._entries = [*session.processes, *session.refused_hosts]
        self.set_titles(styled("Processes"), styled())
        super().redraw()
        if selected and selected in self._entries:
            self.select(selected)
        else:
            self.move_cursor(self.cursor)

        entry = self.selected
        now: object = entry
        if isinstance(entry, Running):
            now = (entry, entry.lasting.log.size, _state_of(entry))
        has_changed = now != self._shown
        self._shown = now
        return has_changed

    async def page(self) -> Page | None:
        entry = self.selected
        if entry is None:
            return None
        if isinstance(entry, str):
            return text_page(entry, f"A process or the recipe asked for {entry}. {self._allow_key} allows it.")
        session = self._view.shown.owned
        if not session:  # it has just been handed over, and its processes have ended
            return None
        output = await session.environment.output_of(entry)
        page = text_page(entry.lasting.name, output.rstrip() or "It has printed nothing.")
        return replace(page, note=_state_of(entry), follows_end=True)


def _sign_of(running: Running) -> tuple[str, str]:
    if running.lasting.has_ended:
        return "–", MUTED
    if running.supervisor.is_frozen(running.lasting):
        return "‖", MUTED
    return "●", GOOD


def _state_of(running: Running) -> str:
    if running.lasting.has_ended:
        return running.lasting.process.ending
    if running.addresses:
        return f"open to you at {' '.join(running.addresses)}"
    if running.supervisor.is_frozen(running.lasting):
        return "frozen until the next command"
    return "running"
