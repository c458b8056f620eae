"""Per-test results from reports: JUnit XML, Jest's JSON, and what our own hooks write."""

import json
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

from l2mac_tui.evaluator.checks.output import NOISE
from l2mac_tui.evaluator.checks.printed import numbered
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.tree import within
from l2mac_tui.text import printable, shorten

FAILED_IN_SETUP = "Its set-up failed:"
_LIBRARY_FRAME = re.compile(
    r"node_modules|^\s*at (java\.|jdk\.|org\.(junit|gradle|apache\.maven)|com\.sun)|<anonymous>\)"
)


@dataclass(frozen=True)
class Reader:
    """For the reports of one check. Each method raises ValueError for a report that is not whole."""

    root: Path
    folder: str
    files: Collection[str]
    cut: Callable[[str], str]  # takes out secret values

    def started_in(self, place: Path) -> "Reader":
        """Return a reader for a runner that the check's command has started in another folder."""
        if place == self.root or not place.is_relative_to(self.root):
            return self
        return replace(self, folder=place.relative_to(self.root).as_posix())

    def _path_of(self, name: str) -> str | None:
        """Runners name files from their own root, which for pytest is wherever its settings are."""
        if not name:
            return None
        start = self.root / self.folder
        for base in (start, *start.parents):
            path = os.path.relpath(base / name, self.root)
            if path in self.files:
                return path
        # That root may also be further down, as for `pytest backend` or `cd backend && bun test`.
        alike = self._by_name.get(posixpath.basename(name), [])
        below = [path for path in alike if within(path, self.folder) and path.endswith(f"/{name}")]
        return below[0] if len(below) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self.files:
            paths[posixpath.basename(path)].append(path)
        return paths

    def _start_of(self, file: str) -> str:
        """An id starts with its file's path in the store or, where it names no file, with its project's folder."""
        if path := self._path_of(file):
            return self.cut(path)
        return self.cut(f"{self.folder}::{file}" if self.folder else file)

    def with_ids(self, tests: Tests) -> Tests:
        files = {name.partition("::")[0] for name in tests.ids}
        starts = {file: self._start_of(file) for file in files}

        def renamed(name: str) -> str:
            file, separator, rest = name.partition("::")
            return starts[file] + separator + (self.cut(rest) if "[" in rest or " " in rest else rest)

        failed = {}
        traces = {}
        for name, why in tests.failed.items():
            test = renamed(name)
            failed[test] = _cause(printable(self.cut(why)))
            traces[test] = printable(self.cut(why or tests.traces.get(name, "")))
        passed = set(map(renamed, tests.passed)) - failed.keys()
        skipped = set(map(renamed, tests.skipped)) - passed - failed.keys()
        return Tests(passed, failed, traces, skipped, tests.broke_off)

    def junit(self, data: bytes) -> Tests:
        try:
            cases = list(ElementTree.fromstring(data).iter("testcase"))
        except ElementTree.ParseError as error:
            raise ValueError(error) from error
        tests = Tests()
        uses: Counter[str] = Counter()
        for case in cases:
            if case.get("file", "").endswith(".py"):
                name = self._python_name(case)  # pytest lists a test twice if its teardown fails too
            else:
                name = numbered(_junit_name(case), uses)
            faults = [child for child in case if child.tag in ("failure", "error")]
            skip = case.find("skipped")
            if not name:  # pytest leaves such an entry for the test in which it was stopped
                continue
            if faults:
                tests.failed[name] = _junit_trace(faults[0])
            elif skip is None:
                tests.passed.add(name)
            elif skip.get("type") != "pytest.xfail":
                tests.skipped.add(name)
        return self.with_ids(tests)

    def _python_name(self, case: ElementTree.Element) -> str:
        """Spell it as pytest does. An inherited test belongs to the module that ran it, not the one that wrote it."""
        file = case.get("file", "")
        group = case.get("classname", "")
        name = case.get("name", "")
        if not group:
            return file  # it could not be imported
        module = file.removesuffix(".py").replace("/", ".")
        if f"{group}.".startswith(f"{module}."):
            classes = group.removeprefix(module).split(".")[1:]
            return "::".join([file, *classes, name])
        parts = group.split(".")
        for length in range(len(parts), 0, -1):
            own_file = "/".join(parts[:length]) + ".py"
            if self._path_of(own_file):
                return "::".join([own_file, *parts[length:], name])
        return f"{group}::{name}"

    def jest(self, data: bytes) -> Tests:
        tests = Tests()
        uses: Counter[str] = Counter()
        try:
            report = json.loads(data)
            for suite in report["testResults"]:
                statuses = set()
                for case in suite["assertionResults"]:
                    title = " > ".join([*case.get("ancestorTitles", ()), case["title"]])
                    name = numbered(f"{suite['name']}::{title}", uses)
                    statuses.add(case["status"])
                    if case["status"] == "passed":
                        tests.passed.add(name)
                    elif case["status"] == "failed":
                        tests.failed[name] = "\n".join(case["failureMessages"])
                    elif case["status"] != "todo":
                        tests.skipped.add(name)
                if suite["status"] == "failed" and "failed" not in statuses:
                    tests.failed[suite["name"]] = suite["message"]  # the file itself
            tests.broke_off = len(report["testResults"]) < report.get("numTotalTestSuites", 0)
        except (KeyError, TypeError) as error:
            raise ValueError(error) from error
        return self.with_ids(tests)

    def hooked(self, data: bytes) -> Tests:
        """Read what our own hooks write for unittest and Mocha."""
        try:
            report = json.loads(data)
            tests = Tests(set(report["passed"]), report["failed"], {}, set(report["skipped"]), report["broke_off"])
            return self.with_ids(tests)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(error) from error


def _junit_name(case: ElementTree.Element) -> str:
    group = case.get("classname", "")
    name = case.get("name", "")
    if not group or (group == name and "." in name):  # the second is a file that vitest could not load
        return name
    return f"{group}::{name}"


def _junit_trace(fault: ElementTree.Element) -> str:
    message = fault.get("message", "")
    if fault.text and message.startswith("failed on setup"):
        return f"{FAILED_IN_SETUP}\n{fault.text}"
    return fault.text or message


def _cause(trace: str) -> str:
    """The project's own frames and the error, without the frames of libraries."""
    kept = []
    in_library = False
    for line in trace.splitlines():
        if re.match(r"\S+:\d+: in ", line):
            in_library = line.startswith(("/", "../", "<")) or "site-packages" in line
        elif line.startswith('  File "'):
            in_library = bool(re.search(r"site-packages|/lib/python|<frozen", line))
        elif in_library and re.match(r"[\w.]+(Error|Exception)\b", line):
            in_library = False
        is_noise = NOISE.search(line) or _LIBRARY_FRAME.search(line) or line.startswith("Hint:")
        if line.startswith("E ") or not (in_library or is_noise):
            kept.append(shorten(line, 240))
    return "\n".join(kept if len(kept) <= 14 else [*kept[:4], "…", *kept[-9:]])
