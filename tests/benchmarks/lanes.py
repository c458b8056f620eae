"""What lanes gain, and what they cost in a large store: python -m tests.benchmarks.lanes

Nine instructions have 34 turns of a second each, and their longest chain has 12. The time is from the first request to
the exit, over three runs.
"""

import json
import subprocess
import time

from tests.benchmarks.common import COMMAND, PLAIN, bench
from tests.support.calls import in_turn, write

# For each instruction, its turns and the positions that it waits for. The longest chain has 12 of the 34 turns.
PLAN = [(3, []), (7, [1]), (4, [1]), (2, [1]), (4, []), (3, [3]), (5, [4]), (4, [5]), (2, [2, 6, 7, 8])]
LONGEST_CHAIN = 12


def seconds(files, lanes):
    """From the first request to the end, with a model that takes a second a turn."""
    with bench() as rig:
        rig.project({f"lib{n // 50}/file{n}.py": f"value = {n}\n" for n in range(files)})
        model = in_turn(
            **{f"n{n}": [write(f"n{n}/{k}") for k in range(turns - 1)] for n, (turns, _) in enumerate(PLAN)}
        )
        rig.server.model = lambda seen: time.sleep(1) or model(seen)
        steps = [{"text": f"Do <n{n}>.", "after": after} for n, (_, after) in enumerate(PLAN)]
        (program := rig.root.with_name("program.json")).write_text(json.dumps(steps))
        start = [*COMMAND, "run", "Task.", "-C", rig.root, "--program", program, "--parallel", lanes, "--headless"]
        subprocess.run([*map(str, start), *PLAIN], capture_output=True, check=True)
        return time.perf_counter() - rig.server.requests[0].time


if __name__ == "__main__":
    for files in (10, 10_000):
        serial = seconds(files, 1)
        parallel = seconds(files, 4)
        print(
            f"{files:,} files: {serial:.1f} s one at a time, {parallel:.1f} s with four lanes: "
            f"{serial / parallel:.1f} times as fast, {parallel / LONGEST_CHAIN:.2f} times the longest chain"
        )
