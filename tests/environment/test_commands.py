"""Commands that misbehave, and each claim of docs/safety.md."""

import os
import socket
import sys
import uuid

import psutil
import pytest

from l2mac_tui import limits
from l2mac_tui.environment import bubblewrap
from l2mac_tui.recording.signals import Output
from tests.support.applications import running
from tests.support.calls import complete, shell, write
from tests.support.packages import executable
from tests.support.rig import KEY, until


@pytest.fixture
def boxed(rig, needs_sandbox):
    async def run(*calls, **options):
        await rig.run(
            [shell(call) if isinstance(call, str) else call for call in calls], complete(), sandbox=True, **options
        )

    return run


def python(code):
    return f'{sys.executable} -c "{code}"'


async def test_what_a_command_changes_is_one_commit_and_its_output_streams(rig, either):
    await rig.run(
        shell("echo 1 > x; echo 2 > y; echo OUT; mkdir node_modules; touch node_modules/z"),
        shell("exit 3"),
        complete(),
        sandbox=either,
    )
    (commit,) = rig.commits("command")
    assert rig.git("show", "--name-only", "--format=", commit).split() == ["x", "y"]
    assert Output("OUT\n") in rig.signals
    assert rig.texts == ["OUT\n[exit 0]\nChanged: x, y", "[exit 3]"]
    assert rig.oks == [True, False]


async def test_no_command_can_hang_flood_or_outlive_its_call(rig, either, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 3_000_000)
    marker = f"600.{uuid.uuid4().int % 10**9}"
    daemon = python(f"import os, time; os.fork() and os._exit(0); os.setsid(); time.sleep({marker})")
    commands = [
        f"sleep {marker} & echo started",
        daemon,
        "read line; echo past",
        r"printf '\377\0\033]0;x\a'",
        "yes",
        f"trap '' TERM; sleep {marker}",
    ]
    await rig.run([*map(shell, commands), write("m.py", "")][::-1], complete(), sandbox=either, command_timeout=3)
    hangs, floods, binary, *_ = rig.texts[1:]
    assert rig.oks == [True, False, False, True, True, True, True]
    assert "timed out" in hangs
    assert "printed over" in floods
    assert len(floods) < 13_000
    assert binary.isprintable() is False
    assert not {"\0", "\033", "\a"} & set(binary)
    await until(lambda: not running(marker))


async def test_the_key_reaches_no_child_journal_or_request(rig, either, tmp_path, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "OTHER-SECRET")
    await rig.run(shell("env"), complete(), sandbox=either, task=f"My key is {KEY}")
    await rig.close()
    assert "PATH=" in rig.texts[0]
    assert "ANTHROPIC" not in rig.texts[0]
    assert "OTHER-SECRET" not in rig.texts[0]
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


async def test_only_the_store_can_be_written(boxed, rig, tmp_path, home):
    await boxed(
        f"touch {tmp_path}/escaped {home}/escaped /tmp/{(name := uuid.uuid4().hex)}",
        "touch /usr/x",
        "touch /etc/x",
        "touch inside",
    )
    assert rig.oks[1:] == [False, False, True]
    assert not list(tmp_path.rglob("escaped"))
    assert name not in os.listdir("/tmp")


async def test_git_is_readable_but_cannot_be_changed(boxed, rig):
    await boxed(
        "git log --oneline", "touch .git/x", "echo x >> .git/config", "mv .git moved", "git commit --allow-empty -m x"
    )
    assert rig.oks == [True, False, False, False, False]


async def test_home_other_folders_the_journal_and_ignored_secrets_are_hidden(boxed, rig, home, tmp_path):
    rig.project({".gitignore": "my-secrets/\nbuild.log\n", "my-secrets/a": "HIDDEN", "build.log": "VISIBLE"})
    rig.put({".env": "HIDDEN", "deep/id_rsa": "HIDDEN"})
    rig.put({"home/.ssh/key": "HIDDEN", "other/project": "HIDDEN"}, tmp_path)
    await boxed(
        f"cat {home}/.ssh/key {tmp_path}/other/project .env deep/id_rsa my-secrets/a build.log",
        "ls -A .git/l2mac",
        "rm .env; cat /etc/shadow",
    )
    assert "HIDDEN" not in rig.texts[0]
    assert "VISIBLE" in rig.texts[0]
    assert rig.texts[1] == "[exit 0]"
    assert "root:" not in rig.texts[2]
    assert rig.files()[".env"] == b"HIDDEN"


async def test_the_users_services_and_sockets_are_out_of_reach_even_with_the_network(boxed, rig, tmp_path):
    connect = python(f"import socket; socket.create_connection(('127.0.0.1', {rig.server.server_port}))")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"/tmp/{uuid.uuid4().hex}")
        listener.listen()
        rig.answers = ["deny", "once"]
        local = python(f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')")
        await boxed(
            write("m.py", ""),
            connect,
            local,
            shell(connect, network=True),
            shell(connect, network=True),
            connect,
            allow_network=True,
        )
    os.unlink(path)
    assert rig.oks == [True, False, False, False, False, False]
    assert [kind for kind, _ in rig.asked] == ["network"] * 2
    assert "Refused" in rig.texts[1]
    assert "Refused" in rig.texts[4]
    assert "FileNotFound" in rig.texts[2]


async def test_other_processes_cannot_be_seen_and_there_are_no_capabilities(boxed, rig):
    await boxed("ls /proc | grep -c '^[0-9]'", "grep CapEff /proc/self/status")
    assert int(rig.texts[0].split()[0]) < 8
    assert "0000000000000000" in rig.texts[1]


async def test_toolchains_under_home_are_readable_but_their_credentials_are_not(boxed, rig, home, monkeypatch):
    rig.put(
        {
            ".tool/bin/tool": '#!/bin/sh\ncat "${0%/*}/../lib/data"\n',
            ".tool/lib/data": "LIB",
            ".tool/credentials": "HIDDEN",
        },
        home,
    )
    (home / ".tool/bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/.tool/bin:{os.environ['PATH']}")
    await boxed("tool", f"cat {home}/.tool/credentials", f"touch {home}/.tool/bin/git")
    assert rig.oks == [True, False, False]
    assert "LIB" in rig.texts[0]


async def test_a_go_root_under_home_has_its_sources_and_headers(boxed, rig, home, monkeypatch):
    parts = ("bin/go", "go.env", "src/fmt/print.go", "pkg/include/textflag.h", "pkg/tool/compile")
    rig.put(dict.fromkeys(parts, ""), home / "sdk/go")
    monkeypatch.setenv("PATH", f"{home}/sdk/go/bin:{os.environ['PATH']}")
    await boxed(f"cd {home}/sdk/go && cat {' '.join(parts)}")
    assert rig.oks == [True]


async def test_a_toolchain_inside_the_store_and_the_python_environment_are_read_only(boxed, rig, monkeypatch):
    rig.put({".venv/bin/tool": ""})
    monkeypatch.setenv("PATH", f"{rig.root}/.venv/bin:{os.environ['PATH']}")
    await boxed(write("m.py", ""), "touch .venv/bin/git", 'test -d "$VIRTUAL_ENV" && ! touch "$VIRTUAL_ENV/x"')
    assert rig.oks == [True, False, True]


async def test_in_a_subfolder_the_rest_is_read_only_and_no_repository_can_be_planted(boxed, rig):
    rig.project({"README": "x", "app/f": "x"})
    rig.root /= "app"
    await boxed("cat ../README", "touch ../new", "git init -q .")
    assert rig.oks == [True, False, False]
    assert not (rig.root / ".git").exists()


async def test_what_the_sandbox_does_not_stop(boxed, rig):
    rig.project({".gitignore": "data.db\n", "data.db": "NOT-IN-HISTORY"})
    await boxed("cat data.db /etc/passwd; ulimit -v")
    assert rig.oks == [True]
    assert all(text in rig.texts[0] for text in ("NOT-IN-HISTORY", "root", "unlimited"))


async def test_settings_are_never_read_from_the_store(rig, monkeypatch):
    rig.project({"config.toml": "max_turns = 1\n", "ruff.toml": "exclude = ['*']\nforce-exclude = true\n"})
    monkeypatch.chdir(rig.root)
    await rig.run(write("m.py", "nothing\n"), write("m.py", ""), complete(), checks=True)
    assert "F821" in rig.texts[0]


async def test_with_no_sandbox_each_command_needs_consent(rig, no_sandbox_here):
    rig.answers = ["deny", "once", "always"]
    await rig.run([shell(f"touch f{n}") for n in range(4)], complete(), sandbox=True)
    assert sorted(rig.files()) == ["f1", "f2", "f3"]
    assert len(rig.asked) == 3


async def test_with_no_sandbox_checks_that_are_denied_halt(rig, no_sandbox_here):
    await rig.run(complete(), sandbox=True, check=["touch ran"], halt="permission")
    assert not rig.files()


async def test_a_homebrew_toolchain_and_a_profile_of_links_are_readable(boxed, rig, home, monkeypatch):
    executable(home / ".brew/Cellar/tool/1/bin/tool", f"cat {home}/.brew/opt/tool/data")
    executable(home / "store/profile/bin/other", "echo OTHER")
    rig.put({"Cellar/tool/1/data": "DATA", "opt/.keep": "", "bin/.keep": ""}, home / ".brew")
    (home / ".brew/opt/tool").symlink_to("../Cellar/tool/1")
    (home / ".brew/bin/tool").symlink_to("../Cellar/tool/1/bin/tool")
    (home / ".nix-profile").symlink_to("store/profile")
    monkeypatch.setenv("PATH", f"{home}/.brew/bin:{home}/.nix-profile/bin:{os.environ['PATH']}")
    await boxed("tool && other")
    assert rig.texts == ["DATAOTHER\n[exit 0]"]


def test_apparmor_is_recognised_and_its_fix_is_given(tmp_path, monkeypatch):
    executable(tmp_path / "bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    monkeypatch.setattr(bubblewrap, "_program", lambda name="bwrap": str(tmp_path / name))
    monkeypatch.setattr(bubblewrap, "_APPARMOR_SWITCH", tmp_path / "switch")
    assert "uid map" in bubblewrap.why_unavailable.__wrapped__()
    (tmp_path / "switch").write_text("1\n")
    assert "bwrap-userns-restrict" in bubblewrap.why_unavailable.__wrapped__()


async def test_a_process_whose_environment_cannot_be_read_is_passed_over(rig, monkeypatch):
    def as_on_macos(_):
        raise SystemError("proc_environ returned a result with an exception set")

    monkeypatch.setattr(psutil.Process, "environ", as_on_macos)
    await rig.run(shell("true"), complete())
    assert rig.oks == [True]
