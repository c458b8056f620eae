"""kill -9 at random moments, among services and servers: python -m tests.benchmarks.kills_with_services [KILLS]

The runs have Postgres, Redis and servers, with and without the sandbox and lanes. After each kill, every process, port
and service's data must be gone, and the run must resume.
"""

import os
import random
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from l2mac_tui.session.stored import all_runs
from tests.benchmarks.common import bench
from tests.support import crashing
from tests.support.applications import POSTGRES, SERVER, environment_folders, fetch, free_port, serve, service, sql
from tests.support.calls import background, complete, job_of, shell, write

NAMES = "abcd"
CLEAN_UP_SECONDS = 10


def processes():
    alive = psutil.process_iter(["status", "cmdline"])
    return {each for each in alive if each.info["cmdline"] and each.info["status"] != psutil.STATUS_ZOMBIE}


def leftovers(before, ports):
    """Everything that has appeared on the machine since the start, so nothing else may be run beside this."""
    left = [each.info["cmdline"] for each in processes() - before]
    left = [words for words in left if "multiprocessing" not in " ".join(words)]  # the server that forks the runs
    left += environment_folders(Path.home())
    left += Path(tempfile.gettempdir()).glob("l2mac-environment-*")
    left += Path.home().glob(".cache/l2mac-tui/*/postgres/tmp*")
    for port in ports:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            left.append(port)
    return left


def one_run(dice, sandbox, lanes):
    """Returns how long the clean-up took after each kill."""
    with bench() as rig:
        ports = {name: free_port() for name in ("web", *NAMES)}
        recipe = f'{POSTGRES}[services.cache]\nkind = "redis"\n{service(ports["web"])}'
        rig.project({"l2mac.toml": recipe, "server.py": SERVER, "page": "UP"})

        def model(seen):
            name = job_of(seen)
            turns = [background(f"setsid {serve(ports[name])}"), shell(sql("create table t (n int)")), write(name)]
            turn = len(seen.messages) // 2
            return turns[turn] if turn < len(turns) else complete()

        rig.server.model = model
        check = f"{sql('create table t (n int)')} && {fetch(ports['web'])}"
        flags = ("--check", check, "--parallel", lanes, "--sandbox" if sandbox else "--no-sandbox")
        start = ("run", "The task.", "--program", rig.program_file(*NAMES, after=[]), *flags)
        before = processes()
        waits = []
        while True:
            process = crashing.spawn(*(("resume",) if all_runs(rig.root) else start), "-C", rig.root, "--headless")
            process.join(dice.uniform(0.2, 4))
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.join()
            killed_at = time.monotonic()
            while left := leftovers(before, ports.values()):
                assert time.monotonic() < killed_at + CLEAN_UP_SECONDS, left
                time.sleep(0.02)
            if process.exitcode == 0:
                break
            assert process.exitcode == crashing.KILLED, process.exitcode
            waits.append(time.monotonic() - killed_at)
        assert set(rig.files()) == {"l2mac.toml", "server.py", "page", *NAMES}
        return waits


if __name__ == "__main__":
    dice = random.Random(1)
    waits = []
    runs = 0
    while len(waits) < int(sys.argv[1] if sys.argv[1:] else 100):
        waits += one_run(dice, sandbox=runs % 3 != 2, lanes=1 + runs % 2)
        runs += 1
    print(f"{len(waits)} kills in {runs} runs: every run resumed, and all was gone within {max(waits):.1f} s")
