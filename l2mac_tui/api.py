"""The Python API: a front end on `Session`, as the screen and the command line are. docs/python.md describes it."""

import asyncio
import difflib
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from l2mac_tui.config.credentials import secrets_scope
from l2mac_tui.config.settings import USER_SETTINGS, load_config, real_folder, with_absolute_paths
from l2mac_tui.domains import load_domain
from l2mac_tui.environment.consent import Consent
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.program.drafts import Program
from l2mac_tui.program.importers.program_files import load_program, program_from_items
from l2mac_tui.recording.signals import Signal
from l2mac_tui.reports import narration, report, status
from l2mac_tui.reports.concerns import Concern, concerns_of
from l2mac_tui.session import launch
from l2mac_tui.session.driver import Until
from l2mac_tui.session.ownership.owner import Owner
from l2mac_tui.session.rollback import Scope
from l2mac_tui.session.session import Session

__all__ = ["Concern", "Halt", "OpenRun", "Refusal", "Result", "open_run", "run", "start"]

PathName = str | os.PathLike[str]
ProgramSource = PathName | Sequence[str | Mapping[str, Any]]
OnEvent = Callable[[Json], object]
_NAMES = {name: name for name in USER_SETTINGS}  # errors would otherwise call a setting by its flag
_WAKE_SECONDS = 0.2

# Without a handler, Python would print our records on the caller's standard error.
logging.getLogger("l2mac_tui").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Result:
    """How a run stood when it stopped."""

    state: Literal["planning", "running", "paused", "halted", "done"]
    concerns: list[Concern]
    halt: Json | None  # its `kind` and `reason`
    report: Json  # as `report --json`

    @property
    def ok(self) -> bool:
        """Tell whether the command line would have ended with status 0."""
        return self.state == "done" and not self.concerns


class OpenRun:
    """A run that this process has open. `start` and `open_run` make one."""

    def __init__(self, session: Session, on_event: OnEvent | None) -> None:
        self._open_session: Session | None = session
        self._on_event = on_event
        self._listener_error: Exception | None = None
        self._is_pause_asked = False
        session.listen(self._pass_on)

    async def step(self) -> Result:
        """Take one turn: a reply from the model, and its calls."""
        return await self._go("turn")

    async def resume(self) -> Result:
        """Go on until the run is done, halts or is paused."""
        return await self._go("end")

    def pause(self) -> None:
        """Have `resume` return when this turn ends. If it has yet to start, it takes one turn."""
        self._is_pause_asked = True
        self._pause_if_asked()

    def send(self, message: str) -> None:
        """Give agents a message, or the answer to their question."""
        self._session.message(message)

    async def accept(self) -> None:
        """Accept the active instruction whatever its checks say, or a blind suite."""
        await self._session.accept_what_waits()
        self._raise_listener_error()

    async def rollback(self, *, before: int, keep_mine: bool = False) -> None:
        """Go back to the start of the instruction with this number, counted from 1."""
        history = self._session.history
        point = history.start_of(self._session.state.registry.numbered(before))
        await history.roll_back(point, Scope(keep_mine=keep_mine))
        self._raise_listener_error()

    async def undo_rollback(self) -> None:
        history = self._session.history
        await history.roll_back(history.before_last_rollback(), Scope())
        self._raise_listener_error()

    def status(self) -> Json:
        """Return what `status --json` prints."""
        return status.as_json(self._session.state, self._session.root, os.getpid())

    def result(self) -> Result:
        state = self._session.state
        return Result(state.phase, concerns_of(state), self.status()["halt"], report.report(state))

    @property
    def _session(self) -> Session:
        if self._open_session is None:
            raise Refusal("The run has been closed. Use it inside its `async with`, or open it again with open_run.")
        return self._open_session

    async def _go(self, until: Until) -> Result:
        session = self._session
        self._raise_listener_error()
        going = session.go(until)
        self._pause_if_asked()
        try:
            await asyncio.wait([going])  # a rollback meanwhile cancels that task, which is no error here
        except asyncio.CancelledError:
            await session.interrupt()
            raise
        finally:
            self._is_pause_asked = False
        if not going.cancelled():
            going.result()
        self._raise_listener_error()
        return self.result()

    def _pause_if_asked(self) -> None:
        if self._is_pause_asked:
            self._session.set_pausing(on=True)

    def _pass_on(self, signal: Signal) -> None:
        session = self._open_session
        if not (session and self._on_event) or self._listener_error:
            return
        line = narration.narrate(session.state, session.blobs, signal)
        if line is None:
            return
        try:
            self._on_event(line)
        except Exception as error:  # it must not break off the change that is being recorded
            self._listener_error = error
            if session.busy:
                self.pause()

    def _raise_listener_error(self) -> None:
        error = self._listener_error
        self._listener_error = None
        if error:
            raise error


def run(
    task: str = "",
    *,
    directory: PathName = ".",
    program: ProgramSource | None = None,
    domain: PathName = "codebase",
    allow_dirty: bool = False,
    new: bool = False,
    on_event: OnEvent | None = None,
    **settings: Any,
) -> Result:
    """Start a run, and return when it is done or has halted. The arguments are those of `start`."""

    async def to_the_end() -> Result:
        opening = start(
            task,
            directory=directory,
            program=program,
            domain=domain,
            allow_dirty=allow_dirty,
            new=new,
            on_event=on_event,
            **settings,
        )
        async with opening as started:
            return await started.resume()

    return _on_own_thread(to_the_end)


@asynccontextmanager
async def start(
    task: str = "",
    *,
    directory: PathName = ".",
    program: ProgramSource | None = None,
    domain: PathName = "codebase",
    allow_dirty: bool = False,
    new: bool = False,
    on_event: OnEvent | None = None,
    **settings: Any,
) -> AsyncIterator[OpenRun]:
    """Start a run, paused. `settings` go by their names in the settings file."""
    instructions = _program_of(program)
    spec = launch.RunSpec(
        root=real_folder(directory),
        task=launch.task_with(task, instructions),
        domain=load_domain(os.fspath(domain)),
        settings=load_config().settings(_checked(settings), _NAMES),
        program=instructions.instructions,
        allow_dirty=allow_dirty,
        replace_unfinished=new,
        program_notices=instructions.notices,
        folders=_folders_of(program),
    )
    await asyncio.to_thread(launch.check_sandbox, spec.domain, spec.settings)
    async with _opened(launch.start(spec, Consent()), on_event) as opened:
        if on_event:
            for notice in spec.notices:
                on_event({"event": "notice", "text": notice, "instruction": None})
        yield opened


@asynccontextmanager
async def open_run(
    directory: PathName = ".", *, number: int | None = None, on_event: OnEvent | None = None, **settings: Any
) -> AsyncIterator[OpenRun]:
    """Open a folder's latest run, or the one with this number, paused. `settings` change those that it had."""
    changes = _checked(settings)
    config = load_config()
    config.changed(changes, _NAMES)  # so that a bad value is refused by its name here, and not by its flag
    async with _opened(launch.reopen(real_folder(directory), Consent(), changes, number, config), on_event) as opened:
        yield opened


@asynccontextmanager
async def _opened(opening: Awaitable[Session], on_event: OnEvent | None) -> AsyncIterator[OpenRun]:
    with secrets_scope():
        session_task = asyncio.ensure_future(opening)
        owner = None
        try:
            await _to_its_end(session_task)
            opened = OpenRun(session_task.result(), on_event)
            owner = Owner(session_task.result(), "program")
            await owner.listen()
            try:
                yield opened
            finally:
                opened._open_session = None  # noqa: SLF001
        finally:
            if not session_task.cancelled() and not session_task.exception():
                to_close = owner or session_task.result()
                await _to_its_end(asyncio.create_task(to_close.close()))


async def _to_its_end(task: asyncio.Future[Any]) -> None:
    """Await the task, and put off any cancellation until it has ended. It takes or releases the store's lock."""
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation
    task.result()


def _on_own_thread(main: Callable[[], Awaitable[Result]]) -> Result:
    """Run a coroutine in a loop of its own. So the caller may have a running loop, and keeps their signal handlers."""
    stop: Future[None] = Future()

    async def until_stopped() -> Result:
        task = asyncio.ensure_future(main())
        stopping = asyncio.wrap_future(stop)
        stopping.add_done_callback(lambda _: task.cancel())
        try:
            return await task
        finally:
            stopping.cancel()

    with ThreadPoolExecutor(1, "l2mac") as thread:
        try:
            running = thread.submit(asyncio.run, until_stopped())
            # The system may hand Ctrl-C to another thread. Python then acts on it only once this one wakes.
            while not running.done():
                wait([running], timeout=_WAKE_SECONDS)
            return running.result()
        finally:
            stop.cancel()  # after a KeyboardInterrupt, the run is saved before that goes on to the caller


def _program_of(source: ProgramSource | None) -> Program:
    if source is None:
        return Program(())
    if isinstance(source, str | os.PathLike):
        return load_program(Path(source).expanduser())
    return program_from_items(source)


def _folders_of(source: ProgramSource | None) -> tuple[Path, ...]:
    if isinstance(source, str | os.PathLike):
        return (Path(source).expanduser().parent,)
    return ()


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Refuse a name that is no setting. None stands for a setting that was not given."""
    for name in settings:
        if name not in USER_SETTINGS:
            similar = "".join(f" Did you mean {other}?" for other in difflib.get_close_matches(name, _NAMES, 1))
            raise Refusal(f"There is no setting {name}.{similar}")
    return with_absolute_paths({name: value for name, value in settings.items() if value is not None})
