"""The commands that start a run or go on with one, headless or on the screen."""

import asyncio
import sys
from argparse import Namespace
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from l2mac_tui import limits
from l2mac_tui.cli import screen
from l2mac_tui.cli.options import STANDARD_INPUT, ExitStatus, given_settings, is_headless, store_root
from l2mac_tui.config.settings import Config, Settings, as_flags, load_config
from l2mac_tui.config.variables import load_variables
from l2mac_tui.domains import load_domain
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Refusal
from l2mac_tui.examples import example
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import task_file
from l2mac_tui.program.drafts import Program
from l2mac_tui.program.task_file import Task
from l2mac_tui.reports import changed_task
from l2mac_tui.session import launch
from l2mac_tui.session.ownership import locking, sending, wire
from l2mac_tui.session.session import Session
from l2mac_tui.session.stored import ReadRun, locate_run
from l2mac_tui.text import input_text


def run_headless(arguments: Namespace) -> ExitStatus:
    if arguments.command in _NEW_RUNS:
        return _start_headless(arguments, _NEW_RUNS[arguments.command](arguments))
    resumption = _checked_resumption(arguments)
    opener = partial(_reopen, arguments, resumption)
    if arguments.launcher and arguments.launcher.takes_over:
        opener = partial(_take_over_from_screen, arguments, resumption)
    return _drive(arguments, opener, resumption.notices)


def target_for_screen(arguments: Namespace) -> launch.RunSpec | launch.Reopening:
    if arguments.command in _NEW_RUNS:
        return _NEW_RUNS[arguments.command](arguments)
    resumption = _checked_resumption(arguments)
    opener = partial(_reopen, arguments, resumption)
    return launch.Reopening(opener, arguments.run, _has_commands(arguments), resumption.changes)


def _run_spec(arguments: Namespace) -> launch.RunSpec:
    program = _program(arguments)
    task, default_domain = _task_and_domain(arguments, program)
    config = config_for(arguments)
    spec = launch.RunSpec(
        root=store_root(arguments),
        task=task.text,
        domain=load_domain(arguments.domain or default_domain),
        settings=config.settings(given_settings(arguments)),
        program=program.instructions,
        allow_dirty=arguments.allow_dirty,
        replace_unfinished=arguments.new,
        program_notices=program.notices,
        folders=_folders_of(arguments.task_file, arguments.program),
        task_file=task.file,
    )
    if is_headless(arguments):
        launch.check_spec(spec)
        launch.check_sandbox(spec.domain, spec.settings)
    return spec


def _folders_of(*files: Path | None) -> tuple[Path, ...]:
    return tuple(file.parent for file in files if file)


def _task_and_domain(arguments: Namespace, program: Program) -> tuple[Task, str]:
    """Return the task, and the name of the domain to use if --domain is not given."""
    if arguments.task_file and arguments.task_file != STANDARD_INPUT:
        return task_file.read(arguments.task_file, store_root(arguments), program.preface), "codebase"
    text = arguments.task or ""
    domain = "codebase"
    if arguments.example:
        text, domain = example(arguments.example)
    if arguments.task_file:
        text = _take_piped_task(arguments)
    return Task(launch.task_with(text, program)), domain


def _new_task(arguments: Namespace, state: State) -> Task | None:
    """Return the task that `replan` is to put in place of the run's. With no words, that is the run's own file."""
    if arguments.command != "replan":
        return None
    if arguments.task_file == STANDARD_INPUT:
        return Task(_take_piped_task(arguments))
    if arguments.task_file:
        task = task_file.read(arguments.task_file, store_root(arguments))
        is_own_file = task.file and state.task_file and task.file.path == state.task_file.path
        return task_file.read_again(state, store_root(arguments)) if is_own_file else task
    if arguments.words.strip():
        return None
    return task_file.read_again(state, store_root(arguments))


def _take_piped_task(arguments: Namespace) -> str:
    task = _read_piped_task()
    if not is_headless(arguments):
        screen.take_keyboard_from_terminal()
    return task


def _read_piped_task() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise Refusal(
            "--task-file - reads the task from standard input, and nothing is piped in. "
            "For example: gh issue view 12 | l2mac-tui run --task-file -"
        )
    try:
        data = sys.stdin.buffer.read(limits.INPUT_BYTES + 1)
    except OSError as error:
        raise Refusal(f"Cannot read the task from standard input: {error.strerror}.") from error
    task = input_text(data, "task on standard input")
    if not task.strip():
        raise Refusal("The task on standard input is empty. Check the command before the pipe.")
    return task


def _program(arguments: Namespace) -> Program:
    if not arguments.program:
        return Program(())
    from l2mac_tui.program.importers.program_files import load_program  # its readers are slow to load

    return load_program(arguments.program)


def _demo_spec(arguments: Namespace) -> launch.RunSpec:
    folder = None
    if "folder" in arguments:
        folder = store_root(arguments)
    return launch.demo_spec(folder, given_settings(arguments))


def _start_headless(arguments: Namespace, spec: launch.RunSpec) -> ExitStatus:
    notices = []
    offered = launch.settings_to_offer(spec)
    if offered:
        notices.append(f"The last run here had settings that this one lacks: {as_flags(offered)}")
    notices += spec.notices
    return _drive(arguments, partial(launch.start, spec), notices)


@dataclass(frozen=True)
class _Resumption:
    """What `resume`, `replan` or `review` will do with a stored run."""

    root: Path
    run: ReadRun  # as it was read, before any lock was taken
    changes: dict[str, Any]  # to the run's settings
    settings: Settings  # with those changes
    new_task: Task | None
    notices: list[str]
    stops_review: bool
    has_work: bool  # an agent will take a turn
    models: list[str]  # those that the rest of the run needs


def _has_commands(arguments: Namespace) -> bool:
    """Tell whether the command line asks for more than to see the run."""
    if arguments.command != "resume":
        return True
    return arguments.message is not None or arguments.accept or bool(given_settings(arguments))


def _plan_resumption(arguments: Namespace) -> _Resumption:
    root = store_root(arguments)
    changes = given_settings(arguments)
    run = locate_run(root, arguments.run).read()
    state = copy(run.state)  # its settings are changed below
    new_task = _new_task(arguments, state)
    notices = []
    if new_task:
        notices = changed_task.lines(task_file.changes_in(state, new_task))
        if notices and new_task.file:
            notices += changed_task.cautions(state, new_task.file.path)
    elif on_disk := task_file.changes_on_disk(state, root):
        notices = [f"{changed_task.heading(state, on_disk)} {changed_task.ADVICE}"]
    if not state.start.demo:
        changes = config_for(arguments).additions_to(state.settings) | changes
    # Whether the run is done depends on the new settings, such as --review.
    state.settings = state.settings.changed(changes)

    stops_review = arguments.review is False and state.review_is_unfinished
    if arguments.command in ("replan", "review"):
        has_work = True
    elif stops_review:
        has_work = not state.program_has_ended
    else:
        has_work = not state.done

    return _Resumption(
        root=root,
        run=run,
        changes=changes,
        settings=state.settings,
        new_task=new_task,
        notices=notices,
        stops_review=stops_review,
        has_work=has_work,
        models=_models_needed(state, arguments.command, stops_review=stops_review),
    )


def _models_needed(state: State, command: str, *, stops_review: bool) -> list[str]:
    settings = state.settings
    wanted = []
    if state.planning:
        wanted += [settings.planner_model, settings.model]
    wanted += [item.model for item in state.registry.instructions if item.is_open]
    review_goes_on = state.review_is_unfinished and not stops_review
    if command == "review" or settings.review or review_goes_on:
        wanted.append(settings.reviewer_model)
    if command == "replan":
        wanted.append(settings.planner_model)
    return settings.resolve_choices(wanted)


def _checked_resumption(arguments: Namespace) -> _Resumption:
    """Refuse whatever can be refused before the run is opened."""
    resumption = _plan_resumption(arguments)
    start = resumption.run.state.start
    domain = start.domain
    if arguments.domain and load_domain(arguments.domain) != domain:
        raise Refusal(f"A run keeps its domain ({domain.name}). To use another, start again with run --new.")
    if resumption.has_work:
        load_variables(resumption.settings, resumption.root)
        if is_headless(arguments) and not start.demo:
            launch.check_models(resumption.models, resumption.settings)
            launch.check_sandbox(domain, resumption.settings)
    elif arguments.message:
        raise sending.run_is_done(locate_run(resumption.root, arguments.run), arguments.message)
    return resumption


async def _take_over_from_screen(arguments: Namespace, resumption: _Resumption, consent: Consent) -> Session:
    async with locking.taken_over(locate_run(resumption.root, arguments.run), wire.TakeOver(to_detach=True)):
        return await _reopen(arguments, resumption, consent)


async def _reopen(arguments: Namespace, resumption: _Resumption, consent: Consent) -> Session:
    session = await launch.reopen(
        resumption.root, consent, resumption.changes, arguments.run, already_read=resumption.run
    )
    try:
        await _send_commands(session, arguments, resumption)
    except BaseException:
        await session.close()
        raise
    return session


async def _send_commands(session: Session, arguments: Namespace, resumption: _Resumption) -> None:
    """Do what the command line asks for before the run goes on."""
    is_replan = arguments.command == "replan"
    if is_replan:  # a replan that is refused must not leave the message or the acceptance behind
        session.program.check_can_replan(arguments.words, resumption.new_task)
    if arguments.message is not None:
        session.message(arguments.message)
    if arguments.accept:
        await session.accept_what_waits()
    if is_replan:
        await session.program.replan(arguments.words, resumption.new_task, _folders_of(arguments.task_file))
    if resumption.stops_review and session.state.review_is_unfinished:
        await session.program.stop_review()
    if arguments.command == "review":
        session.program.review(fix=not arguments.no_mend)


def config_for(arguments: Namespace) -> Config:
    """Load the config file. Headless, an error in it is a refusal. The screen shows the error and uses the defaults."""
    if is_headless(arguments):
        return load_config()
    config, _problem = screen.config_or_defaults()
    return config


def _drive(arguments: Namespace, opener: launch.Opener, notices: list[str]) -> ExitStatus:
    from l2mac_tui.cli import headless  # it would delay the screen

    open_session = partial(opener, Consent())
    return asyncio.run(headless.drive(open_session, notices, as_json=arguments.json, launcher=arguments.launcher))


_NEW_RUNS = {"run": _run_spec, "demo": _demo_spec}
