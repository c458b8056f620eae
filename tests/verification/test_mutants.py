"""Small changes to new code, which its tests should notice."""

import pytest

from l2mac_tui.evaluator.suites import mutations
from l2mac_tui.reports import report
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.store import opening
from l2mac_tui.verification import mutants
from tests.support.calls import complete, edit, link, shell, write

pytestmark = pytest.mark.usefixtures("seldom_watched")

FEE = "def fee(age):\n    if age >= LIMIT:\n        return None\n    return age == age\n\n\nLIMIT = len('x' * 65)\n"
TEST = "from fee import fee\n\n\ndef test_fee():\n    assert fee(30)\n"
SAMPLES = {
    "a.py": "old = 1 + 2\nx = a >= b  # c < d\ns = 'e == f' + t\nif __name__ == '__main__': ...\n",
    "a.js": "old(1 + 2);\nlet x = a >= b; // c < d\n",
    "a.ts": "old(1 + 2);\nlet x: Array<string> = f(a >= b);\n",
    "a.tsx": "old(1 + 2);\nlet x = <p>{a >= b}</p>;\n",
    "a.go": "package a; var old = 1 + 2\nvar x = a >= b\n",
    "a.rs": "const OLD: u8 = 1 + 2;\nfn f(v: Vec<u8>) -> bool { a >= b }\n",
    "A.java": "class A { int old = 1 + 2;\nList<B> x = f(a >= b); }\n",
    "A.cs": "class A { int old = 1 + 2;\nbool x = a >= b; }\n",
    "a.c": "int old = 1 + 2;\nint *f() { return a >= b; }\n",
    "a.cpp": "int old = 1 + 2;\nbool f() { return a >= b; }\n",
    "a.rb": "old = 1 + 2\nx = a >= b\n",
    "a.php": "<?php $old = 1 + 2;\n$x = $a >= $b;\n",
    "wide.py": "old = 1 + 2\r\né = 'é', a >= b\r\n",
}


def test_only_the_operators_of_new_lines_of_code_are_changed(rig):
    rig.project({name: text.partition("\n")[0] + "\n" for name, text in SAMPLES.items()})
    start = rig.git("rev-parse", "HEAD")
    rig.commit(SAMPLES | {"test_a.py": "assert a >= b\n", "notes.md": "a >= b\n"})
    with opening.open_read_only(rig.root) as store:
        chosen = mutations.choose(store, start, list(store.files), 100)
        assert mutations.choose(store, start, list(store.files), 3) == chosen[:3]
    assert sorted((each.mutant.path, each.mutant.line) for each in chosen) == [(name, 2) for name in sorted(SAMPLES)]
    assert all(each.version.decode() == SAMPLES[each.mutant.path].replace(">=", ">") for each in chosen)


async def test_survivors_are_told_once_and_those_that_are_left_are_reported(rig):
    stricter = edit("test_fee.py", "", "    assert fee(65) is None\n")
    build = [write("fee.py", FEE), write("test_fee.py", TEST), link(R1="test_fee")]
    await rig.run(build, [stricter, link(R1="test_fee")], task="- [ ] A fee.", checks=True, mutants=3)
    assert "fee.py:2: `if age >= LIMIT:` to `if age > LIMIT:`" in rig.texts[-1]
    assert "age != age" not in rig.texts[-1]
    assert len(rig.server.requests) == 2
    (row,) = report.report(rig.state)["instructions"]
    assert (row["mutants_tried"], row["surviving_mutants"]) == (3, [])
    assert rig.files()["fee.py"].decode() == FEE


@pytest.mark.thorough
async def test_an_endless_mutant_is_stopped_and_a_survivor_never_blocks(rig, monkeypatch):
    monkeypatch.setattr(mutants, "_SPARE_SECONDS", 1)
    code = "def fee(age):\n    while False:\n        pass\n    return age > LIMIT\n\n\nLIMIT = len('')\n"
    build = [write("fee.py", code), write("test_fee.py", TEST), link(R1="test_fee")]
    await rig.run(build, link(R1="test_fee"), task="- [ ] A fee.", checks=True, mutants=5)
    assert not concerns_of(rig.state)
    text = report.render(rig.state, markdown=False)
    assert "1 of 2, 50%" in text
    assert "fee.py:4  return age > LIMIT  return age >= LIMIT" in text


async def test_a_mutant_of_a_script_can_still_be_run(rig):
    script = write("tool.py", "#!/usr/bin/env python\nprint(__file__ == '')\n")
    test = write("test_tool.py", "import os\n\n\ndef test_tool():\n    assert not os.system('./tool.py')\n")
    turn = [script, shell("chmod +x tool.py"), test, complete()]
    await rig.run(turn, complete(), checks=True, mutants=1)
    assert "tool.py:2" in rig.texts[-1]
