"""The `check` command."""

import asyncio
from argparse import Namespace
from pathlib import Path

from l2mac_tui.cli.options import ExitStatus, given_settings, store_root
from l2mac_tui.config.settings import Settings, load_config
from l2mac_tui.domains import load_domain
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import StoreError
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.signals import Notice, Signal
from l2mac_tui.session import inspection, launch
from l2mac_tui.session.stored import find_state, locate_run
from l2mac_tui.text import brief_list, printable


def check(arguments: Namespace) -> ExitStatus:
    """Run the checks, and print the results.

    The results of a run's own checks are also recorded in it. With flags, or with no run to record them in, they are
    only printed.
    """
    root = store_root(arguments)
    flags = given_settings(arguments)
    state = find_state(root)
    if state:
        settings = state.settings.changed(flags)
        if state.runs_only_shipped_code:
            settings = settings.changed({"sandbox": False})
        domain = state.start.domain
    else:
        settings = load_config().settings(flags)
        domain = load_domain(inspection.DOMAIN_WITHOUT_RUN)
    launch.check_sandbox(domain, settings)

    results = None
    if state and not flags and not locate_run(root).owner():
        results = asyncio.run(_check_and_record(root))
    if results is None:
        results = asyncio.run(_check_without_recording(root, settings, state))

    failing = [result.name for result in results if result.blocks]
    if failing:
        return 1, f"Failing: {brief_list(failing)}."
    return 0, ""


async def _check_and_record(root: Path) -> tuple[CheckResult, ...] | None:
    """Run the checks inside the folder's run. Return None if the run cannot record them."""
    notices: list[str] = []

    def collect_notice(signal: Signal) -> None:
        if isinstance(signal, Notice):
            notices.append(signal.text)

    session = await launch.reopen(root, Consent(), {})
    session.listen(collect_notice)
    try:
        checked = await session.check()
        lines = [session.blobs.get(checked.report)]
    except StoreError:  # for example, another branch is checked out
        return None
    finally:
        await session.close()

    if checked.lost and not checked.blocks:
        lines.append(f"Passed before, now gone or skipped: {brief_list(checked.lost)}")
    lines += notices
    print(printable("\n".join(lines)))
    return checked.results


async def _check_without_recording(root: Path, settings: Settings, state: State | None) -> tuple[CheckResult, ...]:
    inspected = await inspection.inspect(root, settings, state)
    findings = await inspected.check()
    lines = [str(outcome) for outcome in findings.outcomes]
    lines += findings.hints
    print(printable("\n".join(lines)))
    return tuple(outcome.result for outcome in findings.outcomes)
