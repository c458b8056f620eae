"""A run that keeps changing hands: python -m tests.benchmarks.handovers FIRST_SEED LAST_SEED 2>/dev/null

Each seed is ten steps among real processes and screens, and the figure is for seeds 1 to 200. A seed fixes the steps,
not their timing.
"""

import sys
import traceback
from collections import Counter

from tests.benchmarks.common import bench
from tests.support.handovers import Sequence

if __name__ == "__main__":
    first, last = map(int, sys.argv[1:])
    tally = Counter()
    for seed in range(first, last + 1):
        with bench() as rig:
            try:
                tally += Sequence(rig, seed).play()
                tally["sequences that held"] += 1
            except AssertionError:
                tally["sequences that FAILED"] += 1
                print(f"Seed {seed}:", traceback.format_exc(), flush=True)
    print(*(f"{number:6} {name}" for name, number in sorted(tally.items())), sep="\n")
