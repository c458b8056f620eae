"""Per-test results from what a runner printed, for the runners that write no report."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from l2mac_tui.evaluator.outcome import Tests

Status = Literal["passed", "failed", "skipped"]
_LONGEST_LINE = 1000
_TRACE_LINES = 60

_CARGO = re.compile(r"test (?P<name>\S.*?)(?: \(line \d+\))? \.\.\. (?P<result>ok|FAILED|ignored)(?:, .*)?")
_CARGO_FILE = re.compile(r"\s*+(?:Running (?:unittests )?|Doc-tests )(?P<file>\S++)(?: \((?P<program>.*)\))?")
_GO = re.compile(r"\s*+--- (?P<result>PASS|FAIL|SKIP): (?P<name>\S++).*")
_GO_PACKAGE = re.compile(r"(?:ok  |FAIL)\t(?P<package>\S++).*")
_BUN = re.compile(r"\((?P<result>pass|fail|skip)\) (?P<name>.+?)(?: \[[\d.]++m?s\])?")
_BUN_FILE = re.compile(r"(?:::group::)?(?P<file>\S.*\.[cm]?[jt]sx?):")
_BUN_CANNOT_LOAD = "# Unhandled error between tests"
_TAP = re.compile(r"(?P<indent> *+)(?P<result>ok|not ok) \d++ (?:- )?(?P<name>.+)")
_TICKED = re.compile(r"(?P<indent>\s*+)(?P<result>[✓✔✕✖﹣]) (?P<name>.+)")
_GROUP = re.compile(r"(?P<indent> *+)(?:# Subtest:|▶) (?P<name>.+)")
_DIRECTIVE = re.compile(r"(?<!\\)# (?P<word>skip|todo)", re.IGNORECASE)
_DURATION = re.compile(r" (?:\(?[\d.]++ ?m?s\)?|# time=\S++)$")
# The first is printed by our hook in Node's own runner, which does not name its files. The second is Jest's.
_FILE = re.compile(r"(?:# )?Test file: (?P<hooked>.+)|\s*+(?:PASS|FAIL) ++(?P<jest>\S++)(?: \(.*\))?")
# Totals with the same ticks and crosses: vitest's for a file, and those of linters and bundlers.
_NOT_A_TEST = re.compile(
    r"\(\d+ tests?( \|[^()]*)?\)|[✓✔✖] (\d+ (problems?|modules|errors?)\b|built in|No ESLint|Compiled)"
)
_TAPE_TOTAL = re.compile(r"# pass  \d+")
_SCRIPT = re.compile(r"\S+\.[cm]?[jt]sx?")
_TAP_PLAN = re.compile(r"^1\.\.(\d{1,9})\b", re.MULTILINE)
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(("ok", "PASS", "pass", "✓", "✔"), "passed"),
    **dict.fromkeys(("not ok", "FAILED", "FAIL", "fail", "✕", "✖"), "failed"),
    **dict.fromkeys(("ignored", "SKIP", "skip", "﹣"), "skipped"),
}


@dataclass
class _Result:
    name: str
    status: Status
    trace: list[str] = field(default_factory=list)


def numbered(name: str, uses: Counter[str]) -> str:
    """Tell apart tests that have the same file, groups and name, by numbering all but the first."""
    uses[name] += 1
    if uses[name] == 1:
        return name
    return f"{name} #{uses[name]}"


def shows_a_pass(line: str) -> bool:
    """Whether the line says that one test has passed."""
    if len(line) >= _LONGEST_LINE or _NOT_A_TEST.search(line):
        return False
    matches = (form.fullmatch(line) for form in (_CARGO, _GO, _BUN, _TAP, _TICKED))
    return any(found and _STATUSES[found["result"]] == "passed" for found in matches)


def from_output(output: str, *, only_tap: bool = False) -> Tests:
    """Use `only_tap` where another runner in the same command has written a report, and printed its results too."""
    # Node's runner repeats its failures under this heading.
    printed = output.partition("\n✖ failing tests:")[0]
    lines = [line for line in printed.splitlines() if 0 < len(line) < _LONGEST_LINE and not _NOT_A_TEST.search(line)]
    results = list(_nested(lines, only_tap=only_tap))
    if not only_tap:
        results += [*_cargo(lines), *_go(lines), *_bun(lines)]

    tests = Tests(broke_off=_tap_broke_off(output))
    uses: Counter[str] = Counter()
    for result in results:
        name = numbered(result.name, uses)
        if result.status == "passed":
            tests.passed.add(name)
        elif result.status == "skipped":
            tests.skipped.add(name)
        else:
            tests.failed[name] = ""
            tests.traces[name] = "\n".join(result.trace[:_TRACE_LINES])
    return tests


def _tap_broke_off(output: str) -> bool:
    """TAP states how many tests there are, either first or last."""
    if "\nBail out!" in output:
        return True
    plans = _TAP_PLAN.findall(output)
    if not plans:
        return "TAP version" in output
    if "# Subtest:" in output:  # Node's runner states the number only when it has ended
        return False
    return sum(map(int, plans)) > len(re.findall(r"^(?:not )?ok\b", output, re.MULTILINE))


def _under(place: str, name: str) -> str:
    return f"{place}::{name}" if place else name


def _cargo(lines: list[str]) -> Iterator[_Result]:
    """The crates of a workspace each have a src/lib.rs, so a file that is named twice gets its crate in front."""
    headings = Counter(found["file"] for found in map(_CARGO_FILE.fullmatch, lines) if found)
    place = ""
    for line in lines:
        if heading := _CARGO_FILE.fullmatch(line):
            place = heading["file"]
            if headings[place] > 1:
                crate = posixpath.basename(heading["program"] or "").partition("-")[0]
                place = _under(crate, place)
        elif found := _CARGO.fullmatch(line):
            yield _Result(_under(place, found["name"]), _STATUSES[found["result"]])


def _go(lines: list[str]) -> Iterator[_Result]:
    """Go names a package after the package's results."""
    waiting: list[_Result] = []
    for line in lines:
        if found := _GO.fullmatch(line):
            waiting.append(_Result(found["name"], _STATUSES[found["result"]]))
        elif ending := _GO_PACKAGE.fullmatch(line):
            yield from (_Result(_under(ending["package"], each.name), each.status) for each in waiting)
            waiting = []
    yield from waiting


def _bun(lines: list[str]) -> Iterator[_Result]:
    """Bun prints an error before the result of its test, and repeats some results at the end."""
    file = ""
    since_last: list[str] = []
    for line in lines:
        if re.fullmatch(r"\d+ tests? (failed|skipped|todo):", line):
            return
        if heading := _BUN_FILE.fullmatch(line):
            file = heading["file"]
        elif line == _BUN_CANNOT_LOAD and file:
            yield _Result(file, "failed")
        elif found := _BUN.fullmatch(line):
            yield _Result(_under(file, found["name"]), _STATUSES[found["result"]], since_last)
            since_last = []
        else:
            since_last.append(line)


def _nested(lines: list[str], *, only_tap: bool) -> list[_Result]:
    """Read TAP, and lists with ticks and crosses. Both show groups by indentation."""
    has_groups = any(map(_GROUP.fullmatch, lines))
    if not has_groups and any(map(_TAPE_TOTAL.fullmatch, lines)):
        return _tape(lines)
    results: list[_Result] = []
    file = ""
    groups: dict[int, str] = {}  # by their indentation
    for line in lines:
        found = _TAP.fullmatch(line)
        if not found and not only_tap:
            found = _TICKED.fullmatch(line)
        if found:
            indent = len(found["indent"])
            was_announced = any(depth >= indent for depth in groups)
            groups = {depth: name for depth, name in groups.items() if depth < indent}
            # Inside a test, node-tap gives a result for each assertion. The test's own result follows.
            if found.re is _TICKED or was_announced or not groups or _DIRECTIVE.search(line):
                results += _result_of(found, file, list(groups.values()), results)
        elif heading := _FILE.fullmatch(line):
            if heading["hooked"] or not only_tap:
                file = heading["hooked"] or heading["jest"]
                groups = {}
        elif group := _GROUP.fullmatch(line):
            groups[len(group["indent"])] = _title(group["name"])
        elif results and line.startswith(" "):
            results[-1].trace.append(line)
    return results


def _tape(lines: list[str]) -> list[_Result]:
    """Tape names each test in a comment, and then gives a result for each of its assertions."""
    results: list[_Result] = []
    name = ""
    for line in lines:
        if line.startswith("# SKIP "):
            results.append(_Result(line.removeprefix("# SKIP "), "skipped"))
        elif line.startswith("# "):
            name = line.removeprefix("# ")
        elif found := _TAP.fullmatch(line):
            if name or not results:
                results.append(_Result(name or found["name"], "passed"))
                name = ""
            if found["result"] == "not ok" and not _DIRECTIVE.search(line):
                results[-1].status = "failed"
        elif results and line.startswith(" "):
            results[-1].trace.append(line)
    return results


def _title(text: str) -> str:
    return _DURATION.sub("", text.rstrip())


def _result_of(line: re.Match[str], file: str, groups: list[str], earlier: list[_Result]) -> list[_Result]:
    """Return the line's result, or nothing where that would mislead."""
    title = line["name"]
    status = _STATUSES[line["result"]]
    if directive := _DIRECTIVE.search(title):
        if directive["word"].lower() == "todo":
            return []
        status = "skipped"
        title = title[: directive.start()].rstrip() or title
    title = _title(title)
    outermost = groups[0] if groups else title
    if not file and _SCRIPT.fullmatch(outermost):  # node-tap makes a group of each file
        file = outermost
        groups = groups[1:]
    name = file if title == file else _under(file, " > ".join([*groups, title]))
    if status == "failed" and _has_failed_member(name, earlier):
        return []
    return [_Result(name, status)]


def _has_failed_member(group: str, earlier: list[_Result]) -> bool:
    """A group's result follows those of its members. It is no second failure."""
    for result in reversed(earlier):
        if not result.name.startswith((f"{group} > ", f"{group}::")):
            return False
        if result.status == "failed":
            return True
    return False
