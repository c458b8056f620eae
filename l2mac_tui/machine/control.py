"""The control unit: the paper's loop. Each `step` is one turn, and reads where it is from the state alone."""

from functools import partial

from l2mac_tui.domains import prompt
from l2mac_tui.errors import Halt
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import Agent, State
from l2mac_tui.llm.protocol import Json
from l2mac_tui.machine import halts
from l2mac_tui.machine.manual import ManualActions
from l2mac_tui.machine.requester import Requester
from l2mac_tui.program import reviewing
from l2mac_tui.prompting import briefing, context_window, handover
from l2mac_tui.prompting.pages import share
from l2mac_tui.prompting.roles import ROLES, Role, role_due
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.text import clip
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.toolbox import Toolbox
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.loosening import Comparer
from l2mac_tui.verification.proof import Prover
from l2mac_tui.workspace.checkouts import Checkouts
from l2mac_tui.workspace.protocols import Ending, Workspace


class ControlUnit:
    def __init__(
        self,
        run: Run,
        workspace: Workspace,
        requester: Requester,
        toolbox: Toolbox,
        gate: Gate,
        checkouts: Checkouts,
        ending: Ending,
    ) -> None:
        self._run = run
        self._workspace = workspace
        self._requester = requester
        self._toolbox = toolbox
        self._gate = gate
        prover = Prover(run, workspace, gate, checkouts)
        comparer = Comparer(run, workspace, gate, checkouts)
        self.manual = ManualActions(run, workspace, gate, comparer, ending)
        self._context = partial(CallContext, run, workspace, gate, checkouts, prover, comparer, ending)

    @property
    def request_in_flight(self) -> Json | None:
        return self._requester.in_flight

    @property
    def state(self) -> State:
        return self._run.state

    async def step(self) -> None:
        """One model reply and its calls; or, after an interruption, the calls that were left."""
        await self._gate.runners.variables()  # from here on their values are cut out of whatever is stored or sent
        await self._toolbox.open()
        if not (self.state.position.agent and self.state.position.agent.pending):
            halts.check_progress(self.state, self._run.journal)
            if not (agent := await self._agent()):
                return
            self._prompt(agent)
            if not agent.retired:
                tools = self._toolbox.tools(agent.started.role, self.state)
                await self._requester.take_turn(agent, {tool.name: tool.kind for tool in tools})
            await self._workspace.sync(quick=True)
        while (running := self.state.position.agent) and running.pending:
            await self._toolbox.run_call(self._context(running, running.pending[0]))

    async def get_ready(self) -> None:
        """Once for all lanes, before they open."""
        await self._gate.runners.variables()
        await self._requester.describe_model()
        await self._gate.take_baseline()
        self._run.signal(Working(""))

    async def wind_up(self) -> None:
        """When the last lane has landed."""
        await self._gate.installer.install_in_store()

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
        run = self._run
        state = self.state.snapshot()
        premises = self._premises()
        role = role_due(state)
        told = {}
        progress = None
        if earlier := state.position.agent:
            progress = handover.progress_of(run, earlier)
            told["Your work so far"] = handover.restart_note(run, earlier, reason, progress)
        told |= await self._about_checks(state, role)
        tools = {name: [tool.definition for tool in self._toolbox.tools(name, state)] for name in ROLES}
        prepared = await self._workspace.call(lambda store: briefing.prepare(store, state, role, tools, told))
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

    async def _about_checks(self, state: State, role: Role) -> dict[str, str]:
        """Return the section of the first message that says what will judge the work."""
        if state.current:
            names = "; ".join(await self._gate.names())
            return {"Checks that will judge it": clip(names, share(state, 2, 2000))}
        if role.sees_whole_store and self._workspace.store.files:
            overview = "\n".join(await self._gate.overview())
            return {"Projects and checks": clip(overview, share(state, 4, 4000))}
        return {}

    def _premises(self) -> object:
        """Return what a first message is made from, as a value that differs when the user has changed any of it."""
        state = self.state
        instruction = state.current
        return (
            instruction and (instruction.id, instruction.draft),
            state.registry.replan,
            state.review.batch,
            state.position.head,
            state.settings,
            state.model,
            state.window,
            state.notes_for("planner"),
        )

    def _reason_for_new_agent(self) -> ev.StartReason | None:
        state = self.state
        agent = self.state.position.agent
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
