"""The part of the state that remembers the project's tests, and which requirements they prove."""

from dataclasses import dataclass, field, replace
from typing import Literal

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.copying import shallow_copy

# How a requirement's tests did on the files from before its instruction.
Proof = Literal["failed_before", "passed_before"]


@dataclass(slots=True)
class TestMemory:
    """This is what the checks have shown over the run. It moves at the baseline and when an instruction completes."""

    baseline: ev.Checked | None = None
    baseline_is_refused: bool = False  # the last try at a baseline found a blind suite
    known_problems: ev.Blob | None = None
    per_test_results: bool = False  # some check has reported its tests one by one

    # These hold the ids of tests.
    flaky: set[str] = field(default_factory=set)
    ever_passed: set[str] = field(default_factory=set)
    known_failures: set[str] = field(default_factory=set)
    original: set[str] = field(default_factory=set)  # the tests from before the run, by their present ids
    skipped: set[str] = field(default_factory=set)  # skipped before the run
    empty: set[str] = field(default_factory=set)  # any code would pass them
    outdated: set[str] = field(default_factory=set)  # the run wrote them for a requirement that has changed since
    to_remove: set[str] = field(default_factory=set)  # their requirement was taken out of the task
    successors: dict[str, str] = field(default_factory=dict)  # the present id for each that an instruction changed
    removed: dict[str, str] = field(default_factory=dict)  # each with the reason for removing it

    # These are by requirement.
    evidence: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the tests that agents linked to it
    failed_before: dict[str, tuple[str, ...]] = field(default_factory=dict)  # those that failed on the earlier files
    untried: dict[str, str] = field(default_factory=dict)  # why its tests were not run on the earlier files

    loosened: dict[str, ev.Loosened] = field(default_factory=dict)  # by name
    weakened_by: list[str] = field(default_factory=list)  # instructions after which a test asks less than it did
    is_compared: bool = True  # the tests from before those instructions have been run on the present code

    def knows(self, test: str) -> bool:
        return test in self.ever_passed or test in self.known_failures or test in self.skipped

    def copy(self) -> "TestMemory":
        return shallow_copy(self)

    def proof_of(self, requirement: str) -> Proof | None:
        """Return None if the requirement has no tests, or they were not run on the earlier files."""
        if not self.evidence.get(requirement) or requirement not in self.failed_before:
            return None
        if self.failed_before[requirement]:
            return "failed_before"
        return "passed_before"

    def not_needed_for(self, requirements: set[str]) -> set[str]:
        """Return the tests that are or were linked to some requirement, but to none of these."""
        needed: set[str] = set()
        others = set(self.outdated)
        for requirement, tests in self.evidence.items():
            if requirement in requirements:
                needed.update(tests)
            else:
                others.update(tests)
        return others - needed

    def forget_proof(self, requirement: str) -> None:
        """Forget what showed a requirement, now that it asks for something else."""
        self.outdated.update(set(self.evidence.pop(requirement, ())) - self.original)
        self.failed_before.pop(requirement, None)
        self.untried.pop(requirement, None)

    def rename(self, new_ids: dict[str, str]) -> None:
        """Remember these tests by their new ids."""
        if not new_ids:
            return

        def renamed(test: str) -> str:
            return new_ids.get(test, test)

        self.ever_passed = set(map(renamed, self.ever_passed))
        self.known_failures = set(map(renamed, self.known_failures))
        self.skipped = set(map(renamed, self.skipped))
        self.original = set(map(renamed, self.original))
        self.empty = set(map(renamed, self.empty))
        self.outdated = set(map(renamed, self.outdated))
        self.to_remove = set(map(renamed, self.to_remove))
        self.successors = {old: renamed(new) for old, new in self.successors.items()}
        self.loosened = {renamed(name): replace(each, name=renamed(name)) for name, each in self.loosened.items()}
        self.evidence = {name: tuple(map(renamed, ids)) for name, ids in self.evidence.items()}
        self.failed_before = {name: tuple(map(renamed, ids)) for name, ids in self.failed_before.items()}
