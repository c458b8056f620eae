"""Long runs, with a scripted model that answers at once: python -m tests.benchmarks.scale

Each instruction is five writes, one to a turn. Growth is the last 500 turns over the first 500, as a median of three
runs. Most of it is git's, which writes its whole index for each commit.
"""

import asyncio
import subprocess
import sys
import time
from itertools import pairwise
from statistics import median

from l2mac_tui.session.rollback import Scope
from tests.benchmarks.common import COMMAND, bench, five_writes, run_program, timed

OPEN = """
import asyncio, sys, pathlib
from l2mac_tui.environment.consent import Consent
from l2mac_tui.session.launch import reopen
async def main():
    await (await reopen(pathlib.Path(sys.argv[1]), Consent(), {})).close()
asyncio.run(main())
"""


def turn_ms(times):
    return 1000 * median(later - earlier for earlier, later in pairwise(times))


def best_of_three(*argv):
    return min(timed(*argv).seconds for _ in range(3))


async def rollback_alone(rig):
    await rig.reopen()
    began = time.perf_counter()
    await rig.session.history.roll_back(rig.session.history.start_of(rig.state.registry.instructions[0]), Scope())
    seconds = time.perf_counter() - began
    await rig.close()
    return seconds


def long_run(instructions):
    with bench() as rig:
        times = five_writes(rig.server)
        peak = run_program(rig, instructions).peak_megabytes
        journal = sum(path.stat().st_size for path in rig.root.glob(".git/l2mac/*/run-*")) / 1e6
        status = best_of_three(*COMMAND, "status", "-C", rig.root)
        opening = best_of_three(sys.executable, "-c", OPEN, rig.root)
        back = timed(*COMMAND, "rollback", "-C", rig.root, "--before", 1, "--yes").seconds
        forward = timed(*COMMAND, "rollback", "-C", rig.root, "--undo", "--yes").seconds
        alone = asyncio.run(rollback_alone(rig))
        print(
            f"{instructions} instructions: turn {turn_ms(times):.1f} ms (first 500: {turn_ms(times[:500]):.1f}, "
            f"last 500: {turn_ms(times[-500:]):.1f}), "
            f"peak {peak:.0f} MB, journal {journal:.2f} MB, status {status:.2f} s, open {opening:.2f} s, "
            f"rollback of all {alone:.2f} s (the whole command {back:.2f} s, and with --undo {forward:.2f} s)"
        )


if __name__ == "__main__":
    print(subprocess.check_output(["git", "version"], text=True).strip(), "and Python", sys.version.split()[0])
    for size in map(int, sys.argv[1:] or (1, 100, 1000)):
        long_run(size)
