"""The screen in tmux, timed from outside: python -m tests.benchmarks.screen [--small]"""

import os
import random
import select
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from statistics import median, quantiles

import psutil

from tests.benchmarks.common import COMMAND, PLAIN, bench
from tests.support.calls import complete, write
from tests.support.server import Turn

WINDOW = 2_000_000  # room for 5,000 calls and their results in one context
BARE_APP = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("Opening")
Bare().run()
"""


class Terminal:
    """A client in tmux's control mode, which is told at once what a program prints."""

    def __init__(self, client):
        self._client = client

    def send(self, command):
        os.write(self._client.stdin.fileno(), f"{command}\n".encode())

    def read(self, seconds):
        ready, _, _ = select.select([self._client.stdout], [], [], seconds)
        return os.read(self._client.stdout.fileno(), 1 << 20) if ready else b""

    def drain(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.read(left)

    def times(self, command, *texts):
        """The seconds until each text is printed."""
        began, seen = time.perf_counter(), b""
        self.send(command)
        for text in texts:
            while text.encode() not in seen:
                assert time.perf_counter() < began + 30, text
                seen = (seen[-200:] + self.read(1)).replace(b"\n%output %0 ", b"")
            yield time.perf_counter() - began

    def time(self, command, until):
        return next(self.times(command, until))

    def start(self, argv, until):
        return self.time(f"respawn-pane -k {shlex.join(map(str, argv))}", until)


@contextmanager
def terminal():
    """Yields the terminal, and a function that finds the process in it."""
    with tempfile.TemporaryDirectory() as folder:
        tmux = ["tmux", "-u", "-f", os.devnull, "-S", f"{folder}/socket"]
        subprocess.run([*tmux, "new-session", "-d", "-x", "160", "-y", "45", "cat"], check=True)

        def program():
            return psutil.Process(int(subprocess.check_output([*tmux, "display", "-p", "#{pane_pid}"])))

        with subprocess.Popen([*tmux, "-C", "attach"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            screen = Terminal(client)
            screen.time("refresh-client -C 160x45", "%session-changed")
            try:
                yield screen, program
            finally:
                screen.drain(1.5)
                screen.time("send-keys C-q", "%exit")


def seconds_until(*cases):
    """The median for each (text, command). They take turns, so that a busy machine slows all alike."""

    def once(text, argv):
        with terminal() as (screen, _):
            return screen.start(argv, text)

    return map(median, zip(*([once(*case) for case in cases] for _ in range(7)), strict=True))


def measure(name, files, turns):
    """The first instruction is `turns` writes in one context. Then a reply streams while the selection moves."""
    with bench() as rig:
        rig.project({f"lib{n // 50}/file{n}.py": f"value = {n}\n" for n in range(files)})
        rig.git("config", "gc.auto", "0")
        rig.server.stated_window = rig.server.window = WINDOW
        batches = [
            [write(f"out{n // 100}/f{n}.txt", f"{n}\n") for n in range(at, at + 50)] for at in range(0, turns, 50)
        ]
        script = iter(batches)
        # Forgetting each request keeps the server's memory flat.
        rig.server.model = lambda _: rig.server.requests.clear() or next(script, ("ask_user", {"question": "Go on?"}))
        flags = ("--context-window", WINDOW, "--max-turns", 1000, "--program", rig.program_file("first", "second"))
        start = [*COMMAND, "run", "The task.", "-C", rig.root, "--headless", *PLAIN, *flags]
        assert subprocess.run(list(map(str, start)), capture_output=True).returncode == 3
        opened = (*COMMAND, "-C", rig.root)
        bare_app = (sys.executable, "-c", f"exec({BARE_APP!r})")
        bare, first, panes = seconds_until(("Opening", bare_app), ("Opening", opened), ("Instructions", opened))
        rig.server.plays(Turn([write("long.py", "total = total + 1  # and so on\n" * 20_000)], pace=0.01), complete())
        with terminal() as (screen, program):
            screen.start(opened, "Instructions")
            screen.drain(4)
            process = program()
            process.cpu_percent()
            screen.drain(10)
            idle = process.cpu_percent()
            screen.time("send-keys Space", "and so on")
            dice, waits = random.Random(1), []
            for key, shown in (("j", "2 Title second"), ("k", "1 Title first")) * 100:
                screen.drain(dice.uniform(0.05, 0.15))
                waits.append(list(screen.times(f"send-keys {key}", "Title second", shown)))
        cursor, others = (
            f"{1000 * median(times):.0f} ms (95th percentile {1000 * quantiles(times, n=20)[-1]:.0f})"
            for times in zip(*waits, strict=True)
        )
        print(
            f"{name}: first frame {first:.2f} s (a bare Textual app {bare:.2f} s), panes {panes:.2f} s, "
            f"idle CPU {idle:.1f}%; while streaming, the cursor moves in {cursor} and all panes follow in {others}"
        )


if __name__ == "__main__":
    measure("small run", 10, 50)
    if "--small" not in sys.argv:
        measure("5,000 messages, 5,000 commits, 10,000 files", 5000, 5000)
