"""Makes pytest and unittest run only some tests, however they were started. This runs in the project's own Python.

PYTEST_DONT_REWRITE, since it is imported before pytest starts.
"""

import json
import os
import unittest
from typing import Any

_TESTS = json.loads(os.environ.get("L2MAC_ONLY", "[]"))  # each as a file's name and a function's
_NAMES = {name for _, name in _TESTS}
_LOADER: Any = unittest.TestLoader
_all_names = _LOADER.getTestCaseNames
_run = unittest.TextTestRunner.run


def _linked_names(loader: Any, case: Any) -> Any:
    return [name for name in _all_names(loader, case) if name in _NAMES or not _NAMES]


def _stop_choosing() -> None:
    """A runner that the tests themselves start runs all of its own."""
    os.environ.pop("L2MAC_ONLY", None)
    _LOADER.getTestCaseNames = _all_names


def _on_run(runner: Any, suite: Any) -> Any:
    _stop_choosing()
    return _run(runner, suite)


def pytest_collection_modifyitems(items: Any) -> None:
    if os.environ.get("L2MAC_ONLY"):
        files = {file for file, _ in _TESTS}
        named = [item for item in items if item.name.partition("[")[0] in _NAMES]
        # An inherited test is reported under its module's dotted name, with no file.
        items[:] = [item for item in named if "" in files or item.nodeid.partition("::")[0].split("/")[-1] in files]
    _stop_choosing()


_RUNNER: Any = unittest.TextTestRunner
_LOADER.getTestCaseNames = _linked_names
_RUNNER.run = _on_run
