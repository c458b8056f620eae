"""A run beside the least that does the same work: python -m tests.benchmarks.floor

The floor streams the same replies with the SDK, and makes a git commit for each write. The job is 100 instructions of
five 1.2 kB writes. The figure is the median of nine runs.
"""

import sys
from itertools import pairwise
from statistics import median

from tests.benchmarks.common import bench, five_writes, run_program, timed

INSTRUCTIONS = 100
# It streams each reply with the SDK and commits each write. It has no journal, prompt, check or error handling.
FLOOR = """
import asyncio, json, pathlib, sys
import anthropic, git

url, root, count = sys.argv[1], pathlib.Path(sys.argv[2]), int(sys.argv[3])
client, repo = anthropic.AsyncAnthropic(base_url=url), git.Repo.init(root)
repo.git.update_environment(GIT_AUTHOR_NAME="a", GIT_COMMITTER_NAME="a", EMAIL="a@example.invalid")

async def next_call(history):
    events = await client.messages.create(model="claude-sonnet-5-6", max_tokens=4096, messages=history, stream=True)
    text = ""
    async for event in events:
        if event.type == "content_block_start":
            block = event.content_block
        elif event.type == "content_block_delta":
            text += getattr(event.delta, "partial_json", "")
    return block, json.loads(text)

async def main():
    for number in range(count):
        history = [{"role": "user", "content": [{"type": "text", "text": f"Do <p{number}>."}]}]
        while (call := await next_call(history))[0].name == "write_file":
            block, given = call
            (root / given["path"]).parent.mkdir(exist_ok=True)
            (root / given["path"]).write_text(given["content"])
            repo.git.add(given["path"])
            repo.git.commit(message=given["path"])
            asked = {"type": "tool_use", "id": block.id, "name": block.name, "input": given}
            answer = {"type": "tool_result", "tool_use_id": block.id, "content": "Saved."}
            history += [{"role": "assistant", "content": [asked]}, {"role": "user", "content": [answer]}]

asyncio.run(main())
"""


def measure(run):
    """CPU seconds, the median turn in milliseconds, and how much slower the last fifth of turns is than the first."""
    with bench() as rig:
        times = five_writes(rig.server)
        cost = run(rig)
        assert len(times) == 6 * INSTRUCTIONS, rig.server.faults
        assert not rig.server.faults, rig.server.faults
    turns = [later - earlier for earlier, later in pairwise(times)]
    fifth = len(turns) // 5
    return cost.cpu_seconds, 1000 * median(turns), median(turns[-fifth:]) / median(turns[:fifth])


if __name__ == "__main__":
    for _ in range(3):
        floor = measure(lambda rig: timed(sys.executable, "-c", FLOOR, rig.server.url, rig.root, INSTRUCTIONS))
        ours = measure(lambda rig: run_program(rig, INSTRUCTIONS))
        for name, (cpu, turn, slowing) in (("floor", floor), ("l2mac-tui", ours)):
            print(f"{name}: CPU {cpu:.1f} s ({cpu / floor[0]:.2f} times), a turn {turn:.0f} ms, slowing {slowing:.2f}")
