"""An ACP agent as the model. The agent is scripted, and is a real process."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from l2mac_tui.acp_client import account, agent_session, conversation, habits, tool_server
from l2mac_tui.config.settings import Settings, with_absolute_paths
from l2mac_tui.errors import Refusal
from l2mac_tui.reports import narration
from tests.support import pictures
from tests.support.calls import ASK, complete, plan, read, step, write
from tests.support.rig import KEY, until
from tests.support.screen import seated

PROGRAM = Path(pictures.__file__).with_name("acp_agent.py")


class Scripted:
    def __init__(self, script):
        self.script = script
        self.model = "acp:" + shlex.join([sys.executable, "-I", "-S", str(PROGRAM), str(script)])

    def plays(self, *sessions):
        self.script.write_text(json.dumps(sessions))
        return self.model

    def heard(self, key):
        log = Path(f"{self.script}.log")
        entries = map(json.loads, log.read_text().splitlines()) if log.exists() else []
        return [entry[key] for entry in entries if key in entry]

    @property
    def is_running(self):
        return any(str(self.script) in (each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))


@pytest.fixture
def agent(tmp_path):
    return Scripted(tmp_path / "script.json")


async def test_it_plans_and_builds_through_our_tools_and_its_own_figures_replace_the_estimates(rig, agent):
    rig.project({"a.png": pictures.picture()})
    building = [
        ("costs", 0.25),
        ("say", "I have $ANTHROPIC_API_KEY."),
        write("a"),
        read("no"),
        read("a.png"),
        complete(),
    ]
    await rig.start(model=agent.plays([("costs", 0.25), plan(step("a"))], building))
    await rig.go("instruction")
    await rig.go("turn")
    assert rig.subjects[-1] == "Write a"
    assert not agent.heard("result")  # it waits inside the call
    assert rig.state.spending.total.unpriced > 0

    await rig.go()
    assert len(rig.commits("agent")) == 1
    assert agent.heard("failed") == [False, True, False]
    assert agent.heard("result")[2][-1] == "image"
    assert ["submit_program" in tools for tools in agent.heard("tools")] == [True, False]
    assert (agent.heard("folder"), agent.heard("mode")) == ([[], []], ["default", "default"])
    assert "The task." in agent.heard("prompt")[1]
    total = rig.state.spending.total
    assert (total.prompt, total.cache_read, total.output, total.cost, total.unpriced) == (5000, 2000, 250, 1.25, 0)
    assert narration.ACP_LIMITS in narration.cautions(rig.state)
    assert not rig.server.requests
    assert not agent.is_running
    await rig.close()
    assert not [path for path in (rig.root / ".git/l2mac").rglob("*.sqlite*") if KEY.encode() in path.read_bytes()]


async def test_a_pause_stops_its_turn_and_the_result_comes_later_with_the_users_message(rig, agent, monkeypatch):
    monkeypatch.setattr(tool_server, "HOLD_SECONDS", 0.5)
    await rig.start("a", model=agent.plays([write("a"), ASK, complete()]))
    await rig.go("turn")
    await until(lambda: agent.heard("cancelled"))
    await rig.go(halt="question")
    rig.session.message("Use tabs.")
    await rig.go()
    _, after_pause, after_answer = agent.heard("prompt")
    assert "write_file was only shown as interrupted" in after_pause
    assert "real result:\nSaved a" in after_pause
    assert "Use tabs." in after_answer
    assert len(rig.state.agents["i1"]) == 1


async def test_a_rollback_or_a_resume_starts_a_new_agent(rig, agent):
    await rig.start("a", model=agent.plays([write("a"), write("b")], [write("c")], [complete()]))
    await rig.go("turn")
    await rig.go("turn")
    await rig.roll_back(rig.commits("agent")[0])
    await rig.go("turn")
    await rig.go("turn")
    await rig.reopen()
    assert not agent.is_running
    await rig.go()
    assert [each.started.reason for each in rig.state.agents["i1"]] == ["new", "lost", "lost"]
    assert sorted(rig.files()) == ["a", "c"]
    assert "latest first: c, a" in agent.heard("prompt")[-1]
    assert rig.state.spending.total.output == 4 * 50


async def test_an_interrupt_stops_its_turn_and_it_goes_on_afterwards(rig, agent):
    await rig.start("a", model=agent.plays([write("a"), ("hangs",), complete()]))
    rig.session.go("end")
    await until(lambda: agent.heard("hangs"))
    await rig.session.interrupt()
    await until(lambda: agent.heard("cancelled"))
    await rig.go()
    assert "Saved a" in agent.heard("prompt")[1]


async def test_each_lane_has_an_agent(rig, agent):
    await rig.start_free("ab", model=agent.plays([write("x"), complete()], [write("y"), complete()]))
    await rig.go()
    assert sorted(rig.files()) == ["x", "y"]
    assert rig.state.spending.total.output == 4 * 50


async def test_the_cost_limit_holds_from_when_it_reports_a_cost(rig, agent):
    await rig.start("a", "b", model=agent.plays([("costs", 2), write("a"), complete()]), max_cost=3)
    await rig.go(halt="cost")
    assert rig.statuses[0] == "done"
    assert len(agent.heard("tools")) == 1


async def test_a_long_turn_is_stopped_to_hear_its_cost(rig, agent, monkeypatch):
    monkeypatch.setattr(account, "_MOST_TOKENS_UNREPORTED", 1)
    await rig.start("a", model=agent.plays([("costs", 2), *map(write, "abcdef")]), max_cost=3)
    await rig.go(halt="cost")
    assert rig.state.spending.total.cost == 4


async def test_a_cost_that_it_reports_during_a_halt_counts_before_it_goes_on(rig, agent, monkeypatch):
    monkeypatch.setattr(tool_server, "HOLD_SECONDS", 0.5)
    await rig.start("a", model=agent.plays([("costs", 8), ASK, write("a")]), max_cost=3)
    await rig.go(halt="question")
    (talk,) = rig.session._units.requester.models._conversations.values()
    await until(lambda: not talk._is_in_turn)
    await rig.go(halt="cost")
    assert len(agent.heard("prompt")) == 1


async def test_it_keeps_its_context_through_an_overload_and_may_read_again_after_a_resume(rig, agent, no_waits):
    rig.project(dict.fromkeys("abcde", "text\n"))
    reads = [*map(read, "abcde")]
    overloaded = ("error", {"code": -32004, "message": "Overloaded"})
    await rig.start("a", model=agent.plays([*reads, overloaded, ASK], [*reads, complete()]))
    await rig.go(halt="question")
    assert len(agent.heard("tools")) == 1
    await rig.reopen()
    await rig.go()


def test_an_agent_that_is_installed_in_the_store_is_refused(command, monkeypatch):
    command.rig.project({"bin/agent": "#!/bin/sh\n"})
    (command.rig.root / "bin/agent").chmod(0o755)
    monkeypatch.setenv("PATH", str(command.rig.root / "bin"), prepend=":")
    assert "cannot see the store" in command.run("a", flags=["--model", "acp:agent", "--allow-dirty"], status=2).err


async def test_it_cannot_read_or_change_the_store_by_itself(rig, agent, needs_sandbox):
    rig.project({"kept": "mine\n"})
    root = rig.root
    attempts = [
        f"echo x > {root}/kept", f"echo x > {root}/new", f"cat {root}/kept", f"ls {root}/.git/HEAD", "touch here",
        f"umount {root}", f"cat /proc/{psutil.Process().pid}/root{root}/kept",
    ]  # fmt: skip
    own = [("asks_for", {"title": "l2mac: write_file", "kind": "execute"}), ("asks_for", {"name": "write_file"})]
    await rig.start("a", model=agent.plays([*(("runs_unasked", each) for each in attempts), *own, complete()]))
    await rig.go()
    assert len(agent.heard("status")) == len(attempts)
    assert 0 not in agent.heard("status")
    assert agent.heard("allowed") == [False, False]
    assert rig.files() == {"kept": b"mine\n"}


async def test_with_no_sandbox_it_must_be_trusted_and_halts_once_it_acts_unasked(rig, agent, no_sandbox_here):
    model = agent.plays([("runs_unasked", "false"), complete()])
    with pytest.raises(Refusal, match="cannot be kept out of the store"):
        await rig.start("a", model=model, sandbox=True)
    await rig.start("a", model=model)
    await rig.go(halt="api")
    assert "used a tool of its own without asking" in rig.state.position.halt.reason


@pytest.mark.parametrize(
    ("steps", "kind", "words"),
    [
        ([("hangs",)], "api", "hangs: it has been silent"),
        ([("dies",)], "api", "has died, with exit status 7. It last printed: “Out of luck.”"),
        ([("error", {"code": -32000, "message": "Authentication required"})], "api", "wants a login"),
        ([("error", {"code": -32603, "message": "Internal error"})], "api", "has failed: Internal error"),
        ([("say", "All done!")], "stuck", "calls none of our tools. It last said: “All done!”"),
        ([("asks_for", {"title": "ls"})] * 60, "stuck", "[Denied its own tool: ls]"),
    ],
    ids=["hangs", "dies", "login", "fails", "talks", "own tools"],
)
async def test_the_halt_says_what_is_wrong_with_it(rig, agent, monkeypatch, steps, kind, words):
    if steps == [("hangs",)]:
        monkeypatch.setattr(conversation, "SILENCE_SECONDS", 0.3)
    await rig.start("a", model=agent.plays([("end",), *steps] if kind == "stuck" else steps, [complete()]))
    await rig.go(halt=kind)
    assert words in rig.state.position.halt.reason
    if kind == "api":
        assert not agent.is_running
        monkeypatch.setattr(conversation, "SILENCE_SECONDS", 60)
        await rig.go()


async def test_a_command_that_is_no_agent_is_given_up_on(rig, monkeypatch):
    monkeypatch.setattr(agent_session, "START_SECONDS", 0.2)
    await rig.start("a", model="acp:sh -c 'echo Hello; cat >/dev/null'")
    await rig.go(halt="api")
    assert "began no session" in rig.state.position.halt.reason


async def test_one_that_does_not_stop_when_told_is_ended(rig, agent, monkeypatch):
    monkeypatch.setattr(conversation, "STOP_SECONDS", 0.2)
    await rig.start("a", model=agent.plays([("ignores_cancel",), write("a"), ("hangs",)], [complete()]))
    rig.session.go("end")
    await until(lambda: agent.heard("hangs"))
    await rig.session.interrupt()
    await until(lambda: not agent.is_running)
    await rig.go()


async def test_its_rate_limit_is_waited_out_and_its_death_goes_to_the_fallback(rig, agent, no_waits):
    limit = {"code": -32603, "message": "Slow down", "data": {"errorKind": "rate_limit"}}
    model = agent.plays([("error", limit)], [write("a"), ("dies",)])
    await rig.run(complete(), model=model, fallback_model="claude-opus-5-6", addresses={"anthropic": rig.server.url})
    assert "Slow down" in rig.state.last_retry.reason
    assert "died" in rig.state.fallbacks[0].detail
    assert "latest first: a" in rig.last.opening


async def test_the_screen_says_what_is_not_available(rig, agent):
    async with seated(rig, rig.spec("a", model=agent.plays([write("a")]))) as seat:
        await seat.sees("the exact context is not available")
        await seat.drive("s")
        await seat.sees("not the ACP agent's exact context", "no cost reported")


def test_only_a_command_that_the_user_gave_is_run_and_none_is_exported(command, agent, tmp_path):
    rig = command.rig
    agent.plays([ASK])
    flags = ("--program", rig.program_file("a", model=agent.model), "--headless", "--no-checks", "--no-sandbox")
    assert "cannot start a command of its own" in command("run", "The task.", *flags, status=2).err
    command("run", "The task.", *flags, "--model", agent.model, "--fallback-model", agent.model, status=3)
    command("export", tmp_path / "run.l2mac")
    rig.root = tmp_path.resolve() / "other"
    assert "--fallback-model acp:COMMAND --model acp:COMMAND" in command("import", tmp_path / "run.l2mac").out
    rig.server.plays(complete())
    command("resume", "--headless", "--no-sandbox", "--message", "Yes.", status=4)
    assert (len(agent.heard("tools")), len(rig.server.requests)) == (1, 1)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("acp:", "Give the agent's command"),
        ("acp:no-such-agent", "was not found"),
        ("acp:agent 'open", "cannot be read"),
        ("acp:MODE=fast agent", "acp:env NAME=VALUE"),
        (f"acp:env X={KEY} sh", "export its key"),
        ("acp:sh --api-key=0123456789abcdef", "export its key"),
        ("acp:sh STORE/agent.sh", "cannot see the store"),
    ],
)
def test_a_command_that_cannot_work_is_refused_at_the_start(command, model, words):
    assert words in command.run("a", flags=["--model", model.replace("STORE", str(command.rig.root))], status=2).err


def test_files_in_a_command_are_found_from_where_it_was_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "agent.js").touch()
    given = with_absolute_paths({"model": "acp:node agent.js --fast", "fallback_model": ["acp:npx @some/agent"]})
    assert given == {"model": f"acp:node {tmp_path}/agent.js --fast", "fallback_model": ["acp:npx @some/agent"]}


def test_a_provider_of_the_users_may_be_named_acp():
    settings = Settings(providers={"acp": {"api": "chat", "base_url": "http://127.0.0.1:1"}})
    assert not settings.is_agent_command("acp:big")


@pytest.mark.parametrize(
    ("call", "is_ours"),
    [
        ({"title": "l2mac: write_file", "kind": "execute", "_meta": {"is_mcp_tool_call": True}}, True),
        ({"toolCallId": "mcp_l2mac_write_file__17", "title": "write_file(path: a)", "kind": "other"}, True),
        ({"toolCallId": "write_file__17", "title": "write_file(path: a)", "kind": "edit"}, False),
        ({"title": "l2mac/write_file", "kind": "edit", "name": "Write"}, False),
        ({"name": "mcp__other__write_file"}, False),
    ],
)
def test_our_calls_are_told_from_an_agents_own(call, is_ours):
    assert habits.is_our_call(call, ["write_file"]) == is_ours


def test_the_users_settings_for_codex_are_kept():
    mine = {"model": "small", "features": {"goals": True}}
    merged = json.loads(habits.variables({"CODEX_CONFIG": json.dumps(mine)})["CODEX_CONFIG"])
    assert (merged["model"], merged["features"]["goals"], merged["features"]["shell_tool"]) == ("small", True, False)


def test_doctor_tries_it(command, agent):
    model = agent.plays([("ping", {}), ("say", "It said pong.")])
    assert "made a tool call and took its result" in command("doctor", "--live", "--no-sandbox", "--model", model).out
    assert agent.heard("result") == [["pong"]]


@pytest.mark.thorough
def test_a_run_with_no_acp_agent_never_imports_its_sdk(rig):
    rig.server.plays([write("a"), complete()])
    code = "import sys, l2mac_tui; l2mac_tui.run('Task.', directory=sys.argv[1], program=['Do.'], checks=False)"
    ran = subprocess.run(
        [sys.executable, "-c", f"{code}; print(*sys.modules)", rig.root], capture_output=True, text=True
    )
    assert "anthropic" in ran.stdout.split(), ran.stderr
    assert not {"acp", "mcp"} & set(ran.stdout.split())


def test_the_last_line_of_a_halted_run_has_the_cost_that_the_agent_reports_as_it_is_ended(command, agent):
    ran = command.run("a", flags=["--model", agent.plays([("costs", 2), ASK]), "--json"], status=3)
    last = json.loads(ran.out.splitlines()[-1])
    assert (last["event"], last["usage"]["cost_usd"]) == ("stopped", 2)
