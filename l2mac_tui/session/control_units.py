"""Puts the control units together: one for the user's work tree, and one for each lane."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from l2mac_tui.environment.consent import Consent
from l2mac_tui.llm.model_protocol import Models
from l2mac_tui.machine.acp_sessions import AcpSessions
from l2mac_tui.machine.control import ControlUnit
from l2mac_tui.machine.rate_limiter import RateLimiter
from l2mac_tui.machine.requester import Requester
from l2mac_tui.parallel.landing import Branch, Landing
from l2mac_tui.parallel.lane_run import LaneRun
from l2mac_tui.parallel.lane_workspace import LaneWorkspace
from l2mac_tui.recording.run import MainRun
from l2mac_tui.store.checkouts.lane_store import LaneCheckout
from l2mac_tui.tools.toolbox import Toolbox
from l2mac_tui.tools.toolset import Toolset
from l2mac_tui.verification.gate import Gate
from l2mac_tui.workspace.checkouts import Checkouts, folder_of
from l2mac_tui.workspace.direct_ending import DirectEnding
from l2mac_tui.workspace.main_workspace import MainWorkspace
from l2mac_tui.workspace.runners import Runners


@dataclass(frozen=True)
class LaneUnit:
    run: LaneRun
    workspace: LaneWorkspace
    landing: Landing
    control: ControlUnit


def _toolsets(consent: Consent) -> Iterator[Toolset]:
    # These would delay the first frame.
    from l2mac_tui.tools.built_in import BuiltInTools
    from l2mac_tui.tools.servers.toolset import ServerTools

    yield BuiltInTools()
    yield ServerTools(consent)


class ControlUnits:
    def __init__(
        self, run: MainRun, workspace: MainWorkspace, models: Models, limiter: RateLimiter, consent: Consent
    ) -> None:
        self._run = run
        self._workspace = workspace
        self._models = models
        self._limiter = limiter
        self.runners = Runners(run, workspace, consent)
        self._probed: dict[object, bool] = {}
        self._spare: list[LaneCheckout] = []  # checkouts pass from one lane to the next
        self._numbers = count(1)
        self.toolbox = Toolbox(_toolsets(consent))
        self.branch = Branch(workspace)
        self.by_lane: dict[str, LaneUnit] = {}
        self.checkouts = Checkouts(run, workspace)
        self.sessions = AcpSessions(run, models)
        self.requester = Requester(run, models, limiter, self.sessions)
        self.gate = Gate(run, workspace, self.runners, self.checkouts, self._probed)
        ending = DirectEnding(run)
        self.main = ControlUnit(run, workspace, self.requester, self.toolbox, self.gate, self.checkouts, ending)

    def of(self, name: str) -> LaneUnit:
        """Return the lane's unit. The workspace of a new one has yet to be filled."""
        if name not in self.by_lane:
            self.by_lane[name] = self._new_unit(name)
        return self.by_lane[name]

    def _new_unit(self, name: str) -> LaneUnit:
        run = LaneRun(self._run, name)
        checkout = self._checkout()
        workspace = LaneWorkspace(run, self._workspace, checkout)
        landing = Landing(run, workspace, self.branch)
        checkouts = Checkouts(run, self._workspace, f"{checkout.name}-proof")
        requester = Requester(run, self._models, self._limiter, self.sessions)
        gate = Gate(run, workspace, self.runners, checkouts, self._probed)
        control = ControlUnit(run, workspace, requester, self.toolbox, gate, checkouts, landing)
        return LaneUnit(run, workspace, landing, control)

    def _checkout(self) -> LaneCheckout:
        if self._spare:
            return self._spare.pop()
        store = self._workspace.store
        return LaneCheckout(store, folder_of(store) / f"lane-{next(self._numbers)}")

    def retire(self, *, but: set[str]) -> None:
        """Drop the other lanes' units. Their checkouts keep their files only if another lane will need them."""
        for name in self.by_lane.keys() - but:
            workspace = self.by_lane.pop(name).workspace
            workspace.release()
            if len(self._spare) < self._still_to_open():
                self._spare.append(workspace.checkout)
            else:
                self._workspace.thread.submit(workspace.checkout.discard)
                self._spare.insert(0, workspace.checkout)

    def _still_to_open(self) -> int:
        return sum(item.is_open and item.id not in self.by_lane for item in self._run.state.registry.instructions)
