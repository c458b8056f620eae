"""The control unit, which is the paper's loop. A run calls `step` until its program is done.

Each step is one turn:

1. Choose the agent. Each instruction gets a fresh one, and so does a context window that has filled up.
2. Tell it what is new, and get the model's reply.
3. Run the reply's tool calls, which read and write the file store. One of them, `complete_instruction`, has the
   evaluator judge the work.

A step reads where it is from the state alone, so a run can stop and resume between any two events.
"""

from contextlib import suppress
from functools import partial

from l2mac_tui.config.credentials import redact
from l2mac_tui.domains import prompt
from l2mac_tui.errors import Halt, KeyNeeded, ModelFailed
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.machine import halts
from l2mac_tui.machine.manual import ManualActions
from l2mac_tui.machine.requester import Requester
from l2mac_tui.program import reviewing
from l2mac_tui.prompting import briefing, context_window, handover, house_rules, pictures, surroundings
from l2mac_tui.prompting.pages import share
from l2mac_tui.prompting.roles import Role, next_role
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Working
from l2mac_tui.text import clip, shorten
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.toolbox import Toolbox
from l2mac_tui.tools.toolset import Workplace
from l2mac_tui.verification.gate import Gate
from l2mac_tui.verification.loosening import Comparer
from l2mac_tui.verification.mutants import Mutator
from l2mac_tui.verification.proof import Prover
from l2mac_tui.verification.recipes import text_in_force, users_text_of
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
        self._place = Workplace(run, workspace, gate)
        prover = Prover(run, workspace, gate, checkouts)
        comparer = Comparer(run, workspace, gate, checkouts)
        mutator = Mutator(run, workspace, gate, checkouts)
        self.manual = ManualActions(run, workspace, gate, comparer, ending)
        self._call_context = partial(CallContext, run, workspace, gate, checkouts, prover, comparer, mutator, ending)

    @property
    def request_in_flight(self) -> Json | None:
        return self._requester.in_flight

    @property
    def state(self) -> State:
        return self._run.state

    async def step(self) -> None:
        """Get one reply from the model and run its calls. After an interruption, run only the calls that were left."""
        await self._gate.runners.variables()  # from here on their values are cut out of whatever is stored or sent
        await self._requester.sessions.settle()
        if not self._has_pending_calls():
            models = self.state.settings.choices
            try:
                halts.check_progress(self.state, self._run.journal)
                agent = await self._agent_for_turn()
                if not agent:
                    return
                await self._get_reply(agent)
            except (ModelFailed, KeyNeeded) as failure:
                if self.state.settings.choices != models:  # the user has just chosen another model
                    return
                can_fall_back = self.state.agent_is_due and self.state.has_fallback
                if isinstance(failure, KeyNeeded) or not can_fall_back:
                    raise
                self._fall_back(failure)
        await self._run_pending_calls()
        await self._requester.sessions.settle()

    def _fall_back(self, failure: ModelFailed) -> None:
        """Give the job to the next model. The next step starts its agent."""
        state = self.state
        choice, successor, *_ = state.choices_left
        label = state.model.label
        self._run.record(ev.FellBack(state.job, choice, label, successor, failure.cause, redact(failure.detail)))

    def _has_pending_calls(self) -> bool:
        agent = self.state.position.agent
        return agent is not None and bool(agent.pending)

    async def _get_reply(self, agent: Agent) -> None:
        touched = [*agent.seen, *house_rules.files_written(self.state)]
        rules = await house_rules.not_yet_given(self._workspace, self.state, touched)
        if self.state.position.agent is not agent:  # the user has skipped its instruction meanwhile
            return
        self._add_control_message(agent, rules)
        if not agent.retired:
            kind_of = partial(self._toolbox.kind_of, role=agent.started.role, state=self.state)
            await self._requester.take_turn(agent, kind_of)
        await self._workspace.sync(quick=True)  # the user may have edited files while the model was replying

    def _add_control_message(self, agent: Agent, rules: house_rules.Local) -> None:
        """Add what the agent must read before it replies. If its context window is full, have it hand over."""
        if agent.summarising:
            return
        if not context_window.is_full(agent):
            message = briefing.between_turns(self._run, agent, rules)
            if message:
                self._run.record(message)
        if not context_window.is_full(agent):  # that message may have filled it
            return
        if agent.turns and context_window.room(agent) >= context_window.SUMMARY_TOKENS:
            self._run.record(handover.ask_for_summary(self._run, agent))
        else:
            self._run.record(ev.AgentRetired("overflow"))

    async def _run_pending_calls(self) -> None:
        agent = self.state.position.agent
        while agent and agent.pending:
            await self._toolbox.run_call(self._call_context(agent, agent.pending[0]))
            agent = self.state.position.agent  # a call can end the agent's work

    # Which agent takes the turn

    async def _agent_for_turn(self) -> Agent | None:
        """Return the present agent or a fresh one. Return None if the user has just left it no work."""
        while self.state.agent_is_due:
            await self._requester.lookup.check_fallbacks()
            await self._requester.describe_model()
            if self.state.current:
                await self._gate.take_baseline()
                if self.state.setting_up:  # the setup agent comes first, and may have another model
                    continue
            elif self.state.reviewing and not self.state.review.batch:
                self._run.record(reviewing.next_batch(self.state))
            if not self.state.agent_is_due:
                break
            reason = self._reason_for_new_agent()
            if not reason:
                return self.state.position.agent
            await self._start_agent(reason)
        return None

    def _reason_for_new_agent(self) -> ev.StartReason | None:
        state = self.state
        agent = state.position.agent
        if agent is None:
            return "new"
        if state.edited_under_agent:
            return "edited"
        if agent.retired:
            return agent.retired
        settings_at_start = (agent.model.label, agent.started.model.api, agent.started.window, agent.started.effort)
        settings_now = (state.model.label, state.model.api, state.window, state.effort)
        if settings_at_start != settings_now:
            return "settings"
        return None

    async def _start_agent(self, reason: ev.StartReason) -> None:
        """Start an agent with an empty context window. Do nothing if the user changes the run meanwhile."""
        run = self._run
        state = self.state.snapshot()
        inputs = self._first_message_inputs()
        role = next_role(state)

        sections = {}
        progress = None
        previous_agent = state.position.agent
        if previous_agent:
            progress = handover.progress_of(run, previous_agent)
            sections["Your work so far"] = handover.restart_note(run, previous_agent, reason, progress)
        sections |= await self._section_on_checks(state, role)
        offer = await self._toolbox.offer(role.name, state, self._place)
        note = run.journal.get(progress) if progress else ""
        told = briefing.Told(await self._section_on_environment(state, role), sections | offer.sections, note)
        tools = {role.name: offer.tools}
        if state.planning:  # the planner is told how much room builders have
            tools["builder"] = (await self._toolbox.offer("builder", state, self._place)).tools
        attached = pictures.stored(run.journal, pictures.named_in(pictures.words_of(state, role), state.pictures))
        prepared = await self._workspace.call(lambda store: briefing.prepare(store, state, role, tools, told, attached))
        if self._first_message_inputs() != inputs:
            return

        started, first_message = briefing.start_agent(run, role, reason, prepared, progress)
        if context_window.is_full(Agent(started, [first_message])):
            tokens = started.tokens + first_message.tokens
            what = f"The first message alone takes about {tokens:,} tokens of a window of {started.window:,}."
            advice = f"Shorten or split the instruction, or {halts.larger_window(started.model)}."
            raise ModelFailed("window", f"{what} {advice}", "window", what)
        run.record(started, first_message)

    async def _section_on_checks(self, state: State, role: Role) -> dict[str, str]:
        """Return the section of the first message that says what will judge the work."""
        if state.current:
            names = "; ".join(await self._gate.check_names())
            return {"Checks that will judge it": clip(names, share(state, 2, 2000))}
        if state.setting_up:
            return await self._sections_for_setup(state)
        if role.sees_whole_store and self._workspace.store.files:
            overview = "\n".join(await self._gate.overview())
            return {"Projects and checks": clip(overview, share(state, 4, 4000))}
        return {}

    async def _sections_for_setup(self, state: State) -> dict[str, str]:
        assert state.setup.began
        finding = prompt("setup_was_asked_for")
        if state.setup.began.finding:
            finding = self._run.journal.get(state.setup.began.finding)
        users_text = await self._workspace.call(partial(users_text_of, state))
        recipe = state.setup.tried or text_in_force(users_text, state.setup.accepted)
        return {
            "What is wrong": clip(finding, share(state, 6, 5000)),
            "What detection has found": clip("\n".join(await self._gate.overview()), share(state, 4, 4000)),
            "The recipe so far": clip(recipe, share(state, 6, 6000)),
            "Files that may say how tests are run": surroundings.files_about_setup(self._workspace.store.files),
        }

    async def _section_on_environment(self, state: State, role: Role) -> dict[str, str]:
        if not state.start.domain.commands:
            return {}
        recipe = await self._gate.installer.recipe()
        is_sandboxed = self._gate.runners.are_sandboxed
        text = surroundings.environment(role.name, recipe.keys, state.settings, is_sandboxed=is_sandboxed)
        versions = await self._gate.installer.library_versions()
        return {
            "Commands and checks": clip(text, share(state, 5, 2500)),
            prompt("libraries"): shorten(versions, share(state, 2, 2000)),
        }

    def _first_message_inputs(self) -> object:
        """Return what a first message is made from, as a value that differs when the user has changed any of it."""
        state = self.state
        instruction = state.current
        wording = None
        if instruction:
            wording = (instruction.id, instruction.draft)
        return (
            wording,
            state.registry.replan,
            state.review.batch,
            state.setup.began,
            state.position.head,
            state.settings,
            state.model,
            state.window,
            state.notes_for("planner"),
        )

    # What the session asks for between steps

    def extend_program(self) -> None:
        """When no agent is due, add one last instruction for open requirements, or else the review's next stage."""
        state = self.state
        if state.needs_closing:
            unproven = tuple(requirement.id for requirement in state.unproven())
            draft = ev.Draft("Close the open requirements", prompt("closing"), unproven)
            instructions = state.registry.new_ids([draft])
            self._run.record(ev.Revised(instructions, None, "control", "No passing test shows these yet."))
        else:
            self._run.record(reviewing.next_stage(state))

    async def prepare_for_lanes(self) -> None:
        """Do what all lanes need, once, before they open."""
        await self._gate.runners.variables()
        await self._requester.lookup.check_fallbacks()
        if self.state.has_fallback:
            with suppress(Halt):  # each lane meets the same failure, and falls back by itself
                await self._requester.describe_model(quietly=True)
        else:
            await self._requester.describe_model()
        await self._gate.take_baseline()
        self._run.signal(Working(""))

    async def finish_lanes(self) -> None:
        """Update the packages in the user's folder when the last lane has landed."""
        await self._gate.installer.install_in_store()
