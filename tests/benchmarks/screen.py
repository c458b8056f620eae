"""The screen in a pseudo-terminal, timed from outside: python -m tests.benchmarks.screen"""

import fcntl
import os
import pty
import random
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from statistics import median, quantiles

import psutil

from tests.benchmarks.common import COMMAND, PLAIN, bench, timed
from tests.support.calls import complete, write
from tests.support.server import Turn

BARE_APP = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("Opening")
Bare().run()
"""


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process = descriptor, process

    def read(self, seconds):
        ready, _, _ = select.select([self.descriptor], [], [], seconds)
        return os.read(self.descriptor, 1 << 20) if ready else b""

    def wait_for(self, text):
        seen, deadline = b"", time.monotonic() + 120
        while text.encode() not in seen:
            assert time.monotonic() < deadline, text
            seen = seen[-200:] + self.read(1)

    def drain(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.read(left)

    def press(self, key, until):
        began = time.perf_counter()
        os.write(self.descriptor, key.encode())
        self.wait_for(until)
        return time.perf_counter() - began


@contextmanager
def terminal(*argv):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 45, 160, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = os.environ | {"TERM": "xterm-256color"}
    process = subprocess.Popen(list(map(str, argv)), env=env, start_new_session=True, **streams)
    try:
        yield Terminal(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def seconds_until(text, *argv):
    def once():
        began = time.perf_counter()
        with terminal(*argv) as screen:
            screen.wait_for(text)
            return time.perf_counter() - began

    return median(once() for _ in range(7))


def measure(name, files, turns):
    """The first instruction is `turns` writes in one context. Then a reply streams while the selection moves."""
    with bench() as rig:
        rig.project({f"lib{n // 50}/file{n}.py": f"value = {n}\n" for n in range(files)})
        rig.git("config", "gc.auto", "0")
        rig.server.stated_window = rig.server.window = 10**8
        batches = [
            [write(f"out{n // 100}/f{n}.txt", f"{n}\n") for n in range(at, at + 10)] for at in range(0, turns, 10)
        ]
        rig.server.plays(*batches, ("ask_user", {"question": "Go on?"}))
        flags = ("--context-window", 10**8, "--max-turns", 10**6, "--program", rig.program_file("first", "second"))
        start = [*COMMAND, "run", "The task.", "-C", rig.root, "--headless", *PLAIN, *flags]
        assert subprocess.run(list(map(str, start)), capture_output=True).returncode == 3
        rig.server.requests.clear()
        opened = (*COMMAND, "-C", rig.root)
        first, panes = seconds_until("Opening", *opened), seconds_until("Instructions", *opened)
        rig.server.plays(Turn([write("long.py", "total = total + 1  # and so on\n" * 20_000)], pace=0.01), complete())
        with terminal(*opened) as screen:
            screen.wait_for("Instructions")
            screen.drain(4)
            process = psutil.Process(screen.process.pid)
            process.cpu_percent()
            screen.drain(10)
            idle = process.cpu_percent()
            screen.press(" ", "and so on")
            dice, waits = random.Random(1), []
            for key, shown in (("j", "2 Title second"), ("k", "1 Title first")) * 100:
                screen.drain(dice.uniform(0.05, 0.15))
                waits.append(1000 * screen.press(key, shown))
        print(
            f"{name}: first frame {first:.2f} s, panes {panes:.2f} s, idle CPU {idle:.1f}%, "
            f"key while streaming {median(waits):.0f} ms (95th percentile {quantiles(waits, n=20)[-1]:.0f} ms)"
        )


if __name__ == "__main__":
    timed(*COMMAND, "--version")
    print(f"a bare Textual app: first frame {seconds_until('Opening', sys.executable, '-c', BARE_APP):.2f} s")
    measure("small run", 10, 10)
    if "--small" not in sys.argv:
        measure("5,000 messages, 5,000 commits, 10,000 files", 5000, 5000)
