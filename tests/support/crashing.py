"""Runs the command line in processes that get killed. They are forked with the SDK loaded, so each starts at once."""

import multiprocessing
import os
import signal
import sys

from l2mac_tui import cli
from l2mac_tui.journal.database import Journal
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree import disk
from l2mac_tui.tools.built_in import TOOLS

_FORKS = multiprocessing.get_context("forkserver")
# A run imports most of these only when it first needs them, which would take half of each process's time.
_PRELOADED = [
    "anyio._backends._asyncio",
    "httpcore2",
    "inotify_simple",
    "l2mac_tui.cli.read_commands",
    "l2mac_tui.cli.remote_commands",
    "l2mac_tui.cli.run_commands",
    "l2mac_tui.cli.write_commands",
    "l2mac_tui.evaluator.projects.node.toolchain",
    "l2mac_tui.evaluator.projects.python.toolchain",
    "l2mac_tui.llm.anthropic_sdk",
    "l2mac_tui.program.importers.program_files",
    "l2mac_tui.store.git.command",
    "opentelemetry.propagate",
    "tests.support.server",
    *(f"l2mac_tui.tools.{tool.partition(':')[0]}" for tool in TOOLS),
]
_FORKS.set_forkserver_preload([__name__, *_PRELOADED])
KILLED = -signal.SIGKILL


def _die_after(boundaries):
    """A boundary is the moment after the journal, a file or git has changed."""
    passed = 0

    def watch(owner, name, counts=lambda *_: True):
        real = getattr(owner, name)

        def watched(*args, **options):
            nonlocal passed
            result = real(*args, **options)
            passed += bool(counts(*args))
            if passed == boundaries:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, name, watched)

    watch(Journal, "append")
    watch(disk, "save", lambda place, *_: ".git" not in place.parts)
    watch(disk, "remove")
    watch(Repository, "git", lambda _, verb, *rest: verb in ("update-index", "update-ref"))


def _main(environment, argv, boundaries, started):
    os.setsid()
    started.send(True)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if boundaries:
        _die_after(boundaries)
    sys.exit(cli.main(argv))


def spawn(*argv, boundaries=None):
    """Returns once the process leads a group of its own, so that a signal to that group cannot miss."""
    waiting, started = _FORKS.Pipe(duplex=False)
    process = _FORKS.Process(target=_main, args=(dict(os.environ), list(map(str, argv)), boundaries, started))
    with waiting:
        with started:
            process.start()
        waiting.recv()
    return process


def call(*argv, boundaries=None):
    process = spawn(*argv, boundaries=boundaries)
    process.join(120)
    return process.exitcode
