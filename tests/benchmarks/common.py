"""A scratch home, a loopback server and the installed command."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.calls import complete, write
from tests.support.rig import KEY, Rig
from tests.support.server import Server, Turn

COMMAND = [sys.executable, "-m", "l2mac_tui"]
PLAIN = ["--no-checks", "--no-sandbox", "--max-cost", "100000"]


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float
    cpu_seconds: float


@contextmanager
def bench():
    with tempfile.TemporaryDirectory() as scratch:
        server = Server()
        for name in [name for name in os.environ if name.startswith(("XDG_", "ANTHROPIC_", "L2MAC_"))]:
            del os.environ[name]
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would compile the product again
        os.environ.update(HOME=scratch, ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=server.url)
        yield Rig(Path(scratch, "store").resolve(), server)
        server.stop()


def timed(*argv, cwd=None):
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, argv)), stdout=subprocess.DEVNULL, cwd=cwd)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 4), (argv, status)  # a scripted run may end with concerns
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def five_writes(server):
    """Each instruction is five writes of 1.2 kB, one a turn. Returns the list that gets each request's time."""
    times = []

    def model(seen):
        times.append(seen.time)
        server.requests.clear()
        name = seen.opening.partition("<")[2].partition(">")[0]
        turn = len(seen.messages) // 2
        body = "".join(f"value_{turn}_{n} = compute({name!r}, {n})\n" for n in range(40))
        return Turn([write(f"{name}/m{turn}.py", body) if turn < 5 else complete(f"Wrote package {name}.")])

    server.model = model
    return times


def run_program(rig, instructions, *flags):
    program = rig.root.with_name("program.json")
    program.write_text(json.dumps([{"title": f"Package {n}", "text": f"Do <p{n}>."} for n in range(instructions)]))
    return timed(*COMMAND, "run", "Build it.", "-C", rig.root, "--program", program, "--headless", *PLAIN, *flags)
