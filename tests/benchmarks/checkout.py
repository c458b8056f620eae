"""A checkout of a 10,000-file store beside `git worktree add`: python -m tests.benchmarks.checkout

Each figure is a median of seven, and the range is over four runs.
"""

import asyncio
import time
from statistics import median

from tests.benchmarks.common import bench


async def seconds(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def measure(rig):
    rig.project({f"lib{n // 50}/file{n}.py": f"value = {n}\n" * 100 for n in range(10_000)})
    rig.git("config", "gc.auto", "0")
    rig.git("repack", "-adq")
    rig.commit({f"lib0/file{n}.py": "changed\n" for n in range(10)})
    commits = [rig.git("rev-parse", name) for name in ("HEAD", "HEAD~")]
    times = []
    for turn in range(7):
        await rig.start("a", new=True)
        checkouts = rig.session._units.checkouts
        runner = await rig.session._units.gate.runner()
        folder = rig.root.with_name(f"tree{turn}")
        by_git = await seconds(asyncio.to_thread(rig.git, "worktree", "add", "-q", "--detach", folder))
        times.append([by_git, *[await seconds(checkouts.enter(runner, commit)) for commit in commits]])
        rig.git("worktree", "remove", folder)
    await rig.close()
    by_git, made, moved = map(median, zip(*times, strict=True))
    print(f"git worktree add {by_git:.2f} s; a new checkout {made:.2f} s; moving it by ten files {moved:.2f} s")


if __name__ == "__main__":
    with bench() as scratch_rig:
        asyncio.run(measure(scratch_rig))
