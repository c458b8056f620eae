"""Makes unittest's runner, and so Django's, write its results as JSON. This runs in the project's own Python."""

import json
import os
import sys
import unittest
from typing import Any

_RESULT: Any = unittest.TextTestResult
_start_run, _start_test, _stop_run = _RESULT.startTestRun, _RESULT.startTest, _RESULT.stopTestRun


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


def _on_start_run(result: Any) -> None:
    # Taken from the environment, so that a runner which the tests themselves start does not report.
    result.l2mac_folder, result.l2mac_started = os.environ.pop("L2MAC_REPORTS", None), []
    _start_run(result)


def _on_start_test(result: Any, test: Any) -> None:
    getattr(result, "l2mac_started", []).append(_identity(test))
    _start_test(result, test)


def _on_stop_run(result: Any) -> None:
    _stop_run(result)
    if not getattr(result, "l2mac_folder", None):
        return
    os.environ["L2MAC_REPORTS"] = result.l2mac_folder
    failed = {_identity(entry[0]): str(entry[1]) for entry in (*result.failures, *result.errors)}
    failed.update((_identity(test), "It was expected to fail, and passed.") for test in result.unexpectedSuccesses)
    left_out = {_identity(entry[0]) for entry in (*result.skipped, *result.expectedFailures)}
    report = {"passed": [name for name in result.l2mac_started if name not in left_out], "failed": failed}
    with open(f"{result.l2mac_folder}/{os.getpid()}-{id(result)}.unittest", "w") as file:  # noqa: PTH123
        json.dump(report, file)


_RESULT.startTestRun, _RESULT.startTest, _RESULT.stopTestRun = _on_start_run, _on_start_test, _on_stop_run
