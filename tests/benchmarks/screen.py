"""The screen in tmux, timed from outside: python -m tests.benchmarks.screen [start] [keys] [large] [lanes] [diff]

The terminal is 160x45. A start is the median of nine, each over a one-word Textual app that is timed just before it.
Keys are 200 presses of j and k, until all panes have followed, while a reply streams at 100 events a second.
"""

import itertools
import random
import shlex
import subprocess
import sys
from statistics import median, quantiles

from tests.benchmarks.common import COMMAND, PLAIN, bench, timed
from tests.benchmarks.terminal import terminal
from tests.support.calls import complete, write
from tests.support.server import Turn

WINDOW = 2_000_000  # room for 5,000 calls and their results in one context
PANES = ["Instructions", "History"]  # the first is among the empty frames, and the second comes with their contents
BARE_APP = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("Opening")
Bare().run()
"""


def start_up(ways):
    """Each way is the texts to wait for in turn, and a maker of commands. A bare app is timed before each start."""

    def once(texts, command):
        with terminal() as (screen, _):
            return list(screen.times(f"respawn-pane -k {shlex.join(map(str, command()))}", *texts))

    bare_app = (["Opening"], lambda: (sys.executable, "-c", f"exec({BARE_APP!r})"))
    for name, way in ways.items():
        pairs = [(once(*bare_app), once(*way)) for _ in range(9)]
        print(f"{name}, beside {median(bare for (bare,), _ in pairs):.2f} s:")
        for index, text in enumerate(way[0]):
            seconds = median(ours[index] for _, ours in pairs)
            print(f"  “{text}” in {seconds:.2f} s, {median(ours[index] / bare for (bare,), ours in pairs):.1f} times")


def ways_in():
    with bench() as rig:
        rig.server.plays(write("f.txt"), ("ask_user", {"question": "Go on?"}))
        program = ("--program", rig.program_file("first", "second"))
        numbers = itertools.count()
        start = [*COMMAND, "run", "The task.", "-C", rig.root, "--headless", *PLAIN, *program]
        assert subprocess.run(list(map(str, start)), capture_output=True).returncode == 3

        def fresh(*words):
            return lambda: (*COMMAND, *words, "-C", rig.root.with_name(f"new{next(numbers)}"))

        start_up(
            {
                "run": (PANES, fresh("run", "Task.")),
                "run --program": (PANES, fresh("run", "Task.", *program)),
                "demo": (PANES, fresh("demo")),
                "resume": (PANES, lambda: (*COMMAND, "resume", "-C", rig.root)),
                "no command, on a run": (PANES, lambda: (*COMMAND, "-C", rig.root)),
                "no command, to the form": (["Example"], fresh()),
            }
        )


def big_diff(files):
    """Half of its 20,000 lines are removed, and half added."""
    with bench() as rig:

        def version(word):
            lines = "".join(f"value_{n} = compute({n}, '{word}')\n" for n in range(10_000 // files))
            return {f"m{n}.py": lines for n in range(files)}

        rig.project(version("before"))
        rig.server.plays(complete())
        start = [*COMMAND, "run", "Task.", "-C", rig.root, "--headless", *PLAIN, "--program", rig.program_file("a")]
        timed(*start)
        rig.commit(version("after"))
        times = []
        for _ in range(7):
            with terminal() as (screen, _):
                screen.start((*COMMAND, "-C", rig.root), "History")
                screen.drain(2)
                times.append(screen.time("send-keys W", "compute"))
        print(f"a diff of 20,000 lines in {files} files: {median(times):.2f} s (longest {max(times):.2f})")


def keys(name, files, turns):
    """The first instruction is `turns` writes in one context. Then a reply streams while the selection moves."""
    with bench() as rig:
        rig.project({f"lib{n // 50}/file{n}.py": f"value = {n}\n" for n in range(files)})
        rig.git("config", "gc.auto", "0")
        rig.server.stated_window = rig.server.window = WINDOW
        batches = [
            [write(f"out{n // 100}/f{n}.txt", f"{n}\n") for n in range(at, at + 50)] for at in range(0, turns, 50)
        ]
        script = iter(batches)
        # Forgetting each request keeps the server's memory flat.
        rig.server.model = lambda _: rig.server.requests.clear() or next(script, ("ask_user", {"question": "Go on?"}))
        flags = ("--context-window", WINDOW, "--max-turns", 1000, "--program", rig.program_file("first", "second"))
        start = [*COMMAND, "run", "The task.", "-C", rig.root, "--headless", *PLAIN, *flags]
        assert subprocess.run(list(map(str, start)), capture_output=True).returncode == 3
        opened = (*COMMAND, "-C", rig.root)
        if turns > 1000:
            resumed = (*COMMAND, "resume", "-C", rig.root)
            start_up({name: (PANES, lambda: opened), "with resume": (PANES, lambda: resumed)})
        rig.server.plays(Turn([write("long.py", "total = total + 1  # and so on\n" * 20_000)], pace=0.01), complete())
        with terminal() as (screen, program):
            screen.start(opened, "History")
            screen.drain(4)
            process = program()
            process.cpu_percent()
            screen.drain(10)
            idle = process.cpu_percent()
            screen.time("send-keys Space", "and so on")
            print(f"{name}: idle CPU {idle:.1f}%; {key_times(screen)}")


def key_times(screen):
    dice = random.Random(1)
    waits = []
    for key, shown in (("j", "#2 Title second"), ("k", "#1 Title first")) * 100:
        screen.drain(dice.uniform(0.05, 0.15))
        waits.append(list(screen.times(f"send-keys {key}", "Title second", shown)))
    cursor, others = (
        f"{1000 * median(times):.0f} ms (95th percentile {1000 * quantiles(times, n=20)[-1]:.0f})"
        for times in zip(*waits, strict=True)
    )
    return f"while streaming, the cursor moves in {cursor} and all panes follow in {others}"


def lanes():
    with bench() as rig:
        rig.project({f"lib{n // 50}/file{n}.py": f"value = {n}\n" for n in range(1000)})
        rig.server.plays(Turn([write("long.py", "total = total + 1  # and so on\n" * 20_000)], pace=0.01))
        program = rig.program_file("first", "second", *(f"n{n}" for n in range(6)), after=[])
        with terminal() as (screen, running):
            start = (*COMMAND, "run", "Task.", "-C", rig.root, "--program", program, "--parallel", 8, *PLAIN)
            screen.start(start, "History")
            screen.drain(4)
            screen.time("send-keys Space", "and so on")
            screen.drain(4)
            assert len(rig.server.requests) == 8
            times = key_times(screen)
            process = running()
            memory = [each.memory_info().rss / 1e6 for each in (process, *process.children(recursive=True))]
            print(f"eight lanes: {memory[0]:.0f} MB, and {sum(memory[1:]):.0f} MB in git's processes; {times}")


if __name__ == "__main__":
    parts = {
        "start": ways_in,
        "keys": lambda: keys("small run", 10, 50),
        "large": lambda: keys("5,000 messages, 5,000 commits, 10,000 files", 5000, 5000),
        "lanes": lanes,
        "diff": lambda: (big_diff(1), big_diff(100)),
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
