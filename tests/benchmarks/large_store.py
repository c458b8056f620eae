"""A turn among 50,000 files, beside one `git status` there: python -m tests.benchmarks.large_store

The checks and the sandbox are on, and the scripted model answers at once.
"""

import subprocess
from statistics import median

from tests.benchmarks.common import COMMAND, bench, timed
from tests.support.calls import complete, shell, write
from tests.support.server import Turn

FILES = 50_000
INSTRUCTIONS = 8
TURNS_EACH = 4


def main():
    times = []

    def model(seen):
        times.append(seen.time)
        calls = [write(f"added/{len(times)}.py", "value = 1\n")] * 2 + [shell("true"), complete()]
        return Turn([calls[len(seen.messages) // 2]])

    with bench() as rig:
        rig.project({f"lib{n // 50}/file{n}.py": f"value = {n}\n" for n in range(FILES)})
        rig.server.model = model
        program = rig.program_file(*range(INSTRUCTIONS))
        command = [*COMMAND, "run", "Build it.", "-C", rig.root, "--program", program, "--headless"]
        ended = subprocess.run(command, capture_output=True, text=True)
        assert len(times) == INSTRUCTIONS * TURNS_EACH, ended
        status = median(timed("git", "status", "--porcelain", cwd=rig.root).seconds for _ in range(9))
    warm = times[TURNS_EACH:]  # the first instruction fills the caches
    turn = (warm[-1] - warm[0]) / (len(warm) - 1)
    print(f"a turn {1000 * turn:.0f} ms; git status {1000 * status:.0f} ms; {turn / status:.2f} times")


if __name__ == "__main__":
    main()
