"""Versions that the user saves while a command runs: python -m tests.benchmarks.saves [FILES_IN_THE_STORE...]

It saves 20 versions of a file, each for a second or for half of one, and counts those that can be got back.
"""

import random
import subprocess
import sys
import time

from l2mac_tui.store.records import blob_hash
from tests.benchmarks.common import COMMAND, PLAIN, bench
from tests.support.calls import complete, held_at, shell

VERSIONS = 20


def kept_of(files, seconds):
    """How many versions can be got back, of those that each stayed so long."""
    dice = random.Random(1)
    with bench() as rig:
        rig.project({f"d{n // 100}/f{n}": str(n) for n in range(files)})
        gate = rig.root.with_name("gate")
        rig.server.plays(shell(f"{held_at(gate)}; echo last > d0/f0"), complete())
        start = ("run", "The task.", "-C", rig.root, "--program", rig.program_file("a"), "--headless", *PLAIN)
        with subprocess.Popen([*COMMAND, *start], stdout=subprocess.DEVNULL):
            while not gate.exists():
                time.sleep(0.01)
            for number in range(VERSIONS):
                rig.put({"d0/f0": f"version {number}"})
                time.sleep(seconds)
                rig.put({"d0/f0": "between"})
                time.sleep(dice.uniform(0, 0.3))
            gate.unlink()
        reachable = rig.git("rev-list", "--objects", "--all")
        return sum(blob_hash(b"version %d" % number) in reachable for number in range(VERSIONS))


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (100, 10_000)):
        print(size, "files:", *(f"{kept_of(size, seconds)} of {VERSIONS} at {seconds} s;" for seconds in (1, 0.5)))
