"""The control unit: the paper's loop. Each `step` is one turn, and reads where it is from the state alone."""

from functools import partial

from l2mac_tui.domains import prompt
from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import Agent, State
from l2mac_tui.llm.protocol import Json
from l2mac_tui.machine import halts
from l2mac_tui.machine.manual import ByHand
from l2mac_tui.machine.requester import Requester
from l2mac_tui.parallel.landing import Ending
from l2mac_tui.program import reviewing
from l2mac_tui.prompting import briefing, context_window, handover
from l2mac_tui.prompting.pages import share
from l2mac_tui.prompting.roles import role_due
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.text import clip
from l2mac_tui.tools import toolbox
from l2mac_tui.tools.base import CallContext
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.loosening import Comparer
from l2mac_tui.verification.proof import Prover
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.workspace import Workspace


class ControlUnit:
    def __init__(
        self, run: Run, workspace: Workspace, requester: Requester, gate: Gate, checkouts: Checkouts, ending: Ending
    ) -> None:
        self._run, self._workspace, self._requester, self._gate = run, workspace, requester, gate
        prover = Prover(run, workspace, gate, checkouts)
        comparer = Comparer(run, workspace, gate, checkouts)
        self.by_hand = ByHand(run, workspace, gate, comparer, ending)
        self._context = partial(CallContext, run, workspace, gate, checkouts, prover, comparer, ending)

    @property
    def request_in_flight(self) -> Json | None:
        return self._requester.in_flight

    @property
    def state(self) -> State:
        return self._run.state

    async def step(self) -> None:
        """One model reply and its calls; or, after an interruption, the calls that were left."""
        await self._gate.variables()  # from here on their values are cut out of whatever is stored or sent
        if not (self.state.position.agent and self.state.position.agent.pending):
            halts.check_progress(self.state, self._run.journal)
            if not (agent := await self._agent()):
                return
            self._prompt(agent)
            if not agent.retired:
                await self._requester.take_turn(agent)
            await self._workspace.sync()
        while (running := self.state.position.agent) and running.pending:
            await toolbox.run_call(self._context(running, running.pending[0]))

    async def get_ready(self) -> None:
        """Once for all lanes, before they open."""
        await self._gate.variables()
        await self._requester.describe_model()
        await self._gate.take_baseline()
        self._run.signal(Working(""))

    async def wind_up(self) -> None:
        """When the last lane has landed."""
        await self._gate.install_in_store()

    def extend_program(self) -> None:
        """When no agent is due: one last instruction for open requirements, and then the review's next stage."""
        if not self.state.needs_closing:
            return self._run.record(reviewing.next_stage(self.state))
        unproven = tuple(requirement.id for requirement in self.state.unproven())
        draft = ev.Draft("Close the open requirements", prompt("closing"), unproven)
        return self._run.record(
            ev.Revised(self.state.registry.new_ids([draft]), None, "control", "No passing test shows these yet.")
        )

    async def _agent(self) -> Agent | None:
        """The agent to take this turn: the present one, or a fresh one. None if the user has just left it no work."""
        while self.state.agent_is_due:
            await self._requester.describe_model()
            if self.state.current:
                await self._gate.take_baseline()
            elif self.state.reviewing and not self.state.review.batch:
                self._run.record(reviewing.next_batch(self.state))
            if not self.state.agent_is_due:
                break
            if not (reason := self._reason_for_new_agent()):
                return self.state.position.agent
            await self._start_agent(reason)
        return None

    async def _start_agent(self, reason: ev.StartReason) -> None:
        """Does nothing if the user changes the run while the first message is prepared."""
        run, role, earlier, seq = self._run, role_due(self.state), self.state.position.agent, self.state.seq
        premises = self._premises()
        progress = handover.progress_of(run, earlier) if earlier else None
        told = {"Your work so far": handover.restart_note(run, earlier, reason, progress) if earlier else ""}
        if self.state.current:
            told["Checks that will judge it"] = clip("; ".join(await self._gate.names()), share(self.state, 2, 2000))
        elif role.sees_whole_store and self._workspace.store.files:
            told["Projects and checks"] = clip("\n".join(await self._gate.overview()), share(self.state, 4, 4000))
        tools = partial(toolbox.schemas, domain=self.state.start.domain, is_parallel=self.state.is_parallel)
        try:
            prepared = await self._workspace.call(lambda store: briefing.prepare(store, self.state, role, tools, told))
        except (AssertionError, LookupError, RuntimeError):  # the state may have changed under the store's thread
            if self.state.seq == seq:
                raise
            return
        if self._premises() != premises:
            return
        started, opening = briefing.start_agent(run, role, reason, prepared, progress)
        if context_window.is_full(Agent(started, [opening])):
            raise Halt(
                "window",
                f"The first message alone takes about {started.tokens + opening.tokens:,} tokens of a window of "
                f"{started.window:,}. Shorten or split the instruction, or {halts.larger_window(started.model)}.",
            )
        run.record(started, opening)

    def _premises(self) -> object:
        """What a first message was made from. The other lanes record all the time, and none of that counts."""
        state = self.state
        if not (state.lane and state.current):
            return state.seq
        return state.current.draft, state.settings, state.model, state.window, len(state.notes)

    def _reason_for_new_agent(self) -> ev.StartReason | None:
        state, agent = self.state, self.state.position.agent
        if agent is None:
            return "new"
        if state.edited_under_agent:
            return "edited"
        if agent.retired:
            return agent.retired
        began_with = (agent.model.label, agent.started.model.api, agent.started.window, agent.started.effort)
        if began_with != (state.model.label, state.model.api, state.window, state.effort):
            return "settings"
        return None

    def _prompt(self, agent: Agent) -> None:
        """Adds what the agent must read before it replies or, near the limit, asks it to hand over."""
        if agent.summarising:
            return
        if not context_window.is_full(agent) and (message := briefing.between_turns(self._run, agent)):
            self._run.record(message)
        if context_window.is_full(agent):
            can_summarise = agent.turns and context_window.room(agent) >= context_window.SUMMARY_TOKENS
            self._run.record(
                handover.ask_for_summary(self._run, agent) if can_summarise else ev.AgentRetired("overflow")
            )
