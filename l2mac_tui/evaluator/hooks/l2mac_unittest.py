"""Makes unittest's runner, and so Django's, write its results as JSON. This runs in the project's own Python."""

import json
import os
import re
import sys
import unittest
from typing import Any

_RESULT: Any = unittest.TextTestResult
_SUITE: Any = unittest.TestSuite
_start_run = _RESULT.startTestRun
_start_test = _RESULT.startTest
_stop_run = _RESULT.stopTestRun
_run_suite = _SUITE.run
_FIXTURE = re.compile(r"setUp(?:Class|Module) \((.*)\)")


def _identity(test: Any) -> str:
    """As pytest spells it."""
    test = getattr(test, "test_case", test)  # a subtest counts for its test
    kind = type(test)
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if kind.__name__ == "_FailedTest":  # a module that could not be imported
        return str(test.id().partition("_FailedTest.")[2].replace(".", "/") + ".py")
    if not file or kind.__module__.partition(".")[0] in ("unittest", "doctest"):
        return str(test.id())
    return "::".join([file, kind.__qualname__, test.id().rpartition(".")[2]])


def _tests_in(suite: Any) -> Any:
    if not isinstance(suite, unittest.TestSuite):
        return [suite]
    return [test for part in suite for test in _tests_in(part)]


def _on_start_run(result: Any) -> None:
    # Taken from the environment, so that a runner which the tests themselves start does not report.
    result.l2mac_folder = os.environ.pop("L2MAC_REPORTS", None)
    result.l2mac_started = []
    result.l2mac_planned = {}  # the dotted name of each test, by its id
    _start_run(result)


def _on_run_suite(suite: Any, result: Any, *arguments: Any, **options: Any) -> Any:
    """Note the tests of the outermost suite now, since a suite forgets each test that has run."""
    if getattr(result, "l2mac_planned", None) == {}:
        result.l2mac_planned = {_identity(test): test.id() for test in _tests_in(suite) if hasattr(test, "id")}
    return _run_suite(suite, result, *arguments, **options)


def _on_start_test(result: Any, test: Any) -> None:
    getattr(result, "l2mac_started", []).append(_identity(test))
    _start_test(result, test)


def _on_stop_run(result: Any) -> None:
    _stop_run(result)
    if not getattr(result, "l2mac_folder", None):
        return
    os.environ["L2MAC_REPORTS"] = result.l2mac_folder
    with open(f"{result.l2mac_folder}/{os.getpid()}-{id(result)}.hooked", "w") as file:  # noqa: PTH123
        json.dump(_report(result), file)


def _report(result: Any) -> Any:
    planned = result.l2mac_planned

    def meant_by(test: Any) -> Any:
        """Where the set-up of a class or a module fails or skips, so does each of its tests."""
        fixture = _FIXTURE.fullmatch(_identity(test))
        members = [name for name in planned if planned[name].startswith(fixture[1] + ".")] if fixture else []
        return members or [_identity(test)]

    failed = {name: str(why) for test, why in (*result.failures, *result.errors) for name in meant_by(test)}
    failed.update((_identity(test), "It was expected to fail, and passed.") for test in result.unexpectedSuccesses)
    skipped = {name for test, _ in result.skipped for name in meant_by(test)}
    left_out = skipped | {_identity(test) for test, _ in result.expectedFailures}
    passed = [name for name in result.l2mac_started if name not in left_out]
    never_reached = set(planned).difference(result.l2mac_started, failed, skipped)
    return {"passed": passed, "failed": failed, "skipped": sorted(skipped), "broke_off": bool(never_reached)}


_RESULT.startTestRun = _on_start_run
_RESULT.startTest = _on_start_test
_RESULT.stopTestRun = _on_stop_run
_SUITE.run = _on_run_suite
