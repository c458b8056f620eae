"""Chooses the keys for the bottom line: those that work here and now, with the most useful first."""

from collections.abc import Iterable, Sequence
from itertools import chain

from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import PLANNING, REVIEWING, State
from l2mac_tui.session.environment_commands import Running
from l2mac_tui.text import MARKDOWN_SUFFIXES
from l2mac_tui.ui.pane_screen import PaneScreen
from l2mac_tui.ui.panes.attempts import AttemptsPane
from l2mac_tui.ui.panes.banner_text import Hint
from l2mac_tui.ui.panes.changes import ChangesPane
from l2mac_tui.ui.panes.checks import ChecksPane
from l2mac_tui.ui.panes.processes import ProcessesPane
from l2mac_tui.ui.view import View

Offers = dict[str, str]  # maps each action to its label, in the order that they are shown

_USUAL_LABEL = ""  # stands for the action's label in `keys`
_RECENT_COMMITS = 500  # how far back to look for a change to the selected file
_MOST_OFFERS = 6  # before the palette, help and quit


def offers(screen: PaneScreen, hints: Sequence[Hint]) -> Offers:
    """`hints` are the keys for what the banner says. They come first, unless the user has turned to something else."""
    commits = screen.view.session.state.history.commits
    just_rolled_back = commits and commits[-1].commit.label.origin == "rollback"
    is_on_the_run = screen.pane in (screen.instructions, screen.context)

    groups: list[Iterable[Hint]] = []
    if screen.is_searching:
        groups.append([("search_on", _USUAL_LABEL), ("search_back", "previous"), ("back", "end the search")])
    if is_on_the_run or not screen.view.session.state.done:
        groups.append(hints if is_on_the_run else hints[:1])
    groups.append(_to_control_the_run(screen).items())
    groups.append(_available(undo=just_rolled_back and not screen.side).items())
    if screen.has_class("narrow") and is_on_the_run:
        groups.append(_available(files=True, history=True).items())  # these panes are out of sight
    groups.append(_in_focused_pane(screen).items())

    offered: Offers = {}
    for action, label in chain.from_iterable(groups):
        is_taken = action == "next" and screen.is_searching
        if action not in offered and not is_taken and len(offered) < _MOST_OFFERS:
            offered[action] = label
    is_following = screen.view.session.state.running and not screen.view.shown.owned
    is_palette_offered = any(screen.key_of(action) == screen.key_of("palette") for action in offered)
    offered |= _available(palette=not is_palette_offered, help=True)
    return offered | {"quit": "leave it running" if is_following else _USUAL_LABEL}


def _available(**conditions: object) -> Offers:
    """Offer each action whose condition is true, under its usual label."""
    return {action: _USUAL_LABEL for action, condition in conditions.items() if condition}


def _to_control_the_run(screen: PaneScreen) -> Offers:
    session = screen.view.session
    if session.state.running:
        return {"run": "pause", "interrupt": _USUAL_LABEL}
    if session.checking:
        return {"interrupt": _USUAL_LABEL}
    if session.state.done or screen.side:
        return {}
    if screen.pane is screen.viewer:
        return _available(run=True)
    return {"run": _USUAL_LABEL, "step": _step_label(screen.view)}


def _step_label(view: View) -> str:
    """With no lanes, only one instruction can take the turn. Name it, if it is not the selected one."""
    state = view.session.state
    current = state.current
    if current and current.id != view.job and not state.runs_in_lanes:
        return f"step #{state.registry.number_of(current.id)}"
    return _USUAL_LABEL


def _in_focused_pane(screen: PaneScreen) -> Offers:
    pane = screen.pane
    if pane is screen.viewer:
        return _in_viewer(screen)
    if isinstance(pane, ChecksPane):
        return _in_checks(screen)
    if isinstance(pane, ProcessesPane):
        return _in_processes(pane)
    if isinstance(pane, AttemptsPane):
        return _in_attempts(pane)
    if isinstance(pane, ChangesPane):
        return _in_changes(screen, pane)
    if screen.side is pane:
        return _available(back=True, choose=pane.count(), search=pane.count())
    if pane is screen.context:
        return _in_context(screen)
    if pane is screen.files:
        return _in_files(screen)
    if pane is screen.history:
        return _in_history(screen)
    return _in_instructions(screen.view)


def _in_instructions(view: View) -> Offers:
    if view.past:
        return _available(rollback=True, back=True, diff=True)

    state = view.session.state
    instruction = view.instruction
    checked = view.as_selected.position.checked
    has_started = instruction and instruction.starts
    has_attempts = instruction and _has_attempts(state, instruction)
    if state.done:
        return _available(
            diff=instruction and _has_commits(state, instruction),
            rollback=_can_roll_back(view),
            attempts=has_attempts,
            try_again=has_started,
            whole_diff=state.history.commits,
            checks=checked,
            insights=True,
            blame=state.requirements,
        )
    return _available(
        next=not state.running,
        processes=view.session.processes,
        checks=checked and checked.blocks,
        edit=instruction and instruction.is_open,
        attempts=has_attempts,
        diff=instruction and _has_commits(state, instruction),
        message=True,
        rollback=_can_roll_back(view),
        try_again=has_started and not state.running,
        breakpoint=instruction and instruction.status == "pending",
    )


def _has_commits(state: State, instruction: Instruction) -> bool:
    return bool(state.history.commits_by.get(instruction.id) or state.unlanded(instruction.id))


def _has_attempts(state: State, instruction: Instruction) -> bool:
    if instruction.id in state.abandoned_lanes:
        return True
    records = [*state.history.commits_by.get(instruction.id, ()), *state.unlanded(instruction.id)]
    return any(record.abandoned for record in records)


def _can_roll_back(view: View) -> bool:
    """Tell whether the selected instruction, review or plan has a start to go back to."""
    state = view.session.state
    instruction = view.instruction
    if instruction:
        return bool(instruction.starts)
    if view.job == REVIEWING:
        return bool(state.review.asked_at)
    return view.job == PLANNING and bool(state.registry.replans)


def _in_viewer(screen: PaneScreen) -> Offers:
    page = screen.viewer.page
    if page and page.files:
        return _in_diff(screen, has_several_files=len(page.files) > 1)

    points_at_file = screen.viewer.location is not None
    offered = {}
    if points_at_file and page and not page.path and screen.side:
        offered["choose"] = "go to the line"
    return offered | _available(
        back=True,
        edit=points_at_file,
        find_file=True,
        search=page,
        copy=page,
        blame=page and page.path,
    )


def _in_diff(screen: PaneScreen, *, has_several_files: bool) -> Offers:
    offered = {}
    if isinstance(screen.side, AttemptsPane):
        offered["rollback"] = "keep"
    offered |= _available(back=True, comments=screen.view.session.state.reading.comments)
    offered |= _to_mark_as_seen(screen)
    return offered | _available(
        comment=True,
        next_hunk=True,
        next_file=has_several_files,
        edit=screen.viewer.location is not None,
        blame=True,
        select_lines=True,
        search=True,
    )


def _to_mark_as_seen(screen: PaneScreen) -> Offers:
    changes = screen.side
    if not isinstance(changes, ChangesPane) or not changes.files:
        return {}
    if changes.is_seen(changes.files[changes.cursor]):
        return {"seen": "unmark"}
    return {"seen": _USUAL_LABEL}


def _in_checks(screen: PaneScreen) -> Offers:
    session = screen.view.session
    has_rows = screen.pane.count() > 0
    offered = _available(back=True, run_checks=not (session.busy or session.checking))
    if has_rows:
        offered["choose"] = "read"
    return offered | _available(edit=screen.viewer.location, find_file=True, search=has_rows)


def _in_processes(pane: ProcessesPane) -> Offers:
    selected = pane.selected
    offered = _available(back=True)
    if isinstance(selected, str):
        return offered | {"choose": "allow it"}
    if not isinstance(selected, Running):
        return offered
    offered["choose"] = "read"
    if selected.addresses:
        return offered | {"runs": "close to my browser", "copy": "copy the address"}
    if selected.job and selected.lasting.ports and not selected.lasting.has_ended:
        offered["runs"] = "open in my browser"
    return offered


def _in_attempts(attempts: AttemptsPane) -> Offers:
    offered = _available(back=True, choose=True)
    if not attempts.selected.is_current:
        offered["rollback"] = "keep this one"
    return offered


def _in_changes(screen: PaneScreen, changes: ChangesPane) -> Offers:
    has_files = bool(changes.files)
    offered = _available(back=True, choose=has_files)
    offered |= _to_mark_as_seen(screen)
    return offered | _available(edit=has_files, search=has_files)


def _in_context(screen: PaneScreen) -> Offers:
    agent = screen.context.agent
    has_requests = agent and agent.turns
    if screen.context.selected_picture:
        return {"choose": "show", "runs": "open in viewer", "message": _USUAL_LABEL}
    return _available(choose=True, raw=has_requests, search=True, copy=True, message=True)


def _in_files(screen: PaneScreen) -> Offers:
    path = screen.files.path
    has_rows = screen.files.count() > 0
    was_changed = path and _was_changed_recently(screen.view, path)
    return _available(
        choose=has_rows,
        edit=path,
        diff=was_changed,
        rollback=was_changed,
        preview=path and path.lower().endswith(MARKDOWN_SUFFIXES),
        find_file=has_rows,
        shell=True,
    )


def _was_changed_recently(view: View, path: str) -> bool:
    recent = view.as_selected.history.commits[-_RECENT_COMMITS:]
    return any(path in record.commit.paths for record in recent)


def _in_history(screen: PaneScreen) -> Offers:
    offered = {}
    if screen.history.count():
        offered["choose"] = "browse"
        offered |= _available(rollback=True, diff=True)
    if screen.view.instruction:
        offered["whole_history"] = "this instruction" if screen.history.whole_run else _USUAL_LABEL
    return offered
