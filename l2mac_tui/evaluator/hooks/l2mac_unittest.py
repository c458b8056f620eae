"""Makes unittest's runner, and so Django's, write its results as JSON.

This runs in the project's own Python, which may be old, so it must use no recent syntax.
"""

import json
import os
import re
import sys
import unittest
from typing import Any

_RESULT_CLASS: Any = unittest.TextTestResult
_SUITE_CLASS: Any = unittest.TestSuite
_original_start_run = _RESULT_CLASS.startTestRun
_original_start_test = _RESULT_CLASS.startTest
_original_stop_run = _RESULT_CLASS.stopTestRun
_original_run_suite = _SUITE_CLASS.run

# This is how unittest names the set-up of a class or a module in its results.
_SHARED_SETUP = re.compile(r"setUp(?:Class|Module) \((.*)\)")


def _on_start_run(result: Any) -> None:
    # This is removed from the environment, so that a runner which the tests themselves start does not report.
    result.l2mac_folder = os.environ.pop("L2MAC_REPORTS", None)
    result.l2mac_started = []
    result.l2mac_planned = {}  # the dotted name of each test, by its id
    _original_start_run(result)


def _on_run_suite(suite: Any, result: Any, *arguments: Any, **options: Any) -> Any:
    """Note the tests of the outermost suite now, since a suite forgets each test that has run."""
    is_outermost = getattr(result, "l2mac_planned", None) == {}
    if is_outermost:
        result.l2mac_planned = {_id_of(test): test.id() for test in _tests_in(suite) if hasattr(test, "id")}
    return _original_run_suite(suite, result, *arguments, **options)


def _on_start_test(result: Any, test: Any) -> None:
    if hasattr(result, "l2mac_started"):
        result.l2mac_started.append(_id_of(test))
    _original_start_test(result, test)


def _on_stop_run(result: Any) -> None:
    _original_stop_run(result)
    folder = getattr(result, "l2mac_folder", None)
    if not folder:
        return
    os.environ["L2MAC_REPORTS"] = folder
    with open(f"{folder}/{os.getpid()}-{id(result)}.hooked", "w") as file:  # noqa: PTH123
        json.dump(_report(result), file)


def _tests_in(suite: Any) -> Any:
    if not isinstance(suite, unittest.TestSuite):
        return [suite]
    tests = []
    for member in suite:
        tests += _tests_in(member)
    return tests


def _id_of(test: Any) -> str:
    """Return the test's id as pytest spells it."""
    test = getattr(test, "test_case", test)  # a subtest counts for its test
    test_class = type(test)
    dotted_name = str(test.id())
    if test_class.__name__ == "_FailedTest":  # a module that could not be imported
        module = dotted_name.partition("_FailedTest.")[2]
        return module.replace(".", "/") + ".py"

    file = getattr(sys.modules.get(test_class.__module__), "__file__", None)
    package = test_class.__module__.partition(".")[0]
    if not file or package in ("unittest", "doctest"):
        return dotted_name
    method = dotted_name.rpartition(".")[2]
    return "::".join([file, test_class.__qualname__, method])


def _ids_affected_by(test: Any, planned: Any) -> Any:
    """Return the ids that a result applies to. If the set-up of a class or module fails or skips, so do its tests."""
    test_id = _id_of(test)
    setup = _SHARED_SETUP.fullmatch(test_id)
    if not setup:
        return [test_id]
    prefix = setup.group(1) + "."
    members = [member for member, dotted_name in planned.items() if dotted_name.startswith(prefix)]
    return members or [test_id]


def _report(result: Any) -> Any:
    planned = result.l2mac_planned
    failed = {}
    for test, why in (*result.failures, *result.errors):
        for test_id in _ids_affected_by(test, planned):
            failed[test_id] = str(why)
    for test in result.unexpectedSuccesses:
        failed[_id_of(test)] = "It was expected to fail, and passed."

    skipped = set()
    for test, _ in result.skipped:
        skipped.update(_ids_affected_by(test, planned))

    # Failed tests may stay in this list, since the report's reader lets a failure outweigh a pass.
    left_out = skipped | {_id_of(test) for test, _ in result.expectedFailures}
    passed = [test_id for test_id in result.l2mac_started if test_id not in left_out]
    never_reached = set(planned).difference(result.l2mac_started, failed, skipped)
    return {"passed": passed, "failed": failed, "skipped": sorted(skipped), "broke_off": bool(never_reached)}


_RESULT_CLASS.startTestRun = _on_start_run
_RESULT_CLASS.startTest = _on_start_test
_RESULT_CLASS.stopTestRun = _on_stop_run
_SUITE_CLASS.run = _on_run_suite
