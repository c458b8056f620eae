"""Gives each agent one environment, and closes it when that agent's work ends or is rolled back."""

from l2mac_tui.environment.environments import Environments, OpenEnvironment
from l2mac_tui.environment.runner import Runner
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.recording.run import MainRun

_OUTSIDE = ", outside"


def _owner_in(state: State) -> str | None:
    """Name who has the environment now. A reviewer or a setup agent hands its own on, as it does its copy."""
    agent = state.position.agent
    if not agent:
        return None
    if agent.started.role == "setup":
        return f"setup {state.setup.began_at} {state.setup.tries}"
    if agent.started.role == "reviewer" and state.review.batch:
        return f"review {state.review.batch.seq}"
    return agent.key


class AgentEnvironments:
    def __init__(self, run: MainRun, environments: Environments) -> None:
        self._run = run
        self._environments = environments
        self._by_owner: dict[str, OpenEnvironment] = {}
        run.observers.append(self._follow)

    def current(self, state: State) -> OpenEnvironment | None:
        """Return the environment of the agent at work in this state, if it has one."""
        return self._by_owner.get(_owner_in(state) or "")

    async def open(self, state: State, runner: Runner, *, for_users_servers: bool = False) -> OpenEnvironment:
        """Return the agent's environment, which is opened for its first command.

        The MCP servers that run outside the sandbox have a second one, which ends with the first.
        """
        owner = _owner_in(state)
        assert owner
        if for_users_servers:
            owner += _OUTSIDE
        assert state.position.agent
        opened = self._by_owner.get(owner)
        if opened and opened.supervisor.environment.is_private == runner.sandboxed:
            return opened
        self._close(owner)
        await self._environments.wait_until_closed()  # on the bare host, an earlier agent's server has its port
        self._by_owner[owner] = await runner.open_environment(state.position.agent.started.job)
        return self._by_owner[owner]

    def take_whether_loose(self, state: State) -> bool:
        """Tell whether a builder's processes have run between its commands, since the last call."""
        opened = self.current(state)
        return state.current is not None and opened is not None and opened.supervisor.take_whether_loose()

    def stop_what_uses_files(self, state: State, why: str) -> None:
        """Stop the agent's processes, apart from its databases. It is told why at its next command."""
        opened = self.current(state)
        if not opened:
            return
        for lasting in opened.supervisor.running_in_store:
            lasting.process.kill(f"stopped: {why}")

    def _follow(self, event: ev.Event) -> None:
        if not self._by_owner:
            return
        state = self._run.state
        owners = set()
        if not isinstance(event, ev.RolledBack):  # its databases and servers would be ahead of the files
            owners = {_owner_in(state.in_lane(name)) for name in (None, *state.lanes)}
        for owner in list(self._by_owner):
            if owner.removesuffix(_OUTSIDE) not in owners:
                self._close(owner)
        if isinstance(event, ev.InLane) and isinstance(event.event, ev.CaughtUp):
            self.stop_what_uses_files(state.in_lane(event.lane), "your files have taken in other work")

    def _close(self, owner: str) -> None:
        if owner in self._by_owner:
            self._environments.begin_to_close(self._by_owner.pop(owner))
            self._environments.on_change()
