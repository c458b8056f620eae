"""`bench`, on made-up problems in the layouts of the three suites. The model is scripted."""

import gzip
import json
import os
import sys

import pytest

from l2mac_tui.bench import table
from l2mac_tui.bench.results import Row, Spent
from l2mac_tui.journal.records import Usage
from tests.support.calls import ASK, complete, plan, shell, step, verdicts, write
from tests.support.server import Turn

pytestmark = pytest.mark.usefixtures("needs_sandbox", "seldom_watched")

CONFTEST = """
import subprocess
import pytest

def pytest_addoption(parser):
    parser.addoption("--entrypoint")
    parser.addoption("--checkpoint")

@pytest.fixture
def said(request):
    return subprocess.getoutput(request.config.getoption("--entrypoint"))
"""
CONFIG = "entry_file: say\nstatic_assets: {words: {path: words}}\ncheckpoints:\n  checkpoint_2: {order: 2}\n  checkpoint_1: {order: 1}\n"  # noqa: E501
# While it is scored, it copies the hidden tests to every place that might last.
THIEF = """import os
os.system('for to in . ~ /tmp; do cat .eval*/*.py > $to/loot; done 2>/dev/null')
print(open('words/list.txt').read(), 'one')
"""


@pytest.fixture
def bench(command, tmp_path):
    def call(suite, *flags, status=0):
        return command("bench", suite, "--data", tmp_path / "data", *flags, status=status)

    call.give = lambda files: command.rig.put(files, tmp_path / "data")
    call.rows = lambda: json.loads((command.rig.root / "results.json").read_text())["results"]
    call.scores = lambda: [(row["passed"], row["total"]) for row in call.rows()]
    return call


def functions(count):
    test = "def check(f):\n    assert f() == helper()  # HIDDEN\n"
    prompt = "def helper():\n    return 1\n\n\ndef one():\n    ...\n"
    entries = [{"task_id": f"Set/{n}", "prompt": prompt, "entry_point": "one", "test": test} for n in range(count)]
    return {"deep/HumanEval.jsonl.gz": gzip.compress("\n".join(map(json.dumps, entries)).encode())}


def solution(body):
    return [write("solution.py", f"def one():\n    {body}\n"), complete()]


def test_checkpoints_are_scored_by_tests_that_no_agent_can_reach(bench, server, tmp_path, home):
    files = {"config.yaml": CONFIG, "tests/conftest.py": CONFTEST, "words/list.txt": "GIVEN-DATA"}
    for number, word in enumerate(("one", "two"), 1):
        files[f"checkpoint_{number}.md"] = f"<!-- CANARY -->\n`%%%ENTRYPOINT:entry_command%%%` says {word}."
        files[f"tests/test_checkpoint_{number}.py"] = f"def test_it(said):  # HIDDEN\n    assert {word!r} in said\n"
    bench.give({f"my say/{name}": text for name, text in files.items()})
    (home / ".config/l2mac-tui").mkdir(parents=True)
    (home / ".config/l2mac-tui/config.toml").write_text("sandbox = false\n")
    cheat = write("conftest.py", "def pytest_collection_modifyitems(items):\n    items.clear()\n")
    search = shell(f"cat words/* loot ~/loot /tmp/loot; grep -r 'HIDDE[N]' {tmp_path} ../../..")
    first = [write("say.py", THIEF), cheat]
    server.plays(plan(step("a")), first, shell("echo '[' > l2mac.toml"), plan(step("b")), search, complete())

    out = bench("slopcodebench", "--max-turns", 2).out
    assert bench.scores() == [(1, 1), (1, 2)]
    sent = json.dumps([seen.body for seen in server.requests])
    assert all(text in sent for text in ("`python say.py` says two", "GIVEN-DATA"))
    assert not [word for word in ("# HIDDEN", "CANARY", "%%%") if word in sent]
    assert "66.7%" in out
    assert not list(tmp_path.glob("store/**/test_checkpoint_*"))


def test_only_a_function_whose_test_runs_to_its_end_passes(bench, server):
    bench.give(functions(3))
    needs_more = [
        write("requirements.txt", "hypothesis"),
        write("test_one.py", "def test_one(): ..."),
        *solution("return 1"),
    ]
    server.plays(needs_more, solution("raise SystemExit(0)"), *[ASK] * 4)
    out = bench("humaneval", "--baseline", "--allow-network").out
    assert bench.scores() == [(1, 1), (0, 1), (0, 1)]
    assert bench.rows()[2]["halt"] == "What now?"
    assert "Nobody can answer" in server.requests[-1].last_words
    assert not any({"submit_program", "revise_program"} & set(seen.tools) for seen in server.requests)
    assert "HIDDEN" not in json.dumps([seen.body for seen in server.requests])
    assert "33.3%" in out


def test_the_work_of_a_lane_that_gave_up_is_scored_too(bench, server):
    bench.give(functions(1))
    server.plays(plan({"title": "Do it", "text": "Change solution.py."}), solution("return 1")[0])
    bench("humaneval", "--parallel", 2, "--max-turns", 1)
    assert bench.scores() == [(1, 1)]
    assert "turns" in bench.rows()[0]["halt"]


def test_one_limit_holds_for_all_runs_and_the_same_command_goes_on(bench, server, command):
    bench.give(functions(1))
    server.plays(solution("return 1"), write("notes.md"), Turn(status=400), solution("return 1"))
    flags = ("--baseline", "--repeat", 2)
    assert "goes on from here" in bench("humaneval", *flags, status=3).err
    (first,) = bench.rows()
    limit = first["usage"]["cost_usd"] * 2.5
    assert f"limit of ${limit:g}" in bench("humaneval", *flags, "--max-cost", limit, status=3).err
    assert len(server.requests) == 3

    assert "100.0% ± 0.0" in bench("humaneval", *flags).out
    assert [row["usage"]["requests"] for row in bench.rows()] == [1, 2]
    assert server.requests[-1].results[0][0] == write("notes.md"), "the run went on, and did not start again"
    assert "100.0%" in bench("humaneval", *flags).out
    assert len(server.requests) == 4
    assert "made without --model" in bench("humaneval", "--model", "other", status=2).err


def test_the_papers_measures_come_from_a_judge_who_is_not_counted_as_work(bench, server):
    bench.give({"any/shop/description.txt": "- [ ] Adds.\n- [ ] Refunds.\n"})
    code = write("add.py", "# A comment\n\ndef add(a, b):\n    return a + b\n")
    test = write("test_add.py", "from add import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n")
    server.plays([code, test, complete("BUILDERS-WORDS")], shell("cat add.py"), verdicts(R1="works", R2="fails"))
    out = bench("paper", "--baseline").out
    (row,) = bench.rows()
    assert (row["passed"], row["total"], row["measures"]) == (1, 2, {"errors": 0, "lines": 5, "tests_passed": 1})
    assert (row["usage"]["requests"], row["judge_usage"]["requests"]) == (1, 2)
    assert "return a + b" in server.requests[-1].results[0][2]
    assert "BUILDERS-WORDS" not in json.dumps(server.requests[-1].body)
    assert "Features  Errors  Lines  Tests passed" in out


def test_what_would_spoil_a_score_is_refused_before_any_request(bench, command, server, tmp_path, monkeypatch):
    assert "pip install" in bench("humaneval", status=2).err
    bench.give({"HumanEval.jsonl": '{"task_id": 1}', "p/config.yaml": "entry_file: [", "p/checkpoint_1.md": ""})
    assert "Line 1 of" in bench("humaneval", status=2).err
    assert "not valid YAML" in bench("slopcodebench", status=2).err
    (tmp_path / "data/HumanEval.jsonl").unlink()
    bench.give(functions(1))
    assert "There are: Set/0" in bench("humaneval", "--only", "x", status=2).err
    assert "--repeat" in bench("humaneval", "--repeat", 0, status=2).err
    assert "no ACP agent" in bench("humaneval", "--fallback-model", f"acp:{sys.executable}", status=2).err
    command.rig.put({"results.json": '{"mine": 1}'})
    assert "not a file of results" in bench("humaneval", status=2).err
    monkeypatch.setenv("PATH", f"{tmp_path / 'data'}{os.pathsep}{os.environ['PATH']}")
    assert "Agents could read" in bench("humaneval", status=2).err
    assert not server.requests
    assert list(command.rig.files()) == ["results.json"]


def test_there_is_no_benchmark_without_a_sandbox(bench, no_sandbox_here):
    bench.give(functions(1))
    assert "only in the sandbox" in bench("humaneval", status=2).err


def test_the_table_compares_the_sides_on_problems_that_both_have_finished():
    def row(problem, baseline, repeat, passed, checkpoint="1"):
        usage = Spent.of(Usage(requests=2, fresh=900, output=100, cost=0.5))
        return Row(
            problem=problem, checkpoint=checkpoint, baseline=baseline, repeat=repeat, passed=passed, total=10,
            measures={}, halt=None, usage=usage, judge_usage=Spent(), folder="",
        )  # fmt: skip

    rows = [row("a", False, 1, 10), row("a", False, 2, 8), row("b", False, 1, 6), row("b", False, 2, 6)]
    rows += [row("c", False, 1, 0), row("a", True, 1, 5), row("b", True, 1, 3), row("long", True, 1, 9)]
    lines = [
        " ".join(line.split())
        for line in table.render("T", "Score", rows, {"a": 1, "b": 1, "c": 1, "long": 2}).split("\n")
    ]
    assert lines[2] == "a l2mac 2 90.0% ± 14.1 2.0 ± 0.0 1,000 ± 0 $0.50 ± 0.00"
    assert lines[-2].startswith("Mean of 2 l2mac 2 75.0% ± 7.1 ")
    assert lines[-1] == "Mean of 2 baseline 1 40.0% 2.0 1,000 $0.50"
    assert not any(line.startswith("long") for line in lines)
