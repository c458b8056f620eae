"""kill -9 at random moments, with the user editing in between: python -m tests.benchmarks.kills [KILLS] [LANES]

Each run must end with the same files and agent commits as an undisturbed one. The figure is 108 kills with no lanes and
67 with four.
"""

import os
import random
import signal
import sys
from contextlib import suppress

from l2mac_tui.session.stored import all_runs, read_state
from tests.benchmarks.common import PLAIN, bench
from tests.support import crashing
from tests.support.calls import complete, edit, write

NAMES = [f"n{number}" for number in range(12)]


def script(name):
    return [[write(f"{name}/a", "1\n"), write(f"{name}/b", "2\n")], edit(f"{name}/a", "", "more\n"), complete()]


def one_run(dice, lanes):
    """Returns how many kills it took, and how many requests were made again."""
    with bench() as rig:
        rig.server.model = lambda seen: script(seen.opening.partition("<")[2].partition(">")[0])[
            len(seen.messages) // 2
        ]
        program = rig.program_file(*NAMES, **({"after": []} if lanes > 1 else {}))
        start = ("run", "The task.", "--program", program, "--allow-dirty", *PLAIN)
        kills = 0
        mine = {}
        while True:
            flags = ("-C", rig.root, "--headless", "--parallel", dice.choice([1, 2, lanes, lanes]) if lanes > 1 else 1)
            process = crashing.spawn(*(("resume",) if all_runs(rig.root) else start), *flags)
            process.join(dice.uniform(0, 0.6 if lanes == 1 else 1))
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.join()
            if process.exitcode == 0:
                break
            assert process.exitcode == crashing.KILLED, process.exitcode
            kills += 1
            if all_runs(rig.root) and not read_state(rig.root).done and dice.random() < 0.3:
                mine[f"mine{kills}"] = b"by the user\n"
                rig.put(mine)
        written = {f"{name}/{file}": data for name in NAMES for file, data in (("a", b"1\nmore\n"), ("b", b"2\n"))}
        assert rig.files() == written | mine
        assert len(rig.commits("agent")) == 3 * len(NAMES)
        assert rig.git("status", "--porcelain") == ""
        assert not rig.server.faults
        rig.git("fsck", "--strict", "--no-dangling")
        assert not rig.git("rev-list", "--merges", "HEAD")
        assert not rig.git("for-each-ref", "refs/l2mac")
        recorded = [record.commit.hash for record in read_state(rig.root).history.commits]
        assert recorded == rig.git("rev-list", "--reverse", "HEAD").split()[1:]
        again = len(rig.server.requests) - 3 * len(NAMES)
        assert again <= kills * lanes
        return kills, again


if __name__ == "__main__":
    dice = random.Random(1)
    runs = []
    while sum(kills for kills, _ in runs) < int(sys.argv[1] if sys.argv[1:] else 200):
        runs.append(one_run(dice, int(sys.argv[2]) if sys.argv[2:] else 1))
    kills, again = map(sum, zip(*runs, strict=True))
    print(f"{kills} kills in {len(runs)} runs: nothing lost or doubled; {again} requests were in flight and made again")
