"""Reads the result of each test from reports: JUnit XML, Jest's JSON, and what our own hooks write."""

import json
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from l2mac_tui.evaluator.checks.output import NOISE
from l2mac_tui.evaluator.checks.printed import numbered
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.tree import within
from l2mac_tui.text import printable, shorten

FAILED_IN_SETUP = "Its set-up failed:"

_MAX_LINE_LENGTH = 240
# A long trace is cut down to this many lines from its start and from its end.
_FIRST_LINES = 4
_LAST_LINES = 9

_PYTEST_FRAME = re.compile(r"\S+:\d+: in ")
_PYTHON_LIBRARY = re.compile(r"site-packages|/lib/python|<frozen")
_PYTHON_ERROR = re.compile(r"[\w.]+(Error|Exception)\b")
_NODE_OR_JAVA_LIBRARY = re.compile(
    r"node_modules|^\s*at (java\.|jdk\.|org\.(junit|gradle|apache\.maven)|com\.sun)|<anonymous>\)"
)


@dataclass(frozen=True)
class Reader:
    """Reads the reports of one check. `junit`, `jest` and `hooked` raise ValueError for an incomplete report."""

    root: Path
    folder: str
    files: Collection[str]
    redact: Callable[[str], str]  # takes secret values out of a text

    def started_in(self, working_folder: Path) -> "Reader":
        """Return a reader for a runner that the check's command has started in another folder."""
        if working_folder == self.root or not working_folder.is_relative_to(self.root):
            return self
        return replace(self, folder=working_folder.relative_to(self.root).as_posix())

    def junit(self, data: bytes) -> Tests:
        try:
            cases = list(ElementTree.fromstring(data).iter("testcase"))
        except ElementTree.ParseError as error:
            raise ValueError(error) from error
        tests = Tests()
        uses: Counter[str] = Counter()
        for case in cases:
            if case.get("file", "").endswith(".py"):
                name = self._python_name(case)  # not numbered: pytest lists a test twice if its teardown fails too
            else:
                name = numbered(_junit_name(case), uses)
            if not name:  # pytest leaves such an entry for the test in which it was stopped
                continue
            failures = [child for child in case if child.tag in ("failure", "error")]
            skip = case.find("skipped")
            if failures:
                tests.failed[name] = _junit_trace(failures[0])
            elif skip is None:
                tests.passed.add(name)
            elif skip.get("type") != "pytest.xfail":
                tests.skipped.add(name)
        return self.with_ids(tests)

    def jest(self, data: bytes) -> Tests:
        tests = Tests()
        uses: Counter[str] = Counter()
        try:
            report = json.loads(data)
            for file in report["testResults"]:
                _add_jest_file(tests, file, uses)
            tests.broke_off = len(report["testResults"]) < report.get("numTotalTestSuites", 0)
        except (KeyError, TypeError) as error:
            raise ValueError(error) from error
        return self.with_ids(tests)

    def hooked(self, data: bytes) -> Tests:
        """Read what our own hooks write for unittest and Mocha."""
        try:
            report = json.loads(data)
            tests = Tests(
                passed=set(report["passed"]),
                failed=report["failed"],
                skipped=set(report["skipped"]),
                broke_off=report["broke_off"],
            )
            return self.with_ids(tests)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(error) from error

    def with_ids(self, tests: Tests) -> Tests:
        """Turn the runner's names for tests into ids, and take the secrets out of the traces."""
        files = {name.partition("::")[0] for name in tests.ids}
        prefixes = {file: self._id_prefix(file) for file in files}

        failed = {}
        traces = {}
        for name, why in tests.failed.items():
            test = self._id_of(name, prefixes)
            failed[test] = _short_trace(printable(self.redact(why)))
            traces[test] = printable(self.redact(why or tests.traces.get(name, "")))
        passed = {self._id_of(name, prefixes) for name in tests.passed} - failed.keys()
        skipped = {self._id_of(name, prefixes) for name in tests.skipped} - passed - failed.keys()
        return Tests(passed, failed, traces, skipped, tests.broke_off)

    def _id_of(self, name: str, prefixes: dict[str, str]) -> str:
        file, separator, rest = name.partition("::")
        if "[" in rest or " " in rest:  # parameters and free text may hold a secret
            rest = self.redact(rest)
        return prefixes[file] + separator + rest

    def _id_prefix(self, file: str) -> str:
        """Return the start of an id: its file's path in the store or, if it names no file, its project's folder."""
        path = self._path_of(file)
        if path:
            return self.redact(path)
        if self.folder:
            return self.redact(f"{self.folder}::{file}")
        return self.redact(file)

    def _path_of(self, name: str) -> str | None:
        """Find the store's path for a file that a runner names.

        Runners name files from their own root, which for pytest is wherever its settings are.
        """
        if not name:
            return None
        start = self.root / self.folder
        for runners_root in (start, *start.parents):
            path = os.path.relpath(runners_root / name, self.root)
            if path in self.files:
                return path
        # That root may also be further down, as for `pytest backend` or `cd backend && bun test`.
        same_name = self._paths_by_name.get(posixpath.basename(name), [])
        below = [path for path in same_name if within(path, self.folder) and path.endswith(f"/{name}")]
        if len(below) == 1:
            return below[0]
        return None

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self.files:
            paths[posixpath.basename(path)].append(path)
        return paths

    def _python_name(self, case: ElementTree.Element) -> str:
        """Spell a Python test's name as pytest does."""
        file = case.get("file", "")
        group = case.get("classname", "")
        name = case.get("name", "")
        if not group:  # the file could not be imported
            return file
        module = file.removesuffix(".py").replace("/", ".")
        if group == module or group.startswith(f"{module}."):
            classes = group.removeprefix(module).split(".")[1:]
            return "::".join([file, *classes, name])

        # An inherited test belongs to the module that ran it, not to the one that defines it.
        parts = group.split(".")
        for length in range(len(parts), 0, -1):
            running_file = "/".join(parts[:length]) + ".py"
            if self._path_of(running_file):
                return "::".join([running_file, *parts[length:], name])
        return f"{group}::{name}"


def _junit_name(case: ElementTree.Element) -> str:
    group = case.get("classname", "")
    name = case.get("name", "")
    is_unloaded_file = group == name and "." in name  # this is how vitest lists a file that it could not load
    if not group or is_unloaded_file:
        return name
    return f"{group}::{name}"


def _junit_trace(failure: ElementTree.Element) -> str:
    message = failure.get("message", "")
    if failure.text and message.startswith("failed on setup"):
        return f"{FAILED_IN_SETUP}\n{failure.text}"
    return failure.text or message


def _add_jest_file(tests: Tests, file: dict[str, Any], uses: Counter[str]) -> None:
    has_failed_test = False
    for case in file["assertionResults"]:
        title = " > ".join([*case.get("ancestorTitles", ()), case["title"]])
        name = numbered(f"{file['name']}::{title}", uses)
        if case["status"] == "passed":
            tests.passed.add(name)
        elif case["status"] == "failed":
            tests.failed[name] = "\n".join(case["failureMessages"])
            has_failed_test = True
        elif case["status"] != "todo":
            tests.skipped.add(name)
    if file["status"] == "failed" and not has_failed_test:  # the file itself has failed
        tests.failed[file["name"]] = file["message"]


def _short_trace(trace: str) -> str:
    """Return the project's own frames and the error, without the frames of libraries."""
    kept = []
    in_library = False
    for line in trace.splitlines():
        if _PYTEST_FRAME.match(line):
            in_library = line.startswith(("/", "../", "<")) or "site-packages" in line
        elif line.startswith('  File "'):
            in_library = bool(_PYTHON_LIBRARY.search(line))
        elif in_library and _PYTHON_ERROR.match(line):
            in_library = False
        is_noise = NOISE.search(line) or _NODE_OR_JAVA_LIBRARY.search(line) or line.startswith("Hint:")
        if line.startswith("E ") or not (in_library or is_noise):
            kept.append(shorten(line, _MAX_LINE_LENGTH))
    if len(kept) > _FIRST_LINES + 1 + _LAST_LINES:
        kept = [*kept[:_FIRST_LINES], "…", *kept[-_LAST_LINES:]]
    return "\n".join(kept)
