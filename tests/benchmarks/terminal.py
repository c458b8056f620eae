"""A terminal in tmux, which tells when a program has printed something."""

import os
import select
import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager

import psutil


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
        began = time.perf_counter()
        seen = b""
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
                screen.drain(1)
                program().terminate()
                client.stdout.read()  # it ends with the program
