"""Right values for the readers that are written to take linear time. benchmarks/patterns.py times them."""

import re
from pathlib import Path

import pytest

import l2mac_tui
from l2mac_tui.evaluator.projects.node.scripts import steps_of, without_fixing
from l2mac_tui.store.reading.document import Document
from l2mac_tui.tools import matching
from l2mac_tui.ui.styling import code_lines


@pytest.mark.parametrize("steps", [[r"echo \"", 'jest "a && b"'], [r'echo \\"a && b"', "jest"]])
def test_an_escaped_quote_opens_nothing(steps):
    assert list(steps_of({"test": " && ".join(steps)}, "test")) == steps


def test_each_prettier_only_checks():
    assert without_fixing("npx prettier -w a; tsc -w | prettier --write b") == (
        "npx prettier --check a; tsc -w | prettier --check b"
    )


def test_an_edit_finds_its_place_among_mixed_line_ends():
    document = Document(b"", "a\r\nb\rc\nd\r\ne\r\nf")
    found = matching.find(document.shown, "\nc\nd\ne", "\nc\nd\nE", everywhere=False)
    assert document.edited(found.replacements) == b"a\r\nb\rc\nd\r\nE\r\nf"


def test_only_a_very_long_run_of_blanks_costs_code_its_colours():
    def is_coloured(blanks):
        return any(span.style for span in code_lines("int a;" + "\n" * blanks + "int b;", "a.c")[0].spans)

    assert is_coloured(300)
    assert not is_coloured(5000)


def test_no_group_has_a_possessive_quantifier():
    """Before 3.11.5, Python matches those wrongly. An atomic group around a plain quantifier means the same."""
    sources = Path(l2mac_tui.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if re.search(r"(?<!\\)\)([*+?]|\{[\d,]+\})\+", path.read_text())] == []
