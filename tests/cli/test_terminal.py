"""The installed command in a real terminal."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress

import psutil
import pytest

from l2mac_tui.session.stored import locate_run, read_state
from l2mac_tui.store.worktree.lock import holder_of
from l2mac_tui.ui.drafts import Drafts
from tests.support.calls import complete, write
from tests.support.rig import KEY, until, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
UNSIZED = "env -u COLUMNS -u LINES"  # readline exports them, and they outrank the terminal's real size
NEW_TERMINAL = ("new-session", "-d", "-x", "160", "-y", "45")


def product(*words):
    return shlex.join([sys.executable, "-m", "l2mac_tui", *map(str, words)])


def screens_on(folder):
    commands = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
    return [words for words in commands if "l2mac_tui" in words and any(str(folder) in word for word in words)]


@pytest.fixture
def tmux(tmp_path):
    """Each test ends with the terminal closed, and no screen may outlive that."""
    with tempfile.TemporaryDirectory() as folder:  # a socket's path has to be short

        def call(*arguments):
            command = ["tmux", "-u", "-S", f"{folder}/socket", *arguments]
            return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TERM": "xterm"}).stdout

        yield call
        call("kill-server")
    wait_for(lambda: not screens_on(tmp_path), 30)


@pytest.fixture
def shows(tmux):
    async def wait_until_shown(text):
        with suppress(AssertionError):
            await until(lambda: text in tmux("capture-pane", "-pJ"), 30)
        assert text in (screen := tmux("capture-pane", "-pJ")), screen

    return wait_until_shown


async def test_the_demo_an_outside_editor_and_quitting(tmux, shows, tmp_path):
    editor = shlex.quote("""sh -c 'echo BY-THE-EDITOR >> "$0"'""")
    demo = product("demo", "-C", tmp_path / "demo")
    tmux(*NEW_TERMINAL, f"{UNSIZED} VISUAL={editor} {demo}; echo STATUS=$?; sleep 60")
    await shows("Review the program")
    tmux("send-keys", "E")
    await shows("+ BY-THE-EDITOR")
    tmux("send-keys", "s")
    await shows("Paused. Everything")
    tmux("send-keys", "q")
    await shows("STATUS=0")
    await shows("l2mac-tui resume -C")


async def test_the_editor_a_shell_and_suspending_all_come_back(rig, tmux, shows, tmp_path):
    (variables := tmp_path / "variables").write_text("COLOUR=teal\n")
    await rig.run(write("src/a file.txt", "one\ntwo\nthree\n"), complete(), env_file=[str(variables)])
    await rig.close()
    (editor := tmp_path / "editor").write_text('#!/bin/sh\necho "opened at $1" >> "$2"\n')
    editor.chmod(0o755)
    tmux(*NEW_TERMINAL, "bash --norc")
    command = product("-C", rig.root)
    tmux("send-keys", f"{UNSIZED} SHELL=/bin/sh VISUAL={editor} {command}", "Enter")
    await shows("DONE")
    tmux("send-keys", "C-f", "afile", "Enter", "j", "j", "e")  # all typed ahead
    await shows("4 opened at +3")

    tmux("send-keys", "!", "a")  # what is typed ahead must not act on the hidden screen
    await shows("`exit` returns")
    tmux("send-keys", "C-u", 'echo "$COLOUR:$ANTHROPIC_API_KEY:$(ls)"', "Enter")
    await shows("teal::src")
    assert os.environ["ANTHROPIC_API_KEY"] == KEY
    tmux("send-keys", "exit", "Enter")
    await shows("DONE")

    tmux("send-keys", "C-z")
    await shows("Stopped")
    tmux("send-keys", "fg", "Enter")
    await shows("DONE")
    tmux("send-keys", "W")
    await shows("All changes of the run")


async def test_settings_with_no_command_go_to_the_form(rig, tmux, shows):
    flags = ("-C", str(rig.root), "--base-url", rig.server.url, "--max-cost", "7.5")
    tmux(*NEW_TERMINAL, f"{UNSIZED} {product(*flags)}")
    await shows(rig.server.url)
    await shows("--max-cost 7.5")


async def test_closing_the_terminal_ends_the_program_also_from_the_shell(rig, tmux, shows):
    await rig.run(write("f"), complete())
    await rig.close()
    command = product("-C", rig.root)
    tmux(*NEW_TERMINAL, f"{UNSIZED} SHELL=/bin/sh {command}; sleep 60")
    await shows("DONE")
    tmux("send-keys", "!")
    await shows("`exit` returns")
    tmux("kill-server")
    await until(lambda: not holder_of(rig.root / ".git/l2mac/lock"), 30)


async def test_escape_cancels_however_soon_enter_follows_and_a_closed_terminal_keeps_the_draft(rig, tmux, shows):
    await rig.start("a")
    await rig.close()
    command = product("resume", "-C", rig.root)
    tmux(*NEW_TERMINAL, f"exec {UNSIZED} {command}")
    await shows("History")
    tmux("send-keys", "m", "cancelled", "Escape", "Enter")
    await shows("No dialog is open")
    tmux("send-keys", "Escape")
    await shows("space run")
    tmux("send-keys", "m", "unfinished")
    await shows("  unfinished")
    tmux("kill-session")
    await until(lambda: len(Drafts(rig.root).fitting(["text"])) == 2)
    assert Drafts(rig.root).fitting(["text"]) == [{"text": "unfinished"}, {"text": "cancelled"}]
    await until(lambda: not locate_run(rig.root).owner())
    assert not read_state(rig.root).notes


async def test_closing_the_terminal_ends_a_suspended_screen(rig, tmux, shows):
    await rig.start("a")
    await rig.close()
    command = product("-C", rig.root)
    tmux(*NEW_TERMINAL, "bash --norc")
    tmux("send-keys", f"{UNSIZED} {command}", "Enter")
    await shows("History")
    tmux("send-keys", "C-z")
    await shows("Stopped")
    tmux("send-keys", "bg", "Enter", "wait", "Enter", "fg", "Enter")
    await shows("History")
    tmux("send-keys", "?")
    await shows("Everyday keys")
    tmux("send-keys", "Escape")
    await shows("space run")
    tmux("send-keys", "C-z")
    await until(lambda: "History" not in tmux("capture-pane", "-p"))
    assert screens_on(rig.root)
    tmux("kill-server")
    await until(lambda: not screens_on(rig.root), 30)


async def test_output_while_another_program_has_the_terminal_blocks_nothing(tmux, shows):
    script = """
from textual.app import App
from l2mac_tui.ui.terminal_input import TerminalDriver
class Ringing(App):
    def on_ready(self):
        with self.suspend():
            for _ in range(100):
                self.bell()
        self.exit()
Ringing(driver_class=TerminalDriver).run()
"""
    tmux(*NEW_TERMINAL, f"{shlex.join([sys.executable, '-c', script])}; echo STATUS=$?; sleep 60")
    await shows("STATUS=0")
