"""What the middle pane shows of a finished run: its concerns, requirements, tests, files and cost."""

from collections import Counter
from collections.abc import Callable

from textual.content import Content

from l2mac_tui.journal.records import CheckResult
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import account, narration, report, requirement_status
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.text import count, one_line
from l2mac_tui.ui.panes.blocks import Block
from l2mac_tui.ui.panes.checks import sign_of
from l2mac_tui.ui.panes.diff_sheet import MARK_COLOURS
from l2mac_tui.ui.panes.files import marks_of_commits
from l2mac_tui.ui.panes.requirement_rows import fault_rows, requirement_rows
from l2mac_tui.ui.styling import MUTED, PRIMARY, WARN, end_of, plain_lines, styled
from l2mac_tui.ui.wrapping import beside

_LABEL_WIDTH = 14
_WIDTH_OF_COPY = 120
_LONGEST_SENTENCE = 4000
_MOST_REQUIREMENTS = 200  # Insights has them all
_MOST_FILES = 15  # and the changes have all of these
_GROWTH_WIDTH = 10

_Paint = Callable[[int], list[Content]]


def summary_blocks(state: State) -> list[Block]:
    sections = [section(state) for section in (_concerns, _remarks, _requirements, _checks, _review, _files, _cost)]
    blocks = [block for block in sections if block]
    blocks[0].starts_turn = False
    return blocks


def _section(label: str, gist: str, paint: _Paint, colour: str = PRIMARY) -> Block:
    text = "\n".join([f"{label}: {gist}", *(line.plain for line in paint(_WIDTH_OF_COPY))])
    return Block(
        label.ljust(_LABEL_WIDTH), f"bold {colour}", text, gist=gist, fold="open", starts_turn=True, paint=paint
    )


def _marked(sentences: list[str], mark: tuple[str, str], width: int) -> list[Content]:
    rows = []
    for sentence in sentences:
        if sentence:
            rows += beside(styled(mark), [styled(one_line(sentence, _LONGEST_SENTENCE))], width)
    return rows


def _more(left_out: int) -> list[Content]:
    if left_out <= 0:
        return []
    return [styled((f"and {left_out:,} more", MUTED))]


def _concerns(state: State) -> Block:
    concerns = [concern.text for concern in concerns_of(state)]

    def paint(width: int) -> list[Content]:
        return _marked(concerns, ("! ", WARN), width)

    if concerns:
        return _section("Concerns", f"{len(concerns)}, so the exit status is 4", paint, WARN)
    return _section("Concerns", "none", paint)


def _remarks(state: State) -> Block | None:
    """Return what the user should know or may want to do, though it leaves the exit status as it is."""
    remarks = [*report.agents_remarks(state), *report.unsent_comments(state), *account.about_recipe(state)]
    if not remarks:
        return None
    return _section("Remarks", str(len(remarks)), lambda width: _marked(remarks, ("· ", MUTED), width))


def _requirements(state: State) -> Block | None:
    statuses = requirement_status.statuses(state)
    if not statuses:
        return None
    gist = "not measured by tests"
    if state.requirements and state.tests.per_test_results:
        gist = f"{requirement_status.proven(statuses)} of {len(statuses)} proven"
    in_doubt_first = sorted(statuses, key=lambda status: not status.is_in_doubt)

    def paint(width: int) -> list[Content]:
        rows = requirement_rows(in_doubt_first[:_MOST_REQUIREMENTS], width, in_full=False)
        return rows + _more(len(statuses) - _MOST_REQUIREMENTS)

    return _section("Requirements", gist, paint)


def _checks(state: State) -> Block:
    checked = state.position.checked
    if not (state.settings.checks and checked and checked.results):
        return _section("Checks", account.about_checks(state), lambda _: [])
    results: tuple[CheckResult, ...] = checked.results
    remarks = [*account.check_remarks(state), account.about_updated_tests(state)]

    def paint(width: int) -> list[Content]:
        rows = []
        for result in results:
            rows += beside(styled(sign_of(result), " "), plain_lines(account.about_check(result)), width)
        return rows + _marked(remarks, ("! ", WARN), width)

    gist = count(len(results), "check")
    if state.tests.per_test_results:
        gist = f"{count(len(state.passing), 'test')} passing"
    return _section("Checks", gist, paint)


def _review(state: State) -> Block:
    statuses = requirement_status.statuses(state)
    working = requirement_status.working(statuses)
    if working is None:
        return _section("Review", "no reviewer has tried it", lambda _: [])
    is_all_well = working == len(statuses) and not any(status.is_stale for status in statuses)
    remarks = [] if is_all_well else [account.about_review(state, statuses)]
    source = "scripted" if state.start.demo else "a model's judgement"
    faults = requirement_status.fault_lines(state)

    def paint(width: int) -> list[Content]:
        return _marked(remarks, ("! ", WARN), width) + fault_rows(faults, width, in_full=False)

    return _section("Review", f"{working} of {len(statuses)} seen working ({source})", paint)


def _files(state: State) -> Block:
    work = state.history.work()
    marks = marks_of_commits(work)
    measure = state.start.domain.measure
    growth: Counter[str] = Counter()
    for record in work:
        for change in record.commit.changes:
            growth[change.path] += getattr(change, measure)
    largest = sorted(marks, key=lambda path: -abs(growth[path]))[:_MOST_FILES]

    def paint(width: int) -> list[Content]:
        path_width = min(max(map(len, largest), default=0), width - _GROWTH_WIDTH)
        rows = []
        for path in sorted(largest):
            mark = (f"{marks[path]} ", MARK_COLOURS[marks[path]])
            rows.append(styled(mark, end_of(path, path_width).ljust(path_width), (f" {_net(growth[path]):>6}", MUTED)))
        return rows + _more(len(marks) - _MOST_FILES)

    return _section("Files", f"{len(marks):,} changed, {_net(growth.total())} {measure} net", paint)


def _net(growth: int) -> str:
    """A file that has changed may be as long as before, and +0 would read as no change."""
    return f"{growth:+,}" if growth else "±0"


def _cost(state: State) -> Block:
    usage = state.spending.total
    lines = [
        f"{count(usage.requests, 'request')}; {usage.prompt:,} tokens in, {usage.cache_share:.0%} from the cache; "
        f"{usage.output:,} out"
    ]
    if len(state.spending.by_model) > 1:
        lines += [f"{model}: {report.money(share)}" for model, share in state.spending.by_model.items()]
    return _section("Cost", narration.spending(state), lambda _: plain_lines("\n".join(lines), MUTED))
