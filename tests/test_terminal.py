"""The installed command in a real terminal."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress

import pytest

from tests.support.rig import until

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")


@pytest.fixture
def tmux():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path has to be short

        def call(*arguments):
            command = ["tmux", "-u", "-S", f"{folder}/socket", *arguments]
            return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TERM": "xterm"}).stdout

        yield call
        call("kill-server")


async def test_the_demo_an_outside_editor_and_quitting(tmux, tmp_path):
    async def shows(text):
        with suppress(AssertionError):
            await until(lambda: text in tmux("capture-pane", "-pJ"), 30)
        assert text in (screen := tmux("capture-pane", "-pJ")), screen

    editor = shlex.quote("""sh -c 'echo BY-THE-EDITOR >> "$0"'""")
    demo = shlex.join([sys.executable, "-m", "l2mac_tui", "demo", "-C", str(tmp_path / "demo")])
    unsized = "env -u COLUMNS -u LINES"  # readline exports them, and they outrank the terminal's real size
    tmux("new-session", "-d", "-x", "160", "-y", "45", f"{unsized} VISUAL={editor} {demo}; echo STATUS=$?; sleep 60")
    await shows("Review the program")
    tmux("send-keys", "E")
    await shows("+ BY-THE-EDITOR")
    tmux("send-keys", "s")
    await shows("Paused. Everything")
    tmux("send-keys", "q")
    await shows("STATUS=0")
    await shows("l2mac-tui resume -C")
