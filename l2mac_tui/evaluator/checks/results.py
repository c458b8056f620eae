"""Per-test results from JUnit XML and from the output of common runners, and the lines that explain a failure."""

import re
from collections import Counter
from dataclasses import dataclass, field
from xml.etree import ElementTree

from l2mac_tui.text import clip, printable, shorten

_PASSED_WORDS = ("ok", "PASS", "✓", "✔")
_LINE_FORMATS = (
    re.compile(r"^test (?P<name>\S.*?)(?: \(line \d+\))? \.\.\. (?P<result>ok|FAILED)$"),  # cargo
    re.compile(r"^\s*--- (?P<result>PASS|FAIL): (?P<name>\S+)"),  # go
    re.compile(
        r"^\s*(?P<result>ok|not ok) \d+ (?:- )?(?!.*# (?i:skip|todo))(?P<name>.+)$"
    ),  # TAP, as node --test prints
    re.compile(r"^\s*(?P<result>[✓✔✕✖]) (?!failing tests:|.*# (?:SKIP|TODO))(?P<name>.+?)(?: \(?[\d.]+ ?m?s\)?)?$"),
)
_GROUP = re.compile(r"^\s*(?:Running (?:unittests )?|Doc-tests |(?:PASS|FAIL) +)(\S+)(?: \(.*\))?$")  # cargo and jest
_TELLING = re.compile(r"error|fail|not ok|assert|panic|expected|actual|exception|[✕✖●]", re.IGNORECASE)
_NOISE = re.compile(r"node:internal|node:async_hooks|duration_ms|failureType|^\s*(---|\.\.\.|\^+|stack: \|-)?\s*$")


@dataclass
class Tests:
    passed: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)  # id to the lines that say why, where known

    def __bool__(self) -> bool:
        return bool(self.passed or self.failed)


def from_junit(documents: list[bytes]) -> Tests | None:
    """None if there is no readable report."""
    tests, readable = Tests(), False
    for data in documents:
        try:
            cases = list(ElementTree.fromstring(data).iter("testcase"))
        except ElementTree.ParseError:
            continue
        readable = True
        for case in cases:
            if faults := [child for child in case if child.tag in ("failure", "error")]:
                tests.failed[_test_id(case)] = _cause(faults[0].text or faults[0].get("message", ""))
            elif case.find("skipped") is None:
                tests.passed.add(_test_id(case))
    tests.passed -= tests.failed.keys()
    return tests if readable else None


def _test_id(case: ElementTree.Element) -> str:
    """As pytest spells it, where the report names a Python file."""
    file, group, name = case.get("file", ""), case.get("classname", ""), case.get("name", "")
    module = file.removesuffix(".py").replace("/", ".")
    if file.endswith(".py") and not group:
        return file  # it could not be imported
    if file.endswith(".py") and f"{group}.".startswith(f"{module}."):
        return "::".join([file, *group.removeprefix(module).split(".")[1:], name])
    return f"{group}::{name}" if group else name


def _cause(trace: str) -> str:
    """The project's own frames and the error, without the frames of libraries."""
    kept, in_library = [], False
    for line in printable(trace).splitlines():
        if re.match(r"\S+:\d+: in ", line):
            in_library = line.startswith(("/", "../", "<"))
        if (line.startswith("E ") or not in_library) and not _NOISE.search(line) and not line.startswith("Hint:"):
            kept.append(shorten(line, 240))
    return "\n".join(kept if len(kept) <= 14 else [*kept[:4], "…", *kept[-9:]])


def _result_in(line: str) -> re.Match[str] | None:
    return next(filter(None, (form.match(line) for form in _LINE_FORMATS)), None) if len(line) < 1000 else None


def from_output(output: str) -> Tests:
    """Where a runner does not say which file a test is in, a repeated name is numbered."""
    tests, group = Tests(), ""
    uses: Counter[str] = Counter()
    for line in output.partition("\n✖ failing tests:")[0].splitlines():
        if heading := _GROUP.match(line):
            group = f"{heading[1]}::"
        elif found := _result_in(line):
            name = group + found["name"]
            uses[name] += 1
            if uses[name] > 1:
                name += f" #{uses[name]}"
            if found["result"] in _PASSED_WORDS:
                tests.passed.add(name)
            else:
                tests.failed[name] = ""
    return tests


def excerpt(output: str, limit: int = 2500) -> str:
    """Short output whole; else the lines around those that look like errors, and the end."""
    lines = [shorten(line, 300) for line in output.splitlines() if not _NOISE.search(line[:300])]
    if sum(map(len, lines)) > limit // 2:
        passing = [(found := _result_in(line)) and found["result"] in _PASSED_WORDS for line in lines]
        telling = [n for n, line in enumerate(lines) if not passing[n] and _TELLING.search(line)][:40]
        shown = {near for n in telling for near in range(n - 1, n + 4)} | set(range(len(lines) - 8, len(lines)))
        lines = [line for n, line in enumerate(lines) if n in shown and not passing[n]]
    return clip("\n".join(lines), limit)
