"""Which keys the bottom line offers: those that work here and now, the most useful first."""

from l2mac_tui.journal.state.run_state import REVIEWING
from l2mac_tui.text import MARKDOWN_SUFFIXES
from l2mac_tui.ui.pane_screen import PaneScreen
from l2mac_tui.ui.panes.attempts import AttemptsPane
from l2mac_tui.ui.panes.changes import ChangesPane
from l2mac_tui.ui.panes.checks import ChecksPane

Offers = dict[str, str]  # each action with its word, where that is not its usual one


def _those(**works: object) -> Offers:
    return {name: "" for name, does_work in works.items() if does_work}


def _control(screen: PaneScreen) -> Offers:
    session = screen.view.session
    if session.state.running:
        return {"run": "pause", "interrupt": ""}
    if session.checking:
        return {"interrupt": ""}
    can_go = not session.state.done and not screen.side
    return _those(run=can_go, step=can_go and screen.pane is not screen.viewer)


def _instructions(screen: PaneScreen) -> Offers:
    view = screen.view
    state = screen.view.session.state
    item = view.instruction
    checked = view.as_selected.position.checked
    if view.past:
        return _those(rollback=True, back=True, diff=True)
    can_go_back = item.starts if item else state.review.asked_at if view.job == REVIEWING else state.registry.replans
    own = [*state.history.commits_by.get(item.id, ()), *state.unlanded(item.id)] if item else []
    has_attempts = any(record.abandoned for record in own) or (item and item.id in state.abandoned_lanes)
    if state.done:
        has_changed = bool(state.history.commits)
        return _those(
            whole_diff=has_changed, checks=checked, attempts=has_attempts, try_again=item and item.starts,
            finish=has_changed, insights=True, replan=not state.start.demo, rollback=can_go_back, quit=True,
        )  # fmt: skip
    return _those(
        next=not state.running, checks=checked and checked.blocks, edit=item and item.is_open, attempts=has_attempts,
        diff=own, message=True, rollback=can_go_back,
        try_again=item and item.starts and not state.running, breakpoint=item and item.status == "pending",
    )  # fmt: skip


def _marking(screen: PaneScreen) -> Offers:
    if not (isinstance(changes := screen.side, ChangesPane) and changes.files):
        return {}
    return {"seen": "unmark" if changes.is_seen(changes.files[changes.cursor]) else ""}


def _viewer(screen: PaneScreen) -> Offers:
    viewer = screen.viewer
    page = screen.viewer.page
    has_place = viewer.file_place is not None
    is_diff = bool(page and page.files)
    if is_diff:
        comments = screen.view.session.state.reading.comments
        keep = {"rollback": "keep"} if isinstance(screen.side, AttemptsPane) else {}
        moving = _those(comment=True, next_hunk=True, next_file=page and len(page.files) > 1)
        rest = _those(edit=has_place, select_lines=True, search=True)
        return keep | _those(back=True, comments=comments) | _marking(screen) | moving | rest
    jump = {"choose": "go to the line"} if has_place and page and not page.path and screen.side else {}
    return jump | _those(back=True, edit=has_place, find_file=True, search=page, copy=page, blame=page and page.path)


def _pane(screen: PaneScreen) -> Offers:
    pane = screen.pane
    path = screen.files.path
    if pane is screen.viewer:
        return _viewer(screen)
    if isinstance(pane, ChecksPane):
        has_rows = pane.count()
        can_run = not (screen.view.session.busy or screen.view.session.checking)
        into = {"choose": "read"} if has_rows else {}
        rest = _those(edit=screen.viewer.file_place, find_file=True, search=has_rows)
        return _those(back=True, run_checks=can_run) | into | rest
    if isinstance(pane, AttemptsPane):
        return _those(back=True, choose=True) | ({} if pane.selected.is_present else {"rollback": "keep this one"})
    if isinstance(pane, ChangesPane):
        return _those(back=True, choose=pane.files) | _marking(screen) | _those(edit=pane.files, search=pane.files)
    if pane is screen.context:
        agent = screen.context.agent
        return _those(choose=True, raw=agent and agent.turns, search=True, copy=True, message=True)
    if pane is screen.files:
        is_changed = path and any(
            path in record.commit.paths for record in screen.view.as_selected.history.commits[-500:]
        )
        is_markdown = path and path.lower().endswith(MARKDOWN_SUFFIXES)
        has_rows = pane.count()
        return _those(
            choose=has_rows,
            edit=path,
            diff=is_changed,
            rollback=is_changed,
            preview=is_markdown,
            find_file=has_rows,
            shell=True,
        )
    if pane is screen.history:
        browse = {"choose": "browse"} if pane.count() else {}
        other = {"whole_history": "this instruction" if screen.history.whole_run else ""}
        return browse | _those(rollback=pane.count(), diff=pane.count()) | (other if screen.view.instruction else {})
    return _instructions(screen)


def offers(screen: PaneScreen) -> Offers:
    commits = screen.view.session.state.history.commits
    can_undo = commits and commits[-1].commit.label.origin == "rollback" and not screen.side
    own = list(_pane(screen).items())
    if screen.has_class("narrow") and screen.pane in (screen.instructions, screen.context):
        own[2:2] = _those(files=True, history=True).items()  # they are out of sight
    return {**_control(screen), **_those(undo=can_undo), **dict(own), "help": ""}
