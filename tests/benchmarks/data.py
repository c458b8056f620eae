"""What guarding 10 GB of ignored data in 50,000 files adds to a command: python -m tests.benchmarks.data

The files are sparse, so real data takes longer to copy for the first command. Later ones are a median of eleven. Where
files are ignored one by one, git must read each name before and after every command.
"""

import os
import sys
from itertools import pairwise
from statistics import median

from tests.benchmarks.common import COMMAND, bench, timed
from tests.support.calls import complete, shell

COMMANDS = 12
FILES = 50_000
FILE_BYTES = 200_000
LAYOUTS = {  # the ignore rule, and each file's folder
    "no data": ("", None),
    "one ignored folder": ("data/", "data/{}"),
    "old output": ("build/", "build/{}"),
    "500 ignored folders": ("run-*/", "runs/run-{}"),
    "each file ignored by its ending": ("*.npy", "data/{}"),
}


def measure(rule, folder):
    """Returns the seconds that the first command's turn took, and the median of the others."""
    with bench() as rig:
        rig.project({".gitignore": rule, "notes.txt": ""})
        for number in range(FILES if folder else 0):
            rig.put({(path := f"{folder.format(number // 100)}/{number}.npy"): str(number)})
            os.truncate(rig.root / path, FILE_BYTES)
        os.sync()
        times = []

        def model(seen):
            times.append(seen.time)
            assert all(ok for _, ok, _ in seen.results)
            build = f"mkdir -p build && echo {len(times)} | tee build/app > notes.txt"
            return shell(build) if len(times) <= COMMANDS else complete()

        rig.server.model = model
        program = ("--program", rig.program_file("a"))
        timed(*COMMAND, "run", "Build it.", "-C", rig.root, *program, "--headless", "--no-checks")
        first, *others = (later - earlier for earlier, later in pairwise(times))
        return first, median(others)


if __name__ == "__main__":
    _, bare = measure(*LAYOUTS["no data"])
    print(f"With no data a command's turn takes {bare:.2f} s")
    for name in sys.argv[1:] or list(LAYOUTS)[1:]:
        first, later = measure(*LAYOUTS[name])
        print(
            f"{name}: adds {first - bare:.2f} s to the first command, and {later - bare:.2f} s to later ones",
            flush=True,
        )
