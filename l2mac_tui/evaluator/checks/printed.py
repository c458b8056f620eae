"""Reads the result of each test from what a runner printed. This is for the runners that write no report."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from l2mac_tui.evaluator.outcome import Tests

Status = Literal["passed", "failed", "skipped"]

_MAX_LINE_LENGTH = 1000
_MAX_TRACE_LINES = 60

_CARGO_RESULT = re.compile(r"test (?P<name>\S.*?)(?: \(line \d+\))? \.\.\. (?P<result>ok|FAILED|ignored)(?:, .*)?")
_CARGO_FILE = re.compile(r"\s*+(?:Running (?:unittests )?|Doc-tests )(?P<file>\S++)(?: \((?P<program>.*)\))?")

_GO_RESULT = re.compile(r"\s*+--- (?P<result>PASS|FAIL|SKIP): (?P<name>\S++).*")
_GO_PACKAGE = re.compile(r"(?:ok  |FAIL)\t(?P<package>\S++).*")

_BUN_RESULT = re.compile(r"\((?P<result>pass|fail|skip)\) (?P<name>.+?)(?: \[[\d.]++m?s\])?")
_BUN_FILE = re.compile(r"(?:::group::)?(?P<file>\S.*\.[cm]?[jt]sx?):")
_BUN_SUMMARY = re.compile(r"\d+ tests? (failed|skipped|todo):")
_BUN_CANNOT_LOAD = "# Unhandled error between tests"

_TAP_RESULT = re.compile(r"(?P<indent> *+)(?P<result>ok|not ok) \d++ (?:- )?(?P<name>.+)")
_TAP_OUTER_RESULT = re.compile(r"^(?:not )?ok\b", re.MULTILINE)
_TAP_PLAN = re.compile(r"^1\.\.(\d{1,9})\b", re.MULTILINE)
_TAP_DIRECTIVE = re.compile(r"(?<!\\)# (?P<word>skip|todo)", re.IGNORECASE)
_TAPE_TOTAL = re.compile(r"# pass  \d+")

_TICKED_RESULT = re.compile(r"(?P<indent>\s*+)(?P<result>[✓✔✕✖﹣]) (?P<name>.+)")
_GROUP = re.compile(r"(?P<indent> *+)(?:# Subtest:|▶) (?P<name>.+)")
_DURATION = re.compile(r" (?:\(?[\d.]++ ?m?s\)?|# time=\S++)$")
_SCRIPT_NAME = re.compile(r"\S+\.[cm]?[jt]sx?")
# Our hook prints the first form in Node's own runner, which does not name its files. Jest prints the second.
_FILE_HEADING = re.compile(r"(?:# )?Test file: (?P<hooked>.+)|\s*+(?:PASS|FAIL) ++(?P<jest>\S++)(?: \(.*\))?")
# Totals that use the same ticks and crosses as tests: vitest's for a file, and those of linters and bundlers.
_NOT_A_TEST = re.compile(
    r"\(\d+ tests?( \|[^()]*)?\)|[✓✔✖] (\d+ (problems?|modules|errors?)\b|built in|No ESLint|Compiled)"
)

_RESULT_FORMS = (_CARGO_RESULT, _GO_RESULT, _BUN_RESULT, _TAP_RESULT, _TICKED_RESULT)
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


def from_output(output: str, *, only_tap: bool = False) -> Tests:
    """Read the results in a command's output.

    Use `only_tap` where another runner in the same command has written a report, and has printed its results too.
    """
    # Node's runner repeats its failures under this heading.
    without_repeats = output.partition("\n✖ failing tests:")[0]
    lines = [line for line in without_repeats.splitlines() if _is_worth_reading(line)]
    results: list[_Result] = []
    if _is_from_tape(lines):
        results += _read_tape(lines)
    else:
        results += _read_indented(lines, only_tap=only_tap)
    if not only_tap:
        results += _read_cargo(lines)
        results += _read_go(lines)
        results += _read_bun(lines)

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
            tests.traces[name] = "\n".join(result.trace[:_MAX_TRACE_LINES])
    return tests


def numbered(name: str, uses: Counter[str]) -> str:
    """Tell apart tests that have the same file, groups and name, by numbering all but the first."""
    uses[name] += 1
    if uses[name] == 1:
        return name
    return f"{name} #{uses[name]}"


def shows_a_pass(line: str) -> bool:
    """Tell whether the line says that one test has passed."""
    if not _is_worth_reading(line):
        return False
    for form in _RESULT_FORMS:
        found = form.fullmatch(line)
        if found and _STATUSES[found["result"]] == "passed":
            return True
    return False


def _is_worth_reading(line: str) -> bool:
    return 0 < len(line) < _MAX_LINE_LENGTH and not _NOT_A_TEST.search(line)


def _tap_broke_off(output: str) -> bool:
    """Compare the number of TAP results with the plan, a line that comes first or last and states that number."""
    if "\nBail out!" in output:
        return True
    plans = _TAP_PLAN.findall(output)
    if not plans:
        return "TAP version" in output
    if "# Subtest:" in output:  # Node's runner prints its plan only when it has ended
        return False
    planned = sum(map(int, plans))
    return planned > len(_TAP_OUTER_RESULT.findall(output))


def _qualified(prefix: str, name: str) -> str:
    if prefix:
        return f"{prefix}::{name}"
    return name


def _read_cargo(lines: list[str]) -> Iterator[_Result]:
    headings = [_CARGO_FILE.fullmatch(line) for line in lines]
    times_named = Counter(heading["file"] for heading in headings if heading)
    prefix = ""
    for line, heading in zip(lines, headings, strict=True):
        if heading:
            prefix = heading["file"]
            # The crates of a workspace each have a src/lib.rs, so a file that is named twice gets its crate in front.
            if times_named[prefix] > 1:
                program = posixpath.basename(heading["program"] or "")
                crate = program.partition("-")[0]
                prefix = _qualified(crate, prefix)
            continue
        found = _CARGO_RESULT.fullmatch(line)
        if found:
            yield _Result(_qualified(prefix, found["name"]), _STATUSES[found["result"]])


def _read_go(lines: list[str]) -> Iterator[_Result]:
    """Read Go's results. It names a package only after that package's results."""
    waiting: list[_Result] = []
    for line in lines:
        if found := _GO_RESULT.fullmatch(line):
            waiting.append(_Result(found["name"], _STATUSES[found["result"]]))
        elif ending := _GO_PACKAGE.fullmatch(line):
            for result in waiting:
                yield _Result(_qualified(ending["package"], result.name), result.status)
            waiting = []
    yield from waiting


def _read_bun(lines: list[str]) -> Iterator[_Result]:
    """Read Bun's results. It prints an error before the result of its test, and repeats some results at the end."""
    file = ""
    trace: list[str] = []
    for line in lines:
        if _BUN_SUMMARY.fullmatch(line):
            return
        if heading := _BUN_FILE.fullmatch(line):
            file = heading["file"]
        elif line == _BUN_CANNOT_LOAD and file:
            yield _Result(file, "failed")
        elif found := _BUN_RESULT.fullmatch(line):
            yield _Result(_qualified(file, found["name"]), _STATUSES[found["result"]], trace)
            trace = []
        else:
            trace.append(line)


def _is_from_tape(lines: list[str]) -> bool:
    has_groups = any(map(_GROUP.fullmatch, lines))
    return not has_groups and any(map(_TAPE_TOTAL.fullmatch, lines))


def _read_tape(lines: list[str]) -> list[_Result]:
    """Read Tape's results. It names each test in a comment, and then gives a result for each of its assertions."""
    results: list[_Result] = []
    next_name = ""
    for line in lines:
        if line.startswith("# SKIP "):
            results.append(_Result(line.removeprefix("# SKIP "), "skipped"))
        elif line.startswith("# "):
            next_name = line.removeprefix("# ")
        elif found := _TAP_RESULT.fullmatch(line):
            if next_name or not results:
                results.append(_Result(next_name or found["name"], "passed"))
                next_name = ""
            if found["result"] == "not ok" and not _TAP_DIRECTIVE.search(line):
                results[-1].status = "failed"
        elif results and line.startswith(" "):
            results[-1].trace.append(line)
    return results


def _read_indented(lines: list[str], *, only_tap: bool) -> list[_Result]:
    """Read TAP, and lists with ticks and crosses. Both show groups by indentation."""
    results: list[_Result] = []
    file = ""
    groups: dict[int, str] = {}  # the titles of the open groups, by their indentation
    for line in lines:
        found = _TAP_RESULT.fullmatch(line)
        if not found and not only_tap:
            found = _TICKED_RESULT.fullmatch(line)
        if found:
            indent = len(found["indent"])
            closes_a_group = any(depth >= indent for depth in groups)
            groups = {depth: title for depth, title in groups.items() if depth < indent}
            # Inside a test, node-tap gives a result for each assertion. The test's own result follows.
            is_inside_a_test = found.re is _TAP_RESULT and bool(groups) and not closes_a_group
            if is_inside_a_test and not _TAP_DIRECTIVE.search(line):
                continue
            result = _indented_result(found, file, list(groups.values()))
            if result and not _repeats_a_failure(result, results):
                results.append(result)
        elif heading := _FILE_HEADING.fullmatch(line):
            if heading["hooked"] or not only_tap:
                file = heading["hooked"] or heading["jest"]
                groups = {}
        elif group := _GROUP.fullmatch(line):
            groups[len(group["indent"])] = _without_duration(group["name"])
        elif results and line.startswith(" "):
            results[-1].trace.append(line)
    return results


def _indented_result(line: re.Match[str], file: str, groups: list[str]) -> _Result | None:
    """Return the line's result, or None for a test that is marked as still to do."""
    title = line["name"]
    status = _STATUSES[line["result"]]
    directive = _TAP_DIRECTIVE.search(title)
    if directive:
        if directive["word"].lower() == "todo":
            return None
        status = "skipped"
        title = title[: directive.start()].rstrip() or title
    title = _without_duration(title)

    titles = [*groups, title]
    if not file and _SCRIPT_NAME.fullmatch(titles[0]):  # node-tap makes a group of each file
        file = titles.pop(0)
    if title == file:
        return _Result(file, status)
    return _Result(_qualified(file, " > ".join(titles)), status)


def _without_duration(title: str) -> str:
    return _DURATION.sub("", title.rstrip())


def _repeats_a_failure(result: _Result, earlier: list[_Result]) -> bool:
    """Tell whether this is a group that fails because a member did. A group's result follows those of its members."""
    if result.status != "failed":
        return False
    member_prefixes = (f"{result.name} > ", f"{result.name}::")
    for other in reversed(earlier):
        if not other.name.startswith(member_prefixes):
            return False
        if other.status == "failed":
            return True
    return False
