"""This process as the owner of an open run. It answers other processes, and has the user told when they are needed."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.llm.model_protocol import Delta
from l2mac_tui.recording.signals import Notice, Output, Signal, with_lane
from l2mac_tui.reports import attention
from l2mac_tui.session.notifier import Notifier
from l2mac_tui.session.ownership import sending, sockets, wire
from l2mac_tui.session.ownership.broadcast import Broadcast
from l2mac_tui.session.session import Session

FrontEnd = Literal["screen", "headless", "detached", "program"]
_LONGEST_WAIT_FOR_AN_ANSWER = 7 * 24 * 3600  # seconds


class Owner:
    """`is_in_use` tells whether the user is in the middle of a command. `on_hand_over` must have the run closed."""

    def __init__(
        self,
        session: Session,
        front_end: FrontEnd,
        is_in_use: Callable[[], bool] = lambda: False,
        on_hand_over: Callable[[], None] = lambda: None,
    ) -> None:
        self.session = session
        self.notifier = Notifier(session)
        self.has_handed_over = False
        self.was_told_to_pause = False  # since the run last went on
        self._front_end = front_end
        self._is_in_use = is_in_use
        self._on_hand_over = on_hand_over
        self._is_leaving = False  # it takes no more requests
        self._is_deciding = False  # another process has asked for the run
        self._changed = asyncio.Event()
        self._broadcast = Broadcast()
        self._last_presence = wire.Presence()
        self._socket: Path | None = None
        self._server: asyncio.Server | None = None
        self._conversations: set[asyncio.Task[None]] = set()
        session.observe(self._handle_signal)

    async def listen(self) -> None:
        """Begin to take requests. If the run is to go on, start it first."""
        self.notifier.warn_if_refused()
        try:
            self._socket = sockets.new_path()
            self._server = await asyncio.start_unix_server(self._accept, self._socket, limit=wire.LONGEST_LINE)
            self.session.lock.add_line(str(self._socket))
        except OSError as error:
            self.session.signal(Notice(f"`send` and `pause` cannot reach this run: {error}."))

    async def wait_until_over(self) -> None:
        """Return once the run has stopped, and no other process can make it go on. This is for a headless run."""
        while True:
            await self._until(lambda: not self.session.busy and not self._is_deciding)
            if not self._stays:
                break
            try:
                async with asyncio.timeout(_LONGEST_WAIT_FOR_AN_ANSWER):
                    await self._until(lambda: self.session.busy or not self._stays)
            except TimeoutError:
                break
        self._is_leaving = True

    async def close(self) -> None:
        """Close the session too."""
        self._is_leaving = True
        if self._server:
            self._server.close()
        if self._socket:
            sockets.remove(self._socket)
        for conversation in self._conversations:
            conversation.cancel()
        await self.session.close()
        await self.notifier.finish()  # after the lock is free, since the command may want to work on the run

    @property
    def _stays(self) -> bool:
        """Tell whether this process keeps the run open when that has stopped."""
        if self._is_leaving:
            return False
        if self._front_end == "detached":
            return self.session.state.position.awaits_answer and not self.was_told_to_pause
        return self._front_end != "headless"

    def _presence(self) -> wire.Presence:
        session = self.session
        return wire.Presence(
            is_busy=session.busy,
            is_pausing=session.pausing,
            stays=self._stays and not self._is_deciding,
            lanes_at_work=session.lanes_at_work,
            landing_queue=list(session.landing_queue),
            refused_hosts=session.refused_hosts,
        )

    def _handle_signal(self, signal: Signal) -> None:
        if self._is_leaving:
            return
        session = self.session
        self._broadcast.pass_on(signal, session.state.seq)
        _lane, content = with_lane(signal)
        if isinstance(content, Delta | Output):
            return
        if isinstance(signal, ev.Resumed):
            self.was_told_to_pause = False
        if attention.reason(session.state, signal, session.lanes_at_work, is_pausing=session.pausing):
            self.notifier.notify()
        self._note_change()

    def _note_change(self) -> None:
        self._changed.set()
        if self._broadcast.followers:
            self._send_presence_if_new()

    def _send_presence_if_new(self) -> None:
        presence = self._presence()
        if presence != self._last_presence:
            self._last_presence = presence
            self._broadcast.send(presence)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    # Requests

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        conversation = asyncio.create_task(self._converse(reader, writer))
        self._conversations.add(conversation)
        conversation.add_done_callback(self._conversations.discard)
        conversation.add_done_callback(lambda _: writer.close())

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one request. One that gets no answer is made again, to the next owner."""
        writer.write(wire.encode(self._presence()))
        answer = None
        try:
            request = await wire.receive(reader)
            if isinstance(request, wire.Follow):
                await self._be_followed(reader, writer)
            elif not self._is_leaving:
                answer = await self._answer(request, reader)
        except wire.Unreadable:
            answer = wire.Answer("The run's owner is another version of l2mac-tui.")
        except (Refusal, Halt) as refusal:
            answer = wire.Answer(str(refusal))
        self._note_change()
        if answer:
            writer.write(wire.encode(answer))

    async def _answer(self, request: wire.Message | None, reader: asyncio.StreamReader) -> wire.Answer | None:
        match request:
            case wire.Send():
                return await self._take_message(request)
            case wire.Annotate():
                await sending.record_annotation(self.session, request)
                return wire.Answer()
            case wire.Pause():
                return await self._pause()
            case wire.TakeOver():
                return await self._hand_over(request, reader)
            case wire.MakeWay():
                return self._make_way()
        return None

    async def _be_followed(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._send_presence_if_new()
        self._broadcast.add(writer, wire.Stored(self.session.state.seq), self._last_presence)
        try:
            await wire.receive(reader)  # a follower says no more, so this ends when it has gone
        finally:
            self._broadcast.followers.discard(writer)

    async def _take_message(self, message: wire.Send) -> wire.Answer | None:
        session = self.session
        attachments = await session.attachments_of(message.text, Path(message.folder))
        await self._until(lambda: session.can_take_a_message)
        if self._is_leaving:
            return None
        question = sending.record(session, message, attachments)
        may_go_on = self._front_end == "screen" or (self._front_end != "program" and not self.was_told_to_pause)
        if question and may_go_on:
            session.go("breakpoint" if self._front_end == "screen" else "end")
        return wire.Answer(news=sending.news(session, question, attachments))

    async def _pause(self) -> wire.Answer:
        session = self.session
        self.was_told_to_pause = True
        if session.busy:
            session.set_pausing(on=True)
            await self._until(lambda: not session.busy or not session.pausing)
        if session.busy:
            self.was_told_to_pause = False
            raise Refusal("The pause was taken back on the screen that has the run.")
        return wire.Answer(stays=self._stays)

    def _make_way(self) -> wire.Answer:
        if self.session.busy or self._is_deciding:
            raise Refusal(wire.WITHDRAWN)
        if self._front_end == "detached":
            self._is_leaving = True
        elif self._front_end == "screen" and self.session.state.done and not self._is_in_use():
            self._give_up_the_run()
        else:
            raise Refusal(wire.WITHDRAWN)
        return wire.Answer()

    def _give_up_the_run(self) -> None:
        self._is_leaving = True
        self.has_handed_over = True
        self._on_hand_over()

    async def _hand_over(self, request: wire.TakeOver, reader: asyncio.StreamReader) -> wire.Answer:
        session = self.session
        self._check_can_hand_over()
        was_pausing = session.pausing
        was_running = session.busy and not was_pausing
        was_asking = session.state.position.awaits_answer
        hung_up = asyncio.create_task(wire.receive(reader))
        hung_up.add_done_callback(lambda _: self._changed.set())
        self._is_deciding = True
        try:
            await self._stop_for(request, hung_up)
            is_paused_by_user = was_pausing or self.was_told_to_pause
            can_go_on = session.state.phase == "paused" and not is_paused_by_user
            is_of_no_use = request.to_detach and not can_go_on and not was_asking
            if hung_up.done() or session.busy or is_of_no_use:
                raise Refusal(wire.WITHDRAWN)
            self._check_can_hand_over()
        except Refusal:
            if was_running and not self.was_told_to_pause:
                self._take_back_pause()
            raise
        finally:
            self._is_deciding = False
            hung_up.cancel()

        self._give_up_the_run()
        goal = None
        if was_running and not self.was_told_to_pause:
            goal = session.unreached_goal
        return wire.Answer(goal=goal, was_detached=session.is_detached)

    def _check_can_hand_over(self) -> None:
        if self._front_end == "program":
            raise Refusal("A Python program has the run open, so it can only be followed, paused and sent messages.")
        if self._is_in_use():
            pid = self.session.stored.owners_pid
            raise Refusal(f"The screen that has the run has a dialog open. Close it there, or run: kill {pid}")

    async def _stop_for(self, request: wire.TakeOver, hung_up: asyncio.Task[wire.Message | None]) -> None:
        """Return when the run has stopped, or when either process no longer wants it to."""
        session = self.session
        if not session.busy:
            return
        session.set_pausing(on=True)
        if request.at_once:
            await session.interrupt()
        await self._until(lambda: not session.busy or not session.pausing or hung_up.done())

    def _take_back_pause(self) -> None:
        session = self.session
        session.set_pausing(on=False)
        goal = session.unreached_goal
        if goal:
            session.go_on_after_handover(goal)
