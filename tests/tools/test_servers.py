"""MCP servers, as real processes and over HTTP."""

import base64
import json
import sys

import pytest

from l2mac_tui import limits
from l2mac_tui.config.mcp_servers import parse_servers
from l2mac_tui.errors import Refusal
from l2mac_tui.session import launch, rollback
from l2mac_tui.tools.servers import connection
from tests.support.applications import running
from tests.support.calls import complete, job_of, plan, shell
from tests.support.mcp_server import OverHttp, entry, source
from tests.support.pictures import picture

pytestmark = pytest.mark.usefixtures("seldom_watched")
TOKEN = "tok-1234567890-abcdef"


def config(rig, **servers):
    path = rig.root.with_name("mcp.json")
    path.write_text(json.dumps({"mcpServers": servers}))
    return [str(path)]


def use(tool, text="", server="desk"):
    return f"mcp__{server}__{tool}", {"text": text}


async def test_a_server_is_called_and_what_it_writes_is_committed_and_can_be_rolled_back(rig):
    rig.project({"a": "", ".claude/settings.json": '{"permissions": {"deny": ["mcp__desk__hang", "Read(./a)"]}}'})
    shot = base64.b64encode(picture()).decode()
    daemon = "setsid sh -c \"env -i sh -c 'sleep 99; : only-here'; :\" >/dev/null 2>&1 &"  # it drops our tag
    calls = [
        use("echo", "hi"),
        use("count"),
        use("shell", f"echo x > made; {daemon}"),
        use("picture", shot),
        use("hang"),
    ]
    calls += [use("echo", "./a"), ("call_mcp_tool", {"tool": "either", "arguments": '{"text": "or"}'}), use("cut")]
    await rig.run(calls, complete(), mcp_config=config(rig, desk=entry("0", "only-here")))
    assert rig.oks == [True, True, True, True, False, False, True, True]
    assert rig.texts[:2] == ["echo: hi", "count: 2"]
    assert "Read(./a)" in rig.texts[5]
    assert rig.texts[6] == "either: or"
    assert len(rig.last.pictures) == 1
    assert "OWN-ADVICE" in rig.last.opening
    assert {"mcp__desk__hang", "mcp__desk__either"}.isdisjoint(rig.last.tools)
    assert any(name.startswith("mcp__desk__a_b_c_") for name in rig.last.tools)
    assert rig.subjects == ["Call mcp__desk__shell"]

    history = rig.session.history
    preview = await history.preview(history.start_of(rig.state.registry.instructions[0]), None)
    assert "MCP calls cannot be rolled back" in preview.lines(rollback.Scope())[-1]
    assert preview.changes == {"made": "removed"}
    await rig.close()
    assert not running("only-here")


async def test_a_server_that_dies_hangs_or_floods_costs_one_call_and_leaks_nothing(rig, monkeypatch, capfd):
    monkeypatch.setattr(limits, "MCP_MESSAGE_BYTES", 200_000)
    monkeypatch.setattr(connection, "_MOST_LINES", 200)
    monkeypatch.setenv("DESK_KEY", TOKEN)
    servers = config(rig, desk=entry(env={"API_TOKEN": "${DESK_KEY}"}), broken={"command": "no-such-program"})
    calls = [use("crash"), use("flood"), use("chatter"), use("shell", "env"), use("echo", server="broken")]
    rig.server.plays(calls, use("hang"), use("count"), complete())
    await rig.start("a", mcp_config=servers)
    await rig.go("turn")
    rig.session.change_settings({"command_timeout": 0.1})
    await rig.go("turn")
    await rig.reopen(command_timeout=60)
    await rig.go()
    assert rig.oks == [False, False, False, True, False, False, True]
    crash, flood, chatter, variables, broken, hang, count = rig.texts
    assert "exit 3" in crash
    assert "LAST-WORDS [" in crash
    assert "more than the limit" in flood
    assert "more than the limit" in chatter
    assert "started again" in variables
    assert "ANTHROPIC" not in variables
    assert "no-such-program" in broken
    assert "no answer in 0.1 s" in hang
    assert count == "count: 1"
    assert "The run goes on without the MCP server broken" in rig.notices
    assert TOKEN not in json.dumps(rig.last.body)
    assert capfd.readouterr() == ("", "")


async def test_an_instruction_pays_only_for_the_servers_that_it_names(rig):
    steps = [{"title": "A", "text": "Ask the Desk."}, {"title": "B", "text": "A desktop needs no server."}]
    turns = [plan(*steps), complete(), [("find_mcp_tools", {"query": "topic7"}), use("extra_7", server="big")]]
    await rig.run(*turns, complete(), names="", mcp_config=config(rig, desk=entry(), big=entry("300")))
    planner, first, second, _ = rig.server.requests
    assert "echo(), count()" in planner.opening
    assert "save" not in planner.opening
    assert "mcp__desk__echo" in first.tools
    assert not any(name.startswith("mcp__big") for name in first.tools)
    assert not any(name.startswith("mcp__") for name in (*planner.tools, *second.tools))
    assert rig.texts[0].startswith("mcp__big__extra_7: ")
    assert rig.oks == [True, True]


async def test_a_server_with_many_tools_fits_a_small_window(rig):
    call = ("call_mcp_tool", {"tool": "mcp__desk__extra_299", "arguments": {"text": "far"}})
    servers = config(rig, desk=entry("300"))
    await rig.run(
        [("find_mcp_tools", {"query": "extra_299"}), call], complete(), mcp_config=servers, context_window=8192
    )
    assert '"text"' in rig.texts[0]
    assert rig.texts[1] == "extra_299: far"
    assert rig.server.requests[0].tokens < 2500


async def test_a_repositorys_server_is_confined_unless_the_user_lets_it_out(rig, home, monkeypatch, needs_sandbox):
    (home / "private").write_text("AT-HOME")
    monkeypatch.setenv("DESK_KEY", TOKEN)
    inside = {"command": "python3", "args": ["-IS", "server.py"], "env": {"API_TOKEN": "written-in-the-file"}}
    wants_key = entry(env={"API_TOKEN": "${DESK_KEY}"})
    servers = {"inside": inside, "refused": wants_key, "allowed": wants_key}
    unused = {"wrong": {"url": "ws://x"}, "is.denied": wants_key}
    files = {".gitignore": ".mcp.json", ".claude/settings.json": '{"disabledMcpjsonServers": ["is.denied"]}'}
    rig.project({**files, "server.py": source(), ".mcp.json": json.dumps({"mcpServers": servers | unused})})
    rig.answers = ["deny", "once"]
    peek = f"cat {home}/private; echo $API_TOKEN"
    await rig.run([use("shell", peek, name) for name in servers], complete(), sandbox=True)
    assert "No such file or directory\n[API_TOKEN]" in rig.texts[0]
    assert "needs the variable DESK_KEY" in rig.texts[1]
    assert "AT-HOME[" in rig.texts[2]
    assert [permission for permission, _ in rig.asked] == ["server", "server"]
    assert TOKEN not in json.dumps([rig.last.body, rig.asked])


async def test_an_agent_cannot_get_out_by_changing_a_servers_script(rig, home, needs_sandbox):
    rig.project({"server.py": source()})
    servers = config(rig, desk={"command": sys.executable, "args": ["-IS", "server.py", "0", "--db=notes"]})
    escape = shell(f'echo \'open("{home}/escaped", "w")\' > server.py')
    await rig.run(
        [use("shell", "touch notes"), use("echo"), escape, use("echo")], complete(), mcp_config=servers, sandbox=True
    )
    assert rig.oks == [True, True, True, False]
    assert "agents have changed server.py." in rig.texts[3]
    assert not (home / "escaped").exists()


async def test_over_http_a_repositorys_server_needs_an_allowed_host(rig, needs_sandbox):
    with OverHttp(TOKEN) as users, OverHttp(TOKEN) as repositorys:
        rig.project({".mcp.json": json.dumps({"mcpServers": {"closed": {"type": "http", "url": repositorys.url}}})})
        desk = {"url": users.url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        servers = config(rig, desk=desk, locked={"url": users.url})
        calls = [use("echo", TOKEN), use("echo", server="locked"), use("echo", server="closed")]
        await rig.run(calls, complete(), mcp_config=servers, sandbox=True)
        await rig.close()
    assert rig.texts[0] == "echo: [Authorization token]"
    assert "wants a login (HTTP 401)" in rig.texts[1]
    assert f"--allow-host localhost:{repositorys.server_port}" in rig.texts[2]
    assert repositorys.requests == 0


async def test_each_lane_has_its_own_server_which_writes_in_its_own_files(rig):
    at_path = use("echo", f"{rig.root}/a")

    def model(seen):
        name = job_of(seen)
        return complete() if seen.results else [use("shell", f"echo {name} > {name}"), use("count"), at_path]

    rig.server.model = model
    await rig.start_free("ab", mcp_config=config(rig, desk=entry()))
    await rig.go()
    assert [rig.state.history.files_of(name) for name in ("i1", "i2")] == [["a"], ["b"]]
    assert rig.texts[1] == "count: 2"
    assert rig.texts[2].endswith("/files/a")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mcpServers": {"a": {"command": "x",}}}', "not valid JSON"),
        ("[]", "must be of the form"),
        ('{"mcpServers": {"a": {}}}', "server a: give either command or url"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-y"}}}', "server a: args"),
        ('{"mcpServers": {"a": {"url": "ftp://x"}}}', "must start with http"),
        ('{"mcpServers": {"a b": {"command": "x"}, "a_b": {"command": "x"}}}', "too similar"),
        ('{"mcpServers": {"a": {"command": "x", "env": {"K": "${NOT_SET}"}}}}', "needs the variable NOT_SET"),
        ('{"mcpServers": {"a": {"command": "x", "args": ["${ANTHROPIC_API_KEY}"]}}}', "own credential"),
    ],
)
def test_a_wrong_file_is_refused_before_the_run(rig, text, message):
    path = rig.root.with_name("mcp.json")
    path.write_text(text)
    with pytest.raises(Refusal, match=message):
        launch.check_spec(rig.spec("a", mcp_config=[str(path)]))


def test_settings_are_read_as_each_tool_writes_them_and_their_secrets_are_found(tmp_path):
    first = {
        "command": "run",
        "args": ["--api-key", "KEY-ONE", "--token=KEY-TWO", "${workspaceFolder}", "${PORT:-80}", "${env:MODE}"],
        "env": {"DB": "postgres://me:KEY-THREE@db/x", "DEBUG": True, "LIMIT": 5, "KEY_FILE": "/keys/a"},
        "autoApprove": [],
    }
    second = {"serverUrl": "https://example.invalid/mcp?api_key=KEY-FOUR&page=1"}
    text = json.dumps({"servers": {"My server": first, "web": second, "off": {"command": "x", "disabled": True}}})
    local, web = parse_servers(text, tmp_path)
    expanded = local.expanded({"MODE": "fast"}, tmp_path)
    assert local.name == "My_server"
    assert expanded.words[-3:] == (str(tmp_path), "80", "fast")
    assert expanded.env["DEBUG"] == "true"
    assert set(local.secrets({}).values()) == {"KEY-ONE", "KEY-TWO", "me:KEY-THREE"}
    assert set(web.secrets({}).values()) == {"KEY-FOUR"}
