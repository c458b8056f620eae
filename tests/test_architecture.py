"""The import boundaries of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

import l2mac_tui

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
