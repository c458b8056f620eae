"""The `check` command."""

import asyncio
from argparse import Namespace
from pathlib import Path

from l2mac_tui.cli import headless
from l2mac_tui.cli.options import ExitStatus, given_settings, store_root
from l2mac_tui.config.settings import Settings, load_config
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import StoreError
from l2mac_tui.evaluator.choice import runs_code
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.signals import Notice
from l2mac_tui.session import inspection, launch
from l2mac_tui.session.stored import find_state
from l2mac_tui.text import brief_list, printable


def check(arguments: Namespace) -> ExitStatus:
    """The run's own checks go into its record. With flags, or with no run to record them in, they are only printed."""
    root = store_root(arguments)
    flags = given_settings(arguments)
    state = find_state(root)
    settings = state.settings.changed(flags) if state else load_config().settings(flags)
    if state and state.start.demo:
        settings = settings.changed({"sandbox": False})
    headless.check_sandbox(settings.sandbox and (not state or runs_code(state.start.domain, settings)))
    results = None
    if state and not flags and not state.running:
        results = asyncio.run(_within_the_run(root))
    if results is None:
        results = asyncio.run(_by_themselves(root, settings, state))
    blocking = [result.name for result in results if result.blocks]
    return (1, f"Failing: {brief_list(blocking)}.") if blocking else (0, "")


async def _within_the_run(root: Path) -> tuple[CheckResult, ...] | None:
    session = await launch.reopen(root, Consent(), {})
    notices: list[str] = []
    session.listen(lambda signal: notices.append(signal.text) if isinstance(signal, Notice) else None)
    try:
        checked = await session.check()
        lines = [session.blobs.get(checked.report)]
    except StoreError:  # as on another branch
        return None
    finally:
        await session.close()
    if checked.lost and not checked.blocks:
        lines.append(f"Passed before, now gone or skipped: {brief_list(checked.lost)}")
    print(printable("\n".join([*lines, *notices])))
    return checked.results


async def _by_themselves(root: Path, settings: Settings, state: State | None) -> tuple[CheckResult, ...]:
    findings = await inspection.inspect(root, settings, state).check()
    print(printable("\n".join([*map(str, findings.outcomes), *findings.hints])))
    return tuple(outcome.result for outcome in findings.outcomes)
