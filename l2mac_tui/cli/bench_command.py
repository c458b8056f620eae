"""The `bench` command."""

import asyncio
from argparse import Namespace

from l2mac_tui.bench import results
from l2mac_tui.bench.benchmark import Benchmark, Order
from l2mac_tui.cli.headless import cancel_on_signals
from l2mac_tui.cli.options import ExitStatus, given_settings, store_root
from l2mac_tui.cli.printer import EXIT_HALTED, EXIT_INTERRUPTED
from l2mac_tui.config.credentials import redact
from l2mac_tui.config.settings import load_config, real_folder
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.text import printable

_GO_ON = "The same command goes on from here."


def bench(arguments: Namespace) -> ExitStatus:
    order = Order(
        suite=arguments.suite,
        data=real_folder(arguments.data),
        folder=store_root(arguments),
        settings=load_config().settings(given_settings(arguments)),
        only=arguments.only or (),
        baseline=arguments.baseline,
        repeats=arguments.repeat,
    )
    try:
        benchmark = Benchmark(order, _say)
        status = asyncio.run(_run(benchmark))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Refusal(f"Cannot use {error.filename or order.folder}: {error.strerror or error}.") from error
    _say(f"\n{benchmark.table()}")
    if (order.folder / results.FILE).exists():
        _say(f"Each score is in {order.folder / results.FILE}.")
    return status


async def _run(benchmark: Benchmark) -> ExitStatus:
    cancel_on_signals()
    try:
        await benchmark.run()
    except asyncio.CancelledError:
        return EXIT_INTERRUPTED, f"Interrupted. {_GO_ON}"
    except Halt as halt:
        return EXIT_HALTED, f"{halt} {_GO_ON}"
    return 0, ""


def _say(text: str) -> None:
    print(printable(redact(text)), flush=True)
