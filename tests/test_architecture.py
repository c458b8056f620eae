"""The import boundaries of docs/architecture.md, and a manual that matches the code."""

import ast
import re
from pathlib import Path

import pytest

import l2mac_tui
from l2mac_tui.ui.keys import ALL_KEYS

PACKAGE = Path(l2mac_tui.__file__).parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.parametrize(
    ("module", "allowed"),
    [
        ("textual", {"ui"}),
        ("anthropic", {"llm"}),
        ("git", {"store"}),
        ("gitdb", {"store"}),
        ("watchdog", {"store"}),
        ("l2mac_tui.ui", {"ui", "commands"}),
    ],
)
def test_only_its_own_package_imports(module, allowed):
    importers = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if any(f"{name}.".startswith(f"{module}.") for name in imports(path))
    }
    assert importers == allowed


@pytest.mark.parametrize("package", ["store", "llm", "evaluator", "domains"])
def test_the_parts_do_not_know_the_machine(package):
    names = {name for path in (PACKAGE / package).rglob("*.py") for name in imports(path)}
    assert names and not [name for name in names if name.startswith(("l2mac_tui.machine", "l2mac_tui.tools"))]


def test_the_manual_names_every_action_flag_and_real_tests():
    tests = Path(__file__).parent
    pages = {path.name: path.read_text(encoding="utf-8") for path in tests.parent.glob("docs/*.md")}
    assert all(f"`{key.id}` | {key.does}" in pages["keys.md"] for key in ALL_KEYS.values())
    flags = set(re.findall(r'"(--[a-z-]+)"', (PACKAGE / "arguments.py").read_text(encoding="utf-8"))) - {"--version"}
    assert flags and not [flag for flag in flags if flag not in pages["reference.md"]]
    source = "".join(path.read_text(encoding="utf-8") for path in tests.glob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", pages["safety.md"])
    assert named and not [name for name in named if f"def {name}(" not in source]
