"""A control unit for each lane, in checkouts that pass from one lane to the next."""

from dataclasses import dataclass
from itertools import count

from l2mac_tui.machine.control import ControlUnit
from l2mac_tui.machine.requester import Requester
from l2mac_tui.parallel.landing import Branch, Landing
from l2mac_tui.parallel.lane_workspace import LaneRun, LaneWorkspace
from l2mac_tui.recording.run import Run
from l2mac_tui.store.checkouts.lane_store import LaneCheckout
from l2mac_tui.verification.gate import Gate
from l2mac_tui.workspace.checkouts import Checkouts, folder_of
from l2mac_tui.workspace.workspace import Workspace


@dataclass(frozen=True)
class LaneUnit:
    run: LaneRun
    workspace: LaneWorkspace
    landing: Landing
    control: ControlUnit


class LaneUnits:
    def __init__(self, run: Run, workspace: Workspace, requester: Requester, gate: Gate) -> None:
        self._run, self._workspace, self._requester, self._gate = run, workspace, requester, gate
        self.branch = Branch(workspace)
        self.by_lane: dict[str, LaneUnit] = {}
        self._spare: list[LaneCheckout] = []
        self._numbers = count(1)

    def of(self, name: str) -> LaneUnit:
        """Its workspace has yet to be filled."""
        if name not in self.by_lane:
            run, home, checkout = LaneRun(self._run, name), self._workspace, self._checkout()
            workspace = LaneWorkspace(run, home, checkout)
            landing = Landing(run, workspace, self.branch)
            proofs = Checkouts(run, home, f"{checkout.name}-proof")
            gate = self._gate.for_lane(run, workspace, proofs)
            control = ControlUnit(run, workspace, self._requester.for_lane(run), gate, proofs, landing)
            self.by_lane[name] = LaneUnit(run, workspace, landing, control)
        return self.by_lane[name]

    def _checkout(self) -> LaneCheckout:
        store = self._workspace.store
        return (
            self._spare.pop() if self._spare else LaneCheckout(store, folder_of(store) / f"lane-{next(self._numbers)}")
        )

    def retire(self, *, but: set[str]) -> None:
        for name in self.by_lane.keys() - but:
            workspace = self.by_lane.pop(name).workspace
            workspace.thread.submit(workspace.let_go)
            if len(self._spare) < self._still_to_open():
                self._spare.append(workspace.checkout)
            else:
                workspace.thread.submit(workspace.checkout.discard)
                self._spare.insert(0, workspace.checkout)

    def _still_to_open(self) -> int:
        return sum(item.is_open and item.id not in self.by_lane for item in self._run.state.registry.instructions)
