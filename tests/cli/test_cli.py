"""The command line: its output, its exit statuses and its refusals."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from l2mac_tui import __version__
from l2mac_tui.config.settings import config_file
from l2mac_tui.environment.browser import installed
from l2mac_tui.journal.events import Halted
from tests.support import crashing
from tests.support.calls import complete, pursues, write
from tests.support.packages import make_venv
from tests.support.rig import KEY
from tests.support.server import Turn

GOALS = {"a": [write("a1"), write("a2")], "b": [write("b1")]}


def configure(text):
    config_file().parent.mkdir(parents=True, exist_ok=True)
    config_file().write_text(text)


@pytest.fixture
def finished(command, server):
    server.model = pursues(**GOALS)
    command.run("a", "b")
    return command


def test_status_log_and_report(finished):
    command = finished
    commits = finished.rig.commits("agent")
    status = json.loads(command("status", "--json").out)
    assert (status["state"], status["head"], status["usage"]["requests"]) == ("done", commits[-1], 5)
    assert status["instructions"][1] == {
        "id": "i2",
        "title": "Title b",
        "text": "Do <b>.",
        "status": "done",
        "model": None,
        "after": None,
        "unlanded_commits": 0,
        "halt": None,
    }
    log = command("log", "--instruction", 1, "--diff").out
    assert [commit[:7] in log for commit in commits] == [True, True, False]
    assert "+++ b/a2" in log
    assert "b1" not in log[log.index("diff") :].split("/")
    assert "no instruction 3" in command("log", "--instruction", 3, status=2).err
    data = json.loads(command("report", "--json").out)
    assert data["metrics"]["lines"] == 3
    assert data["instructions"][0]["writes"] == {"a1": 1, "a2": 1}
    assert "| 2 | done | Title b |" in command("report", "--markdown").out
    assert "Title b" in command("report").out


def test_rollback_shows_its_preview_and_needs_a_yes(finished):
    command = finished
    rig = finished.rig
    ran = command("rollback", "--before", 2, status=2)
    assert "removed" in ran.out
    assert "--yes" in ran.err
    assert "b1" in rig.files()
    command("rollback", "HEAD~2", "--file", "b1", "--yes")
    assert sorted(rig.files()) == ["a1", "a2"]
    command("rollback", "--undo", "--yes")
    command("rollback", rig.commits("agent")[0][:7], "--yes")
    assert command("log").out.count("(abandoned)") == 4
    assert "not a commit of this run" in command("rollback", "nonsense", "--yes", status=2).err
    command("resume", "--headless")
    assert "2 commits" in command("finish").out


def test_an_exported_program_runs_again(finished, tmp_path):
    finished("export", file := tmp_path / "again.yaml")
    finished.rig.root = tmp_path / "second"
    finished("run", "--program", file, "--headless", "--no-sandbox")
    assert sorted(finished.rig.files()) == ["a1", "a2", "b1"]


def test_json_is_one_event_a_line(command, server):
    server.model = pursues(**GOALS)
    lines = [json.loads(line) for line in command.run("b", flags=["--json"]).out.splitlines()]
    assert [line["event"] for line in lines] == [
        "started",
        "agent",
        "request",
        "tool",
        "commit",
        "request",
        "tool",
        "completed",
        "done",
        "stopped",
    ]
    assert lines[4]["hash"] == command.rig.commits("agent")[0]
    assert lines[-1]["state"] == "done"


def test_an_unfinished_run_keeps_its_settings_and_is_not_replaced_by_accident(command, server):
    server.plays(("ask_user", {"question": "Which?"}), complete())
    assert command.run("a", flags=["--model", "mystery"], status=3).err.endswith("Which?\n")
    assert json.loads(command("status", "--json").out)["usage"]["cost_usd"] is None
    refusal = command.run("a", status=2).err
    assert "resume" in refusal
    assert "--new" in refusal
    command("resume", "--headless", "--message", "That one.", status=4)
    assert command.rig.last.body["model"] == "mystery"
    assert "That one." in command.rig.last.last_words
    command.run("b", status=4)
    assert command.rig.git("branch", "--show-current") == "l2mac/store-2"


def test_resume_can_accept_over_a_failing_check(command, server):
    server.plays(complete())
    command.run("a", flags=["--check", "false", "--max-turns", 1], status=3)
    assert "Concern: These checks fail: false." in command("resume", "--headless", "--accept", status=4).out
    assert "accepted by the user" in command("report").out


def test_flags_over_environment_over_file(command, server, monkeypatch):
    server.plays(complete())
    configure('model = "from-file"\n[prices.from-flag]\ninput = 1\noutput = 1\n')
    command.run("a", status=4)
    monkeypatch.setenv("L2MAC_MODEL", "from-environment")
    command.run("a", status=4)
    assert "/ $10" in command.run("a", flags=["--model", "from-flag"], status=4).out
    assert [seen.body["model"] for seen in server.requests] == ["from-file", "from-environment", "from-flag"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "No task"),
        (["  "], "No task"),
        (["--task-file", "missing.md"], "Cannot read"),
        (["T", "--program", os.devnull], "no instructions"),
        (["T", "--max-cost", "nan"], "--max-cost"),
        (["T", "--max-turns", "0"], "--max-turns"),
        (["T", "--context-window", "big"], "--context-window"),
        (["T", "--base-url", "localhost:80"], "--base-url"),
        (["T", "--domain", "poems"], "no domain"),
        (["T", "--check", "false", "--no-checks"], "--no-checks"),
        (["T", "--wrong"], "--wrong"),
        (["T", "-C", f"{os.devnull}/store"], "Cannot write"),
    ],
)
def test_bad_input_is_one_line_and_creates_nothing(command, arguments, cause):
    error = command("run", *arguments, "--headless", "--no-sandbox", status=2).err
    assert cause in error
    assert error.count("\n") == 1
    assert not command.rig.root.exists()


@pytest.mark.parametrize(
    "text", ["\n\nmax_cost = -1\n", "\n\nmax_cots = 1\n", "\n\nmodel = \n", "[prices.m]\ninput = 1\noutput = 'x'\n"]
)
def test_a_broken_settings_file_is_named_with_its_line(command, text):
    configure(text)
    error = command.run("a", status=2).err
    assert str(config_file()) in error
    assert "line 3" in error


def test_no_credentials_no_sandbox_no_run_and_no_terminal(command, monkeypatch, no_sandbox_here):
    assert "--no-sandbox" in command("run", "T", "--headless", status=2).err
    assert "--headless" in command("run", "T", status=2).err
    assert "no run" in command("status", status=2).err
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    assert "l2mac-tui demo" in command.run("a", status=2).err
    assert not command.rig.root.exists()


def module(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=os.environ | environment
    )


def test_no_git(tmp_path):
    ran = module("-m", "l2mac_tui", "run", "T", "-C", tmp_path / "new", "--headless", "--no-sandbox", PATH="")
    assert ran.returncode == 2
    assert ran.stderr.startswith("git is not installed")
    assert not (tmp_path / "new").exists()


def test_quick_commands_import_neither_the_sdk_nor_textual(finished):
    for verb in ("--help", "status", "log"):
        ran = module("-X", "importtime", "-m", "l2mac_tui", "-C", finished.rig.root, verb)
        imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
        assert ran.returncode == 0, verb
        assert "argparse" in imported, verb
        assert not imported & {"anthropic", "openai", "genai_prices", "textual"}, verb


def test_version_and_completion(command):
    assert module("-m", "l2mac_tui", "--version").stdout == f"l2mac-tui {__version__}\n"
    script = command("completion", "bash").out
    assert "--files-only" in script
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0


def test_the_debug_log_has_no_secret(command, server, tmp_path):
    server.plays(Turn(status=401, error={"message": f"{KEY} is wrong"}))
    command.run("a", flags=["--debug-log", log := tmp_path / "debug.log"], status=3)
    assert "is wrong" in log.read_text()
    assert KEY not in log.read_text()


@pytest.mark.thorough
def test_the_demo_needs_no_key_network_or_sandbox_and_with_lanes_resolves_a_conflict(
    command, server, monkeypatch, no_sandbox_here, seldom_watched
):
    """The tests of the screen play it to its end without lanes."""
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    out = command("demo", "--headless", "--parallel", 3).out
    assert "≠ conflict" in out
    assert "4 of 4 working" in out
    assert "left out" not in out
    assert "Not in the demo" not in out
    assert command.rig.files()["docs/library.md"].count(b"\n- ") == 2
    assert "scripted model" in out
    assert "1 failed" in out
    assert "4 of 4 requirements" in out
    assert not server.requests
    total = subprocess.check_output([sys.executable, "-m", "timesheet", "1h", "75m"], cwd=command.rig.root, text=True)
    assert total == "2h15m\n"
    assert "new or empty folder" in command("demo", "--headless", status=2).err
    assert "scripted model only" in command("resume", "--headless", "--model", "real", status=2).err


def test_doctor(command, server, no_sandbox_here):
    server.plays(("ping", {}), Turn(text="pong"))
    ran = command("doctor", "--live", status=1)
    assert [line.split()[1] for line in ran.out.splitlines() if line.startswith("FAIL")] == ["sandbox"]
    assert "made a tool call" in ran.out
    assert len(server.requests) == 2


def test_figures_from_before_the_users_change_say_so(command, server):
    server.plays(write("f", "broken\n"), write("f", "fixed\n"), complete())
    command.run("a", flags=("--check", "grep -q fixed f"))
    assert json.loads(command("report", "--json").out)["changed_since_checks"] == []
    command("rollback", command.rig.commits("agent")[0], "--file", "f", "--yes")
    assert json.loads(command("report", "--json").out)["changed_since_checks"] == ["f"]
    assert "Changed since" in command("report").out
    assert "since f changed." in command("finish").out
    command("rollback", "--undo", "--yes")
    assert json.loads(command("report", "--json").out)["changed_since_checks"] == []


def test_the_way_back_works_where_the_environment_is_not_active(command, server, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(shutil.which("git")) + os.pathsep + os.defpath)
    server.plays(write("f"), complete())
    command.run("a")
    undo = command("rollback", "--before", 1, "--yes").out.partition("To undo it: ")[2]
    subprocess.run(f"{undo.strip()} --yes", shell=True, check=True, capture_output=True)
    assert command.rig.files() == {"f": b"text\n"}


def test_doctor_names_what_the_browser_lacks(command, monkeypatch):
    monkeypatch.setattr(installed, "playwright_folder", lambda: None)
    [line] = [line for line in command("doctor").out.splitlines() if line.split()[1] == "browser"]
    assert line.startswith("note")
    assert "-m pip install 'playwright" in line


def test_doctor_starts_the_browser_and_says_why_it_fails(command, monkeypatch, needs_sandbox):
    monkeypatch.setattr(installed, "program", lambda: Path(shutil.which("false")))
    assert re.search("FAIL +browser +.*false does not start", command("doctor", status=1).out)


def test_doctor_lists_the_projects_and_starts_each(command, needs_sandbox, few_pythons):
    rig = command.rig
    rig.put(
        {"api/requirements.txt": "private\n", "api/test_a.py": "", "new/.python-version": "3.99", "new/setup.py": ""}
    )
    make_venv(rig.root / "api/.venv", "private")
    lines = [line for line in command("doctor", status=1).out.splitlines() if line.split()[1] == "project"]
    assert [line.split()[0] for line in lines] == ["ok", "FAIL"]
    assert not (rig.root / ".git").exists()
    assert "your environment api/.venv. Checks: pytest" in lines[0]
    assert "Python 3.99" in lines[1]


@pytest.mark.thorough
async def test_a_halt_before_an_instruction_that_is_then_skipped_does_not_outlast_the_run(rig):
    await rig.start("a")
    rig.record(Halted("api", "No answer."))
    await rig.session.program.toggle_skip("i1")
    await rig.close()
    assert crashing.call("resume", "-C", rig.root, "--headless") == 4
