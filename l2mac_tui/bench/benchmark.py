"""Runs a suite's problems one after another, under one limit on cost, and scores each checkpoint."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.bench import copies, humaneval, paper, results, secrecy, slopcodebench, table, unattended
from l2mac_tui.bench.results import Row, Spent
from l2mac_tui.bench.suite import Problem, Work
from l2mac_tui.config.settings import Settings
from l2mac_tui.domains import load_domain
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.journal.records import Usage
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program.drafts import draft_of
from l2mac_tui.reports.report import money
from l2mac_tui.session import launch
from l2mac_tui.store.worktree.lock import Held, WriterLock
from l2mac_tui.text import brief_list, count, one_line

SUITES = {"slopcodebench": slopcodebench.SUITE, "paper": paper.SUITE, "humaneval": humaneval.SUITE}
_MOST_REPEATS = 1000


@dataclass(frozen=True)
class Order:
    """This is what the user has asked for."""

    suite: str
    data: Path
    folder: Path
    settings: Settings
    only: Sequence[str] = ()
    baseline: bool = False
    repeats: int = 1


class _Step(NamedTuple):
    """A step is one checkpoint of one repeat of a problem, and so one run."""

    problem: Problem
    repeat: int
    number: int  # of the checkpoint, and of its run in the folder
    checkpoint: str

    @property
    def key(self) -> tuple[str, int, str]:
        return self.problem.name, self.repeat, self.checkpoint


class Benchmark:
    def __init__(self, order: Order, say: Callable[[str], None]) -> None:
        """Refuse whatever can be refused before anything is written or spent."""
        self._order = order
        self._say = say
        self._suite = SUITES[order.suite]
        self._problems = self._load_problems()
        self._steps = _steps_of(_chosen(self._problems, order.only), order.repeats)
        self._settings = secrecy.closed_settings(order.settings)
        secrecy.check_hidden(self._suite, order.data, order.folder)
        launch.check_models(self._settings.choices, self._settings)
        self._results = results.load(order.folder, order.suite, self._settings)
        self._spent: dict[tuple[Path, int], Usage] = {}  # by each run's folder and number

    def _load_problems(self) -> list[Problem]:
        data = self._order.data
        problems = self._suite.load(data) if data.exists() else []
        if not problems:
            raise Refusal(f"{data} has no problem of {self._order.suite}. The data is from: {self._suite.source}")
        if len({_folder_name(problem) for problem in problems}) < len(problems):
            raise Refusal(f"Two problems in {data} have the same name.")
        return problems

    def table(self) -> str:
        """Return the table of all of the folder's results, also those of earlier commands."""
        checkpoints = {problem.name: len(problem.tasks) for problem in self._problems}
        return table.render(self._order.suite, self._suite.measure, self._results.results, checkpoints)

    async def run(self) -> None:
        """Take each step that has no score yet. Raise Halt if one needs the user."""
        folder = self._order.folder
        try:
            lock = WriterLock(folder / "scoring" / "lock")
        except Held as error:
            raise Refusal(f"Another `bench` is at work in {folder}. Wait for it, or choose another with -C.") from error
        try:
            self._results = results.load(folder, self._order.suite, self._settings)  # now that nobody can change them
            await self._take_steps()
        finally:
            lock.release()

    async def _take_steps(self) -> None:
        rows = [row for row in self._results.results if row.baseline == self._order.baseline]
        scored = {(row.problem, row.repeat, row.checkpoint): row for row in rows}
        for step in self._steps:
            self._recall_spending(step, scored.get(step.key))

        prepared = None
        for position, step in enumerate(self._steps, 1):
            if step.key in scored:
                continue
            self._say(f"[{position}/{len(self._steps)}] {self._name_of(step)}")
            if step.problem is not prepared:
                await step.problem.prepare(self._scratch_of(step), self._settings)
                prepared = step.problem
            row = await self._take(step)
            self._results.results.append(row)
            self._results.save(self._order.folder)
            self._say_score(row)
            if step.number == len(step.problem.tasks):
                self._clean_up(step)
                prepared = None

    async def _take(self, step: _Step) -> Row:
        spec = self._spec_of(step)
        self._results.save(self._order.folder)  # from here on, the settings are fixed
        if not unattended.state_so_far(spec.root, step.number):
            self._open_folder(step, spec)
        state, halt = await self._run_within_limit(spec, step.number, step.problem)
        review = partial(self._judge, step, state)
        work = Work(spec.root, state.position.head, self._scratch_of(step), spec.settings, review)
        score = await step.problem.score(step.checkpoint, work)
        return Row(
            problem=step.problem.name,
            checkpoint=step.checkpoint,
            baseline=self._order.baseline,
            repeat=step.repeat,
            passed=score.passed,
            total=score.total,
            measures=score.measures,
            halt=halt,
            usage=Spent.of(state.spending.total),
            judge_usage=Spent.of(self._spent.get((self._judges_store_of(step), 1), Usage())),
            folder=spec.root.relative_to(self._order.folder).as_posix(),
        )

    def _open_folder(self, step: _Step, spec: launch.RunSpec) -> None:
        if step.number == 1:
            copies.new_repository(spec.root)
            step.problem.fill(spec.root)
        elif unattended.state_so_far(spec.root, step.number - 1):
            copies.set_broken_recipe_aside(spec.root)
        else:
            raise Refusal(f"{spec.root} has lost its earlier checkpoints. Take its rows out of {results.FILE}.")

    async def _judge(self, step: _Step, built: State) -> State:
        """Have a reviewer try a copy. It gets the same task and window for both sides, and its faults are not fixed."""
        spec = self._judges_spec_of(step)
        if not unattended.state_so_far(spec.root, 1):
            copies.copy_commit(self._store_of(step), built.position.head, spec.root)
        judged, halt = await self._run_within_limit(spec, 1, step.problem)
        if halt:
            self._say(f"    The judge gave up, so what it has not seen counts as missing: {halt}")
        return judged

    # The limit on cost

    def _recall_spending(self, step: _Step, row: Row | None) -> None:
        own = (self._store_of(step), step.number)
        judges = (self._judges_store_of(step), 1)
        if row:
            self._spent |= {own: row.usage.as_usage(), judges: row.judge_usage.as_usage()}
            return
        for root, number in (own, judges):
            if state := unattended.state_so_far(root, number):
                self._spent[root, number] = state.spending.total

    async def _run_within_limit(self, spec: launch.RunSpec, number: int, problem: Problem) -> unattended.Ending:
        """Give the run what all the others have left of the limits."""
        settings = self._settings
        others = sum((usage for run, usage in self._spent.items() if run != (spec.root, number)), Usage())
        left = {
            "max_cost": max(settings.max_cost - others.cost, 0),
            "max_tokens": max(settings.max_tokens - others.unpriced, 0),
        }
        spec = replace(spec, settings=spec.settings.model_copy(update=left))
        try:
            ending = await unattended.run_to_its_end(spec, number, self._say_progress, may_install=problem.may_install)
        except Halt as halt:
            limits = {"cost": f"${settings.max_cost:g}", "tokens": f"{settings.max_tokens:,} tokens"}
            if halt.kind not in limits:
                raise
            reason = f"The next request could pass the limit of {limits[halt.kind]}. Raise it with --max-{halt.kind}."
            raise Halt(halt.kind, reason) from halt
        self._spent[spec.root, number] = ending.state.spending.total
        return ending

    # The runs and their folders

    def _spec_of(self, step: _Step) -> launch.RunSpec:
        task = step.problem.tasks[step.checkpoint]
        settings = self._settings
        if not step.problem.may_install:
            settings = settings.model_copy(update={"allow_network": False})
        domain = load_domain("codebase")
        spec = launch.RunSpec(
            self._store_of(step), task, domain, settings, allow_dirty=True, replace_unfinished=True, trial="whole"
        )
        if not self._order.baseline:
            return spec
        # An instruction is never cut to fit, as a task is.
        alone = settings.model_copy(update={"review": False, "mutants": 0, "parallel": 1})
        program = (draft_of(task, "Do the whole task"),)
        return replace(spec, task="Your instruction is the whole task.", program=program, settings=alone, trial="alone")

    def _judges_spec_of(self, step: _Step) -> launch.RunSpec:
        task = step.problem.tasks[step.checkpoint]
        settings = self._settings.model_copy(update={"review": False, "context_window": None})
        root = self._judges_store_of(step)
        return launch.RunSpec(root, task, load_domain("codebase"), settings, allow_dirty=True, trial="judge")

    def _store_of(self, step: _Step) -> Path:
        side = table.name_of_side(self._order.baseline)
        return self._order.folder / "runs" / _folder_name(step.problem) / f"{side}-{step.repeat}"

    def _judges_store_of(self, step: _Step) -> Path:
        store = self._store_of(step)
        return store.with_name(f"{store.name}-judge-{step.number}")

    def _scratch_of(self, step: _Step) -> Path:
        return self._order.folder / "scoring" / f"{_folder_name(step.problem)}-{self._store_of(step).name}"

    def _clean_up(self, step: _Step) -> None:
        """Remove the hidden tests' copy and the environments. The runs stay, for the user to look at."""
        scratch = self._scratch_of(step)
        for folder in (*scratch.glob("*"), scratch):
            copies.discard(folder)
        copies.discard_cache(self._store_of(step))
        copies.discard_cache(self._judges_store_of(step))

    # Progress

    def _name_of(self, step: _Step) -> str:
        parts = [step.problem.name]
        if len(step.problem.tasks) > 1:
            parts.append(step.checkpoint)
        if self._order.repeats > 1:
            parts.append(f"repeat {step.repeat}")
        return ", ".join(parts)

    def _say_progress(self, text: str) -> None:
        self._say(f"    {text}")

    def _say_score(self, row: Row) -> None:
        if row.halt:
            self._say(f"    It gave up: {one_line(row.halt)}")
        total = sum(self._spent.values(), Usage())
        self._say(f"    {row.passed} of {row.total}. So far: {count(total.requests, 'request')}, {money(total)}")


def _folder_name(problem: Problem) -> str:
    return re.sub(r"[^\w-]+", "-", problem.name)


def _chosen(problems: list[Problem], names: Sequence[str]) -> list[Problem]:
    known = [problem.name for problem in problems]
    unknown = [name for name in names if name not in known]
    if unknown:
        raise Refusal(f"There is no problem {brief_list(unknown)}. There are: {brief_list(known, 40)}.")
    return [problem for problem in problems if problem.name in names or not names]


def _steps_of(problems: list[Problem], repeats: int) -> list[_Step]:
    """Order the steps so that every problem has had its first repeat before any has its second."""
    if not 1 <= repeats <= _MOST_REPEATS:
        raise Refusal(f"--repeat: give a number from 1 to {_MOST_REPEATS:,}.")
    steps = []
    for repeat in range(1, repeats + 1):
        for problem in problems:
            steps += [_Step(problem, repeat, number, name) for number, name in enumerate(problem.tasks, 1)]
    return steps
