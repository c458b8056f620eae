"""Outlines keep a project's syntax warnings quiet, and leave the warnings of the program around them alone."""

import ast
import subprocess
import sys
import warnings

import pytest

from l2mac_tui.store.reading.outlines import Outlines

SOURCE_WITH_WARNINGS = 'PATTERN = "\\d"\nSIZE = 1if PATTERN else 2\n'


def test_importing_outlines_adds_no_warning_filter():
    script = (
        "import warnings\n"
        "before = list(warnings.filters)\n"
        "import l2mac_tui.store.reading.outlines\n"
        "assert warnings.filters == before\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_projects_syntax_warnings_are_not_shown():
    with warnings.catch_warnings(record=True, action="always") as shown:
        filters = list(warnings.filters)
        definitions = Outlines().of({"a.py": SOURCE_WITH_WARNINGS})["a.py"]
        assert warnings.filters == filters
    assert [definition.name for definition in definitions] == ["PATTERN", "SIZE"]
    assert shown == []


def test_the_callers_warnings_and_filters_survive_a_parse(monkeypatch):
    parse = ast.parse

    def while_the_caller_is_at_work(*arguments):
        warnings.warn("the caller's own", SyntaxWarning, stacklevel=1)
        warnings.filterwarnings("error", message="added meanwhile")
        return parse(*arguments)

    with warnings.catch_warnings(record=True, action="always") as shown:
        with monkeypatch.context() as patch:
            patch.setattr(ast, "parse", while_the_caller_is_at_work)
            Outlines().of({"a.py": SOURCE_WITH_WARNINGS})
        with pytest.raises(UserWarning):
            warnings.warn("added meanwhile", stacklevel=1)
    assert [str(warning.message) for warning in shown] == ["the caller's own"]
