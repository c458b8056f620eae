"""Following, waiting and exporting: python -m tests.benchmarks.unattended

A screen in tmux follows a detached run. The delay is from a reply's last byte until its commit shows, as a median of
40.
"""

import subprocess
import threading
import time
from statistics import median

import psutil

from l2mac_tui.session.stored import locate_run
from tests.benchmarks.common import COMMAND, PLAIN, bench, five_writes, run_program, timed
from tests.benchmarks.terminal import terminal
from tests.support.calls import ASK, write
from tests.support.rig import wait_for
from tests.support.server import Turn

EVENTS = 40
IDLE_SECONDS = 30


def detach(rig):
    program = rig.program_file("a")
    words = [*COMMAND, "run", "-C", rig.root, "--program", program, "--detach", *PLAIN]
    subprocess.run(words, stdout=subprocess.DEVNULL, check=True)
    return psutil.Process(locate_run(rig.root).owners_pid)


def follow(rig, screen):
    screen.start([*COMMAND, "-C", rig.root], "History")
    screen.drain(3)


def delay_of_a_follower():
    """From the server's last byte, so the owner's write and commit are included."""
    with bench() as rig, terminal() as (screen, _):
        holds = [threading.Event() for _ in range(EVENTS + 1)]
        rig.server.plays(*(Turn([write(f"f{n}")], hold=hold) for n, hold in enumerate(holds)))
        owner = detach(rig)
        follow(rig, screen)
        delays = []
        for number in range(EVENTS):
            wait_for(lambda: len(rig.server.requests) > number)  # noqa: B023
            screen.drain(0.3)
            holds[number].set()
            delays.append(screen.time("display -p ''", f"Write f{number}"))
        owner.kill()
    print(f"A follower shows a commit after {median(delays):.3f} s (median of {EVENTS}), at most {max(delays):.3f} s")


def idle_cost(name, turn):
    with bench() as rig, terminal() as (screen, program):
        rig.server.plays(turn)
        owner = detach(rig)
        wait_for(lambda: rig.server.requests)
        waiting = psutil.Popen([*COMMAND, "wait", "-C", rig.root], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        follow(rig, screen)
        processes = {"owner": owner, "screen": program()}
        if waiting.poll() is None:
            processes["wait"] = waiting
        before = {role: sum(process.cpu_times()[:2]) for role, process in processes.items()}
        began = time.monotonic()
        screen.drain(IDLE_SECONDS)
        seconds = time.monotonic() - began
        shares = {role: (sum(process.cpu_times()[:2]) - before[role]) / seconds for role, process in processes.items()}
        owner.kill()
        waiting.wait()
    print(f"{name}:", ", ".join(f"{role} {share:.2%}" for role, share in shares.items()), "of a core")


def export_seconds(instructions):
    with bench() as rig:
        five_writes(rig.server)
        run_program(rig, instructions)
        files = [rig.root.with_name(f"{number}.l2mac") for number in range(3)]
        exporting = median(timed(*COMMAND, "export", "-C", rig.root, file).seconds for file in files)
        importing = median(timed(*COMMAND, "import", "-C", file.with_suffix(""), file).seconds for file in files)
        size = files[0].stat().st_size / 1e6
    print(f"{instructions} instructions: export {exporting:.2f} s, import {importing:.2f} s, {size:.1f} MB")
    return exporting


if __name__ == "__main__":
    delay_of_a_follower()
    idle_cost("Waiting out a rate limit", Turn(status=429, headers={"retry-after": "3600"}))
    idle_cost("Waiting for a reply", Turn([write("f")], hold=threading.Event()))
    idle_cost("Waiting for an answer", ASK)
    print(f"Ten times the instructions take {export_seconds(1000) / export_seconds(100):.1f} times as long to export")
