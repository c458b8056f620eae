"""The rules of docs/architecture.md, and that page's names and recipes."""

import re
import subprocess
import sys
from pathlib import Path

import l2mac_tui
from l2mac_tui import tools
from l2mac_tui.tools import built_in
from tests.support.calls import complete, write

PACKAGE = Path(l2mac_tui.__file__).parent


def test_imports_follow_the_layers():
    linter = Path(sys.executable).with_name("lint-imports")
    ran = subprocess.run([linter, "--no-cache"], cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


def test_the_manual_names_only_files_that_exist():
    project = PACKAGE.parent
    files = [path.as_posix() for folder in (PACKAGE, project / "tests") for path in folder.rglob("*.py")]
    page = (project / "docs/architecture.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([\w/]+\.py)`", page)) - {"tools/count_lines.py"}
    assert len(named) > 30
    assert not [name for name in named if not any(file.endswith(f"/{name}") for file in files)]


async def test_the_recipe_for_a_tool_needs_one_file_and_one_line(rig, tmp_path, monkeypatch):
    page = (PACKAGE.parent / "docs/architecture.md").read_text(encoding="utf-8")
    (source,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "count_lines.py").write_text(source)
    monkeypatch.setattr(tools, "__path__", [*tools.__path__, str(tmp_path)])
    monkeypatch.setattr(built_in, "TOOLS", (*built_in.TOOLS, "count_lines:CountLines"))
    await rig.run([write("a", "1\n2\n"), ("count_lines", {"path": "a"})], complete())
    assert "count_lines" in rig.last.tools
    assert rig.texts[1] == "2 lines"
