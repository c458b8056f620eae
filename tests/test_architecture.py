"""The rules of docs/architecture.md, and a manual that matches the code."""

import re
import subprocess
import sys
from pathlib import Path

import l2mac_tui
from l2mac_tui.ui.keys import ALL_KEYS

PACKAGE = Path(l2mac_tui.__file__).parent


def test_imports_follow_the_layers():
    linter = Path(sys.executable).with_name("lint-imports")
    ran = subprocess.run([linter, "--no-cache"], cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


def test_the_manual_names_every_action_flag_and_real_tests():
    tests = Path(__file__).parent
    pages = {path.name: path.read_text(encoding="utf-8") for path in tests.parent.glob("docs/*.md")}
    assert all(f"`{key.id}` | {key.description}" in pages["keys.md"] for key in ALL_KEYS.values())
    flags = set(re.findall(r'"(--[a-z-]+)"', (PACKAGE / "cli/arguments.py").read_text(encoding="utf-8"))) - {
        "--version"
    }
    assert flags
    assert not [flag for flag in flags if flag not in pages["reference.md"]]
    source = "".join(path.read_text(encoding="utf-8") for path in tests.rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", pages["safety.md"])
    assert named
    assert not [name for name in named if f"def {name}(" not in source]
