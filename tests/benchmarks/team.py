"""What a team's set-up adds to a turn: python -m tests.benchmarks.team

The figure is the median turn among 10,000 files, with 30 rules, 30 skills, two deny rules and ruff as the formatter.
"""

import asyncio
import json
import statistics
from itertools import pairwise

from tests.benchmarks.common import bench
from tests.support.calls import complete, read, shell, write
from tests.support.mcp_server import entry

FILES = {f"src/part{n // 100}/m{n}.py": f"A = {n}\n" for n in range(10_000)}
SET_UP = {
    ".claude/settings.json": json.dumps({"permissions": {"deny": ["Read(**/*.pem)", "Edit(src/part9/**)"]}}),
    "ruff.toml": "[format]\n",
    **{f".cursor/rules/{n}.mdc": f"---\nglobs: src/part{n}/**\n---\nRule {n}.\n" for n in range(30)},
    **{f".claude/skills/{n}/SKILL.md": f"---\ndescription: Skill {n}\n---\nDo it.\n" for n in range(30)},
}


def turns_of(rig):
    return [later.time - earlier.time for earlier, later in pairwise(rig.server.requests)]


async def measure_files(rig, files):
    rig.project(files)
    reads = [read(f"src/part{n}/m{n}00.py") for n in range(1, 6)]
    commands = [shell(f"echo {n}") for n in range(5)]
    endings = [[write(f"new{n}.py", "B  =  1\n"), complete()] for n in range(7)]
    await rig.run(*reads, *commands, *endings, names="abcdefg", sandbox=True, check=["true"])
    await rig.close()
    turns = turns_of(rig)
    read_time, command_time, ending_time = (statistics.median(part) for part in (turns[:5], turns[5:10], turns[11:]))
    print(f"  a read {read_time:.3f} s, a command {command_time:.3f} s, a write and a completion {ending_time:.2f} s")


async def measure_server(rig):
    config = rig.root.with_name("mcp.json")
    config.write_text(json.dumps({"mcpServers": {"desk": entry()}}))
    calls = [("mcp__desk__echo", {"text": str(n)}) for n in range(6)]
    await rig.run(*calls, complete(), mcp_config=[str(config)], sandbox=True)
    assert all(rig.oks)
    await rig.close()
    print(f"an MCP call: {statistics.median(turns_of(rig)[1:]):.3f} s")


if __name__ == "__main__":
    for label, files in (("with no set-up:", FILES), ("with one:", FILES | SET_UP)):
        print(label)
        with bench() as rig:
            asyncio.run(measure_files(rig, files))
    with bench() as rig:
        asyncio.run(measure_server(rig))
