"""An instruction's files are formatted as the project formats them, and no others."""

import pytest

from l2mac_tui.evaluator.formatters import formatters_for
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.store import opening
from tests.support.calls import complete, edit, move, read, write

pytestmark = pytest.mark.usefixtures("seldom_watched")


async def test_only_changed_files_are_formatted_and_only_if_they_were_tidy_before(rig):
    settings = 'exclude = ["skip.py"]\nlint.select = ["I"]\n[format]\nquote-style = "single"\n'
    rig.project({"ruff.toml": settings, "tidy.py": "A = 1\n", "untidy.py": "A  =  1\n", "other.py": "A  =  1\n"})
    new = {"app/[id]/new one.py": "import sys\nimport os\n", "skip.py": "A  =  1\n", "fixtures/a.py": "A  =  1\n"}
    writes = [write(path, text) for path, text in new.items()]
    await rig.run([*writes, edit("tidy.py", "1", ' "b"'), edit("untidy.py", "1", "2"), complete()], check=["true"])
    assert len(rig.server.requests) == 1
    assert rig.git("show", "--format=%s", "--name-only").split("\n") == [
        "Format app/[id]/new one.py, tidy.py",
        "",
        "app/[id]/new one.py",
        "tidy.py",
    ]
    assert rig.files()["tidy.py"] == b"A = 'b'\n"
    assert rig.files()["app/[id]/new one.py"] == b"import os\nimport sys\n"


@pytest.mark.parametrize(("existing", "expected"), [("A = 'a'\n", b"B = 'b'\n"), ('A = "a"\n', b'B = "b"\n')])
async def test_a_formatter_that_is_not_declared_is_used_only_if_the_files_show_it(rig, existing, expected):
    rig.project({"ruff.toml": "line-length = 100\n", "a.py": existing})
    await rig.run([write("b.py", "B = 'b'\n"), complete()], check=["true"])
    assert rig.files()["b.py"] == expected


async def test_a_recipes_formatter_touches_no_other_file_and_an_agent_can_undo_it(rig, needs_sandbox):
    rig.project({"l2mac.toml": 'format = ["sed -i s/loud/quiet/ *.txt; touch junk"]', "old.txt": "loud\n"})
    first = [write("a.txt", "loud\n"), write("b.txt", "loud\n"), complete()]
    undo = [read("b.txt"), write("b.txt", "loud\n"), complete()]
    await rig.run(first, undo, check=["grep loud b.txt"], sandbox=True)
    assert "formatter has changed the layout of a.txt, b.txt" in rig.texts[2]
    texts = {path: data for path, data in rig.files().items() if path != "l2mac.toml"}
    assert texts == {"old.txt": b"loud\n", "a.txt": b"quiet\n", "b.txt": b"loud\n"}


async def test_settings_above_the_store_a_hooks_exclusions_and_renames_count(rig):
    hooks = "exclude: /old/\nrepos:\n- repo: x\n  hooks:\n  - {id: ruff-format}\n"
    untidy = "".join(f"A{number}  =  1\n" for number in range(9))
    rig.project({".pre-commit-config.yaml": hooks, "app/untidy.py": untidy})
    rig.root /= "app"
    writes = [write("old/a.py", "A  =  1\n"), write("b.py", "A  =  1\n"), move("untidy.py", "c.py")]
    await rig.run([*writes, edit("c.py", "A0", "B0"), complete()], check=["true"])
    assert rig.subjects[-1] == "Format b.py"


def test_each_file_gets_its_own_projects_formatters(rig):
    hooks = "repos:\n- repo: x\n  hooks:\n  - {id: black, args: [-l, 79]}\n"
    files = {
        "old/.pre-commit-config.yaml": hooks,
        "old/pyproject.toml": "[tool.isort]\n[tool.ruff.format]\n",
        "web/.prettierignore": "",
        "web/app/package.json": '{"prettier": {"semi": false}}',
        "site/biome.json": "{}",
        "crate/Cargo.toml": '[package]\nedition = "2024"\n',
    }
    rig.project(files)
    with opening.open_read_only(rig.root) as store:

        def found(path):
            return [(each.name, each.folder) for each in formatters_for(Tree(store, store.files), path)]

        assert found("old/a/b.py") == [("isort", "old"), ("ruff's import order", "old"), ("black", "old")]
        assert formatters_for(Tree(store, store.files), "old/b.py")[-1].command.endswith("-l 79")
        assert found("web/app/a.tsx") == [("prettier", "web")]
        assert found("site/a.css") == [("biome", "site")]
        assert found("crate/src/a.rs") == [("rustfmt", "")]
        assert found("a.py") == found("a.js") == []
