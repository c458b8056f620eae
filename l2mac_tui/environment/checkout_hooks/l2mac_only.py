"""Makes pytest and unittest run only some tests, however they were started. This runs in the project's own Python.

PYTEST_DONT_REWRITE, since it is imported before pytest starts.
"""

import json
import os
import unittest
from typing import Any

_TESTS = json.loads(os.environ.get("L2MAC_ONLY", "[]"))  # pairs of a file's name and a function's name
_FILES = {file for file, _ in _TESTS}
_NAMES = {name for _, name in _TESTS}
_LOADER: Any = unittest.TestLoader
_RUNNER: Any = unittest.TextTestRunner
_original_test_names = _LOADER.getTestCaseNames
_original_run = _RUNNER.run


def _chosen_test_names(loader: Any, case: Any) -> Any:
    names = _original_test_names(loader, case)
    return [name for name in names if name in _NAMES or not _NAMES]


def _stop_choosing() -> None:
    """Let a runner that the tests themselves start run all of its own tests."""
    os.environ.pop("L2MAC_ONLY", None)
    _LOADER.getTestCaseNames = _original_test_names


def _run(runner: Any, suite: Any) -> Any:
    _stop_choosing()
    return _original_run(runner, suite)


def _is_chosen(item: Any) -> bool:
    function = item.name.partition("[")[0]
    if function not in _NAMES:
        return False
    if "" in _FILES:  # an inherited test is reported under its module's dotted name, with no file
        return True
    path = item.nodeid.partition("::")[0]
    return path.split("/")[-1] in _FILES


def pytest_collection_modifyitems(items: Any) -> None:
    if os.environ.get("L2MAC_ONLY"):
        items[:] = [item for item in items if _is_chosen(item)]
    _stop_choosing()


_LOADER.getTestCaseNames = _chosen_test_names
_RUNNER.run = _run
