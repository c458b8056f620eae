"""Per-test results from reports: JUnit XML, Jest's JSON, and what our own hook writes for unittest."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from l2mac_tui.evaluator.checks.output import NOISE, numbered
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.text import printable, shorten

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

    def _path_of(self, name: str) -> str | None:
        """Runners name files from their own root, which for pytest is wherever its settings are."""
        start = self.root / self.folder
        paths = (os.path.relpath(base / name, self.root) for base in (start, *start.parents)) if name else ()
        return next((path for path in paths if path in self.files), None)

    def test_id(self, name: str) -> str:
        """An id starts with its file's path in the store or, where it names no file, with its project's folder."""
        file, separator, rest = name.partition("::")
        if path := self._path_of(file):
            return self.cut(path + separator + rest)
        return self.cut(f"{self.folder}::{name}" if self.folder else name)

    def with_ids(self, tests: Tests) -> Tests:
        files = {name.partition("::")[0] for name in (*tests.passed, *tests.failed)}
        starts = {file: self.test_id(file) for file in files}

        def renamed(name: str) -> str:
            file, separator, rest = name.partition("::")
            return starts[file] + separator + (self.cut(rest) if "[" in rest or " " in rest else rest)

        traces = {renamed(name): printable(self.cut(why)) for name, why in tests.failed.items()}
        failed = {test: _cause(trace) for test, trace in traces.items()}
        return Tests(set(map(renamed, tests.passed)) - failed.keys(), failed, traces)

    def junit(self, data: bytes) -> Tests:
        tests = Tests()
        try:
            cases = list(ElementTree.fromstring(data).iter("testcase"))
        except ElementTree.ParseError as error:
            raise ValueError(error) from error
        for case in cases:
            if faults := [child for child in case if child.tag in ("failure", "error")]:
                tests.failed[_junit_name(case)] = faults[0].text or faults[0].get("message", "")
            elif case.find("skipped") is None:
                tests.passed.add(_junit_name(case))
        return self.with_ids(tests)

    def jest(self, data: bytes) -> Tests:
        tests = Tests()
        uses: Counter[str] = Counter()
        try:
            for suite in json.loads(data)["testResults"]:
                cases = [case for case in suite["assertionResults"] if case["status"] in ("passed", "failed")]
                for case in cases:
                    name = numbered(f"{suite['name']}::{case['title']}", uses)
                    if case["status"] == "passed":
                        tests.passed.add(name)
                    else:
                        tests.failed[name] = "\n".join(case["failureMessages"])
                if suite["status"] == "failed" and all(case["status"] == "passed" for case in cases):
                    tests.failed[suite["name"]] = suite["message"]  # the file itself
        except (KeyError, TypeError) as error:
            raise ValueError(error) from error
        return self.with_ids(tests)

    def unittest(self, data: bytes) -> Tests:
        try:
            report = json.loads(data)
            return self.with_ids(Tests(set(report["passed"]), report["failed"]))
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(error) from error


def _junit_name(case: ElementTree.Element) -> str:
    """As pytest spells it, where the report names a Python file."""
    file, group, name = case.get("file", ""), case.get("classname", ""), case.get("name", "")
    module = file.removesuffix(".py").replace("/", ".")
    if file.endswith(".py") and not group:
        return file  # it could not be imported
    if file.endswith(".py") and f"{group}.".startswith(f"{module}."):
        return "::".join([file, *group.removeprefix(module).split(".")[1:], name])
    if group == name and "." in name and not file:
        return name  # vitest could not load this file
    return f"{group}::{name}" if group else name


def _cause(trace: str) -> str:
    """The project's own frames and the error, without the frames of libraries."""
    kept, in_library = [], False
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
