"""The package as a library, against the scripted server."""

import asyncio
import json
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import l2mac_tui
from tests.support.calls import complete, shell, write
from tests.support.rig import until


@pytest.fixture
def job(rig):
    return {"directory": rig.root, "program": ["Do <a>."], "checks": False, "sandbox": False}


def test_run_builds_and_gives_the_command_lines_report(command, job):
    command.rig.server.plays(write("a"), complete())
    events = []
    result = l2mac_tui.run("The task.", on_event=events.append, max_cost=5, **job)
    assert result.ok
    assert (result.state, result.concerns, result.halt) == ("done", [], None)
    assert result.report == json.loads(command("report", "--json").out)
    assert list(command.rig.files()) == ["a"]
    assert {"agent", "request", "tool", "commit", "completed"} <= {event["event"] for event in events}


async def test_run_works_where_a_loop_is_running_and_a_concern_is_not_ok(rig, job):
    rig.server.plays(complete())
    result = l2mac_tui.run("The task.", **job)
    assert [concern.kind for concern in result.concerns] == ["nothing_changed"]
    assert not result.ok


async def test_a_program_steps_answers_goes_back_and_forward(rig, job):
    rig.server.plays(write("a"), ("ask_user", {"question": "Which?"}), write("b"), complete())
    async with l2mac_tui.start("The task.", **job) as run:
        assert not rig.server.requests
        assert (await run.step()).state == "paused"
        assert (await run.resume()).halt == {"kind": "question", "reason": "Which?"}
    with pytest.raises(l2mac_tui.Refusal, match="closed"):
        run.status()
    async with l2mac_tui.open_run(rig.root, max_turns=9) as run:
        run.send("The second.")
        assert (await run.resume()).ok
        await run.rollback(before=1)
        assert (run.status()["state"], rig.files()) == ("paused", {})
        await run.undo_rollback()
        with pytest.raises(l2mac_tui.Refusal, match="no instruction 0"):
            await run.rollback(before=0)
    assert sorted(rig.files()) == ["a", "b"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"max_costs": 5}, "no setting max_costs. Did you mean max_cost"),
        ({"limits_given": []}, "no setting limits_given"),
        ({"max_cost": -1}, "^max_cost: it must be at least 0"),
        ({"providers": 5, "model": "a:b"}, "^providers: "),
        ({"program": []}, "no instructions"),
        ({"program": [{"txt": "Do it."}]}, "instruction 1 has no text"),
        ({"program": "Do it."}, "Cannot read the program file"),
        ({"domain": "poems"}, "no domain poems"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_made(rig, job, given, said):
    with pytest.raises(l2mac_tui.Refusal, match=said):
        l2mac_tui.run("The task.", **job | given)
    assert not rig.root.exists()


def test_without_a_sandbox_it_refuses_as_a_headless_run_does(rig, no_sandbox_here):
    with pytest.raises(l2mac_tui.Refusal, match="no sandbox"):
        l2mac_tui.run("The task.", directory=rig.root)


async def test_an_error_in_the_listener_pauses_the_run_and_reaches_the_caller(rig, job):
    rig.server.plays(write("a"), write("b"), complete())
    async with l2mac_tui.start("The task.", on_event=lambda _: 1 / 0, **job) as run:
        with pytest.raises(ZeroDivisionError):
            await run.resume()
        assert run.status()["state"] == "paused"
    assert list(rig.files()) == ["a"]


async def test_cancelling_stops_the_command_and_leaves_a_run_that_goes_on(rig, job):
    rig.server.plays(shell("touch begun; sleep 600"), complete())
    async with l2mac_tui.start("The task.", **job) as run:
        going = asyncio.create_task(run.resume())
        await until((rig.root / "begun").exists)
        going.cancel()
        await asyncio.wait([going])
        assert run.status()["state"] == "paused"
        assert (await run.resume()).ok


async def test_cancelling_while_a_run_opens_gives_the_lock_back(rig, job):
    async with l2mac_tui.start("The task.", **job):
        pass
    opening = asyncio.create_task(l2mac_tui.open_run(rig.root).__aenter__())
    await asyncio.sleep(0)
    opening.cancel()
    await asyncio.wait([opening])
    async with l2mac_tui.open_run(rig.root) as run:
        assert run.status()["state"] == "paused"


async def test_cancelling_while_a_run_closes_gives_the_lock_back(rig, job):
    async def leave():
        async with l2mac_tui.start("The task.", **job):
            asyncio.get_running_loop().call_soon(leaving.cancel)

    leaving = asyncio.create_task(leave())
    await asyncio.wait([leaving])
    assert leaving.cancelled()
    async with l2mac_tui.open_run(rig.root) as run:
        assert run.status()["state"] == "paused"


async def test_a_pause_or_a_rollback_makes_resume_return(rig, job):
    rig.server.plays(write("a"), shell("touch begun; sleep 600"))
    async with l2mac_tui.start("The task.", **job) as run:
        going = asyncio.create_task(run.resume())
        run.pause()
        assert (await going).state == "paused"
        going = asyncio.create_task(run.resume())
        await until((rig.root / "begun").exists)
        await run.rollback(before=1)
        assert (await going).state == "paused"
    assert rig.files() == {}


def test_one_runs_secret_is_ordinary_text_in_a_later_run(rig, job, tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres-local-dev")
    compose = write("compose.yml", "user: postgres-local-dev\n")
    rig.server.plays(compose, write("a"), complete(), compose, complete())
    l2mac_tui.run("The task.", **job | {"directory": tmp_path / "first", "env": ["DB_PASSWORD"]})
    assert not (tmp_path / "first/compose.yml").exists()
    assert l2mac_tui.run("The task.", **job).ok
    assert list(rig.files()) == ["compose.yml"]


def test_a_task_that_is_no_text_starts_nothing(rig, job):
    with pytest.raises(TypeError):
        l2mac_tui.run(None, **job)
    assert not rig.root.exists()


def python(source, folder):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    return subprocess.Popen(command, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.thorough
def test_it_leaves_the_callers_process_as_it_was(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "index"))
    rig.server.plays(write("a.py", "x = '\\d'\n"), ("outline", {"path": "a.py"}), shell("echo b > b"), complete())
    source = """
        import gc, logging, os, signal, sys

        def look():
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            root = logging.getLogger()
            return dict(os.environ), os.getcwd(), handlers, root.level, list(root.handlers), gc.get_threshold()

        before = look()
        import l2mac_tui

        def on_event(_):
            assert look() == before

        given = dict(directory="store", program=["Do <a>."], checks=False, sandbox=False, on_event=on_event)
        assert l2mac_tui.run("The task.", **given).ok
        assert look() == before
        assert "textual" not in sys.modules
        assert "mcp" not in sys.modules
    """
    process = python(source, tmp_path)
    assert process.communicate() == ("", "")
    assert process.returncode == 0
    assert sorted(rig.files()) == ["a.py", "b"]
    assert not (tmp_path / "index").exists()


async def test_ctrl_c_saves_the_run_before_it_reaches_the_caller(rig, tmp_path):
    rig.server.plays(shell("touch begun; sleep 600"))
    source = """
        import l2mac_tui, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            l2mac_tui.run("The task.", directory="store", program=["Do <a>."], checks=False, sandbox=False)
        except KeyboardInterrupt:
            print("mine")
    """
    process = python(source, tmp_path)
    await until((rig.root / "begun").exists)
    process.send_signal(signal.SIGINT)
    assert process.communicate() == ("mine\n", "")
    assert rig.git("ls-files") == "begun"


@pytest.mark.thorough
def test_ctrl_c_reaches_the_caller_when_another_thread_receives_it(rig, tmp_path):
    rig.server.plays(shell("sleep 600"))
    source = """
        import l2mac_tui, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        once = threading.Lock()

        def interrupt(event):
            if once.acquire(blocking=False):
                signal.pthread_kill(threading.get_ident(), signal.SIGINT)

        try:
            l2mac_tui.run(
                "The task.", directory="store", program=["Do <a>."], checks=False, sandbox=False, on_event=interrupt
            )
        except KeyboardInterrupt:
            print("mine")
    """
    process = python(source, tmp_path)
    try:
        assert process.communicate(timeout=30) == ("mine\n", "")
    finally:
        process.kill()


def test_the_manuals_samples_run(rig, tmp_path, monkeypatch, needs_sandbox, capsys):
    page = (Path(__file__).parent.parent / "docs/python.md").read_text(encoding="utf-8")
    samples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    rig.server.model = lambda seen: complete() if seen.results else write(f"{len(rig.server.requests)}.txt")
    monkeypatch.chdir(tmp_path)
    for sample in samples:
        exec(sample, {})
    assert len(samples) == 2
    assert capsys.readouterr().out == "done\npaused\n"
