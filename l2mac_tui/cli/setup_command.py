"""The `setup` command. It works in the folder's unfinished run or, if there is none, in a new run of its own."""

import asyncio
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from l2mac_tui.cli import headless, screen
from l2mac_tui.cli.options import ExitStatus, given_settings, is_headless, store_root
from l2mac_tui.cli.run_commands import config_for
from l2mac_tui.config.recipe import RECIPE_FILE
from l2mac_tui.domains import load_domain
from l2mac_tui.environment.consent import Consent
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.session import launch
from l2mac_tui.session.environment_commands import check_can_set_up
from l2mac_tui.session.session import Session
from l2mac_tui.session.stored import find_state
from l2mac_tui.text import printable


def setup(arguments: Namespace) -> ExitStatus:
    root = store_root(arguments)
    state = find_state(root)
    has_recipe = state is not None and state.unsaved_recipe and not state.setup.began
    if not (arguments.save and has_recipe):
        status, reason = _find_recipe(arguments, root, state)
        state = find_state(root)
        if status or not arguments.save or not state or not state.unsaved_recipe or state.setup.began:
            return status, reason
    branch = asyncio.run(_save(root))
    if not arguments.json:
        print(printable(f"The recipe is committed as {RECIPE_FILE}, on {branch}."))
    return 0, ""


def _find_recipe(arguments: Namespace, root: Path, state: State | None) -> ExitStatus:
    flags = given_settings(arguments)
    target: launch.RunSpec | launch.Reopening
    if state and not state.done:
        flags = config_for(arguments).additions_to(state.settings) | flags
        state.settings = state.settings.changed(flags)
        check_can_set_up(state)
        settings = state.settings
        domain = state.start.domain
        opener: launch.Opener = partial(_reopen, root, flags)
        target = launch.Reopening(opener, has_commands=True, changes=flags)
    else:
        settings = config_for(arguments).settings(flags)
        domain = load_domain(arguments.domain or "codebase")
        target = launch.setup_spec(root, domain, settings, allow_dirty=arguments.allow_dirty)
        opener = partial(launch.start, target)

    if not is_headless(arguments):
        return screen.show(root, target)
    launch.check_models(settings.resolve_choices([None]), settings)
    launch.check_sandbox(domain, settings)
    return asyncio.run(headless.drive(partial(opener, Consent()), [], as_json=arguments.json, until="instruction"))


async def _reopen(root: Path, flags: dict[str, Any], consent: Consent) -> Session:
    session = await launch.reopen(root, consent, flags)
    try:
        await session.environment.ask_for_setup()
    except BaseException:
        await session.close()
        raise
    return session


async def _save(root: Path) -> str:
    """Commit the recipe, and return the branch that has it."""
    session = await launch.reopen(root, Consent(), {})
    try:
        await session.environment.save_recipe()
    finally:
        await session.close()
    return session.state.start.branch
