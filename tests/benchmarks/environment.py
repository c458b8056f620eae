"""What environments and services add to a command: python -m tests.benchmarks.environment

It times the command `true`, as a median of 41, and a new Postgres from its start, through one query, to its removal.
"""

import asyncio
import statistics
import time

from l2mac_tui.config.recipe import parse_recipe
from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.environment.active_recipe import ActiveRecipe
from l2mac_tui.environment.consent import Consent
from l2mac_tui.environment.resources import NO_RESOURCES
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import StorePaths
from tests.benchmarks.common import bench
from tests.support.applications import POSTGRES, sql

REPEATS = 41


async def milliseconds(work, repeats=REPEATS):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        finished = await work()
        times.append((time.perf_counter() - began) * 1000)
        assert finished.ok, finished
    return round(statistics.median(times))


async def measure(root):
    def runner(recipe="", **settings):
        paths = StorePaths(root, root, (root / ".git",))
        return Runner(paths, Settings(**settings), Variables(), Consent(), recipe=ActiveRecipe(parse_recipe(recipe)))

    async def in_agents_environment(recipe="", background=""):
        agents = runner(recipe)
        opened = await agents.open_environment()
        await agents.shell_in(opened, background or "true", NO_RESOURCES, "named", background=bool(background))
        took = await milliseconds(lambda: agents.shell_in(opened, "true", NO_RESOURCES, "named", background=False))
        await agents.environments.close(opened)
        return took

    def with_postgres():
        return runner(POSTGRES).shell(sql("select 1"), with_services=True)

    print("the first Postgres, from start to answer to removal:", await milliseconds(with_postgres, 1), "ms")
    print("a later one:", await milliseconds(with_postgres, 11), "ms")
    print("`true` with no sandbox:", await milliseconds(lambda: runner(sandbox=False).shell("true")), "ms")
    print("in an agent's environment:", await in_agents_environment(), "ms")
    print("beside Postgres and a background command:", await in_agents_environment(POSTGRES, "sleep 600"), "ms")
    print("in a new environment, as a check:", await milliseconds(lambda: runner().shell("true")), "ms")


if __name__ == "__main__":
    with bench() as rig:
        rig.project({"a": ""})
        asyncio.run(measure(rig.root))
