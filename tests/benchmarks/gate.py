"""What the gate adds to the checks' own time, with environments in place: python -m tests.benchmarks.gate"""

import json
import sys
from itertools import pairwise
from statistics import median

from tests.benchmarks.common import COMMAND, bench, timed
from tests.support.calls import CHECK, complete, write

ROUNDS = 9
PROJECTS = {
    "backend/pyproject.toml": '[project]\nname = "api"\nversion = "1"\n',
    "backend/test_api.py": "".join(f"def test_{n}():\n    assert {n} >= 0\n" for n in range(200)),
    "frontend/package.json": json.dumps({"scripts": {"test": "node --test page.test.js"}}),
    "frontend/page.test.js": "require('node:test')('renders', () => {});\n",
}


def own_time(rig):
    pytest = (sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--disable-plugin-autoload")
    return timed(*pytest, cwd=rig.root / "backend")[0] + timed("npm", "test", cwd=rig.root / "frontend")[0]


def measure(files):
    with bench() as rig:
        halves = {f"backend/lib{n // 50}/m{n}.py": f"value = {n}\n" for n in range(files // 2)}
        halves |= {f"frontend/lib{n // 50}/m{n}.js": f"export const value = {n};\n" for n in range(files // 2)}
        rig.project(PROJECTS | halves)
        rig.git("config", "gc.auto", "0")
        changes = [[write(f"backend/new{n}.py", ""), write(f"frontend/new{n}.js", "")] for n in range(ROUNDS)]
        rig.server.plays(*(turn for change in changes for turn in (change, CHECK)), complete())
        timed(*COMMAND, "run", "Build it.", "-C", rig.root, "--program", rig.program_file("a"), "--headless")
        turns = [later.time - earlier.time for earlier, later in pairwise(rig.server.requests)]
        ours, own = median(turns[1::2]), median(own_time(rig) for _ in range(ROUNDS))
        print(f"{files:,} files: a turn that runs the checks {ours:.2f} s; the checks by themselves {own:.2f} s")


if __name__ == "__main__":
    for size in (100, 10_000):
        measure(size)
