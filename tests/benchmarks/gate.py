"""What the gate adds to the checks' own time, with environments in place: python -m tests.benchmarks.gate

There are a Python project of 200 tests and a Node project, in the sandbox. Each of 15 turns is compared with pytest and
npm test run directly. That pytest has a larger environment, so the true addition is a little higher.
"""

import json
import sys
import time
from statistics import median

from tests.benchmarks.common import COMMAND, bench, timed
from tests.support.calls import CHECK, complete, write

ROUNDS = 15
PROJECTS = {
    "backend/pyproject.toml": '[project]\nname = "api"\nversion = "1"\n',
    "backend/test_api.py": "".join(f"def test_{n}():\n    assert {n} >= 0\n" for n in range(200)),
    "frontend/package.json": json.dumps({"scripts": {"test": "node --test page.test.js"}}),
    "frontend/page.test.js": "require('node:test')('renders', () => {});\n",
}


def own_time(rig):
    pytest = (sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--disable-plugin-autoload")
    npm = ("npm", "--no-update-notifier", "test")
    return timed(*pytest, cwd=rig.root / "backend").seconds + timed(*npm, cwd=rig.root / "frontend").seconds


def measure(files):
    with bench() as rig:
        halves = {f"backend/lib{n // 50}/m{n}.py": f"value = {n}\n" for n in range(files // 2)}
        halves |= {f"frontend/lib{n // 50}/m{n}.js": f"export const value = {n};\n" for n in range(files // 2)}
        rig.project(PROJECTS | halves)
        rig.git("config", "gc.auto", "0")
        own = []
        asked = []
        answered = []

        def model(seen):
            """Times the checks by themselves just before each round, so that both meet the same load."""
            number, is_check = divmod(len(seen.messages) // 2, 2)
            if is_check:
                own.append(own_time(rig))
                asked.append(time.perf_counter())
                return CHECK
            if number:
                answered.append(time.perf_counter())
                assert "200 passed" in seen.results[-1][2]
                assert "not run" not in seen.results[-1][2]
            changes = [write(f"backend/new{number}.py", ""), write(f"frontend/new{number}.js", "")]
            return changes if number < ROUNDS else complete()

        rig.server.model = model
        timed(*COMMAND, "run", "Build it.", "-C", rig.root, "--program", rig.program_file("a"), "--headless")
        added = [end - start - bare for start, end, bare in zip(asked, answered, own, strict=True)]
        print(f"{files:,} files: the checks take {median(own):.2f} s, and their turn adds {median(added):.2f} s")


if __name__ == "__main__":
    for size in (100, 10_000):
        measure(size)
