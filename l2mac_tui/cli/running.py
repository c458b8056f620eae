"""The commands that run the machine, headless or on the screen."""

import asyncio
from argparse import Namespace
from functools import partial
from pathlib import Path

from l2mac_tui.cli import headless, screen
from l2mac_tui.cli.options import ExitStatus, given_settings, store_root
from l2mac_tui.config.settings import as_flags, load_config
from l2mac_tui.config.variables import load_variables
from l2mac_tui.domains import load_domain
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Refusal
from l2mac_tui.examples import example
from l2mac_tui.program.drafts import Program
from l2mac_tui.session import launch
from l2mac_tui.session.invocation import command_in
from l2mac_tui.session.session import Session
from l2mac_tui.session.stored import read_state
from l2mac_tui.text import read_input


def _is_headless(arguments: Namespace) -> bool:
    return bool(getattr(arguments, "headless", False) or getattr(arguments, "json", False))


def _front_end(arguments: Namespace, root: Path, target: launch.RunSpec | launch.Opener) -> ExitStatus:
    if not _is_headless(arguments):
        return screen.show(root, target)
    opener = target if callable(target) else partial(launch.start, target)
    offered = {} if callable(target) else launch.settings_to_offer(target)
    notices = [f"The last run here had settings that this one lacks: {as_flags(offered)}"] if offered else []
    notices += [] if callable(target) else target.notices
    return asyncio.run(headless.drive(partial(opener, Consent()), notices, as_json=arguments.json))


def run(arguments: Namespace) -> ExitStatus:
    task, domain = example(arguments.example) if arguments.example else (arguments.task or "", "codebase")
    task = read_input(arguments.task_file, "task file") if arguments.task_file else task
    if arguments.task_file and not task.strip():
        raise Refusal(f"The task file {arguments.task_file} is empty. Write what to build in it.")
    program = Program(())
    if arguments.program:
        from l2mac_tui.program.importers.program_files import load_program  # its readers are slow to load

        program = load_program(arguments.program)
    config = load_config() if _is_headless(arguments) else screen.config_or_defaults()[0]
    spec = launch.RunSpec(
        root=store_root(arguments),
        task=launch.task_with(task, program),
        domain=load_domain(arguments.domain or domain),
        settings=config.settings(given_settings(arguments)),
        program=program.instructions,
        allow_dirty=arguments.allow_dirty,
        replace_unfinished=arguments.new,
        program_notices=program.notices,
    )
    if _is_headless(arguments):
        launch.check_spec(spec)
        launch.check_sandbox(spec.domain, spec.settings)
    return _front_end(arguments, spec.root, spec)


def resume(arguments: Namespace) -> ExitStatus:
    """Also `replan` and `review`."""
    root = store_root(arguments)
    changes = given_settings(arguments)
    replanning = arguments.command == "replan"
    task = read_input(arguments.task_file, "task file") if replanning and arguments.task_file else None
    stored = read_state(root, arguments.run)
    if not stored.start.demo:
        config = load_config() if _is_headless(arguments) else screen.config_or_defaults()[0]
        changes = config.additions_to(stored.settings) | changes
    start = stored.start
    stored.settings = (settings := stored.settings.changed(changes))
    reviewing = arguments.command == "review"
    stops_review = arguments.review is False and stored.review_is_unfinished
    finished = (stored.program_has_ended if stops_review else stored.done) and not (replanning or reviewing)
    will_review = reviewing or settings.review or (stored.review_is_unfinished and not stops_review)
    choices = launch.choices_left(stored, settings, reviewing=will_review)
    choices += [settings.planner_model or settings.model or ""] if replanning else []
    del stored  # a long run's state is large, and the session folds its own
    if arguments.domain and load_domain(arguments.domain) != start.domain:
        raise Refusal(f"A run keeps its domain ({start.domain.name}). To use another, start again with run --new.")
    if finished and arguments.message:
        which = ("--run", str(arguments.run)) if arguments.run else ()
        follow_up = command_in(root, "replan", " ".join(arguments.message.split()), *which)
        raise Refusal(f"The run is done, so no agent would read the message. To plan it as a follow-up: {follow_up}")
    if not finished:
        load_variables(settings, root)
    if _is_headless(arguments) and not finished and not start.demo:
        launch.check_models(choices, settings)
        launch.check_sandbox(start.domain, settings)

    async def opener(consent: Consent) -> Session:
        session = await launch.reopen(root, consent, changes, arguments.run)
        try:
            if replanning:
                session.program.check_can_replan(arguments.words, task)
            if arguments.message is not None:
                session.message(arguments.message)
            if arguments.accept:
                await session.accept_what_waits()
            if replanning:
                await session.program.replan(arguments.words, task)
            if stops_review and session.state.review_is_unfinished:
                await session.program.stop_review()
            if reviewing:
                session.program.review(fix=not arguments.no_mend)
        except BaseException:
            await session.close()
            raise
        return session

    return _front_end(arguments, root, opener)


def demo(arguments: Namespace) -> ExitStatus:
    spec = launch.demo_spec(store_root(arguments) if "folder" in arguments else None, given_settings(arguments))
    return _front_end(arguments, spec.root, spec)


COMMANDS = {"run": run, "resume": resume, "replan": resume, "review": resume, "demo": demo}
