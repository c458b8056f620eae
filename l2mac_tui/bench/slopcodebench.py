"""SlopCodeBench: a program whose specification grows at each checkpoint, with hidden tests for each."""

import re
import shlex
import shutil
from importlib import metadata
from pathlib import Path

import yaml
from pydantic import BaseModel, PositiveFloat, ValidationError

from l2mac_tui.bench import copies
from l2mac_tui.bench.suite import Problem, Score, Suite, Work
from l2mac_tui.config.recipe import RECIPE_FILE
from l2mac_tui.config.settings import Settings
from l2mac_tui.environment.resources import Resources
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.evaluator.checks.output import excerpt
from l2mac_tui.evaluator.checks.results import Reader
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded, one_line, read_input

_TESTS = ".evaluation_tests"  # where the authors' runner puts them in the work
_REPORT = f"{_TESTS}/report.xml"
_ASSUMED_PACKAGES = ("jsonschema", "deepdiff")  # that runner always has these, so a problem need not list them
_OPENING_COMMENT = re.compile(r"\A\s*<!--.*?-->\s*", re.DOTALL)
_COLLECTED = re.compile(r"^(\d+) tests? collected", re.MULTILINE)
_SECONDS_TO_START = 120
_FIRST = "Write a Python program that does all that this specification says."
_LATER = "Extend the program in this folder, so that it also does all that this specification says."
_HOW_IT_RUNS = "It is run as `python {file}`. List any packages that it needs in requirements.txt."


class _Checkpoint(BaseModel):
    order: int
    timeout: PositiveFloat | None = None
    include_prior_tests: bool = True


class _Asset(BaseModel):
    path: str


class _Config(BaseModel):
    entry_file: str
    checkpoints: dict[str, _Checkpoint]
    timeout: PositiveFloat = 30  # seconds, for one test
    test_dependencies: list[str] = []
    static_assets: dict[str, _Asset] = {}


class _Program(Problem):
    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self._folder = folder
        self._config = _read_config(folder / "config.yaml")
        self._entry_file = f"{self._config.entry_file.removesuffix('.py')}.py"
        checkpoints = self._config.checkpoints
        in_order = sorted(checkpoints, key=lambda name: checkpoints[name].order)
        self.tasks = {name: self._task_of(name, is_first=name == in_order[0]) for name in in_order}
        self._assets = {name: self._place_of(asset) for name, asset in self._config.static_assets.items()}
        self._tools = Resources()

    def _task_of(self, checkpoint: str, *, is_first: bool) -> str:
        if not (self._folder / "tests" / f"test_{checkpoint}.py").is_file():
            raise Refusal(f"{self._folder} lacks tests/test_{checkpoint}.py. Download the problem again.")
        text = read_input(self._folder / f"{checkpoint}.md", "specification")
        text = _OPENING_COMMENT.sub("", text)
        text = text.replace("%%%ENTRYPOINT:entry_file%%%", self._entry_file)
        text = text.replace("%%%ENTRYPOINT:entry_command%%%", f"python {self._entry_file}")
        return f"{_FIRST if is_first else _LATER} {_HOW_IT_RUNS.format(file=self._entry_file)}\n\n{text}"

    def _place_of(self, asset: _Asset) -> Path:
        """Return the folder of some data that agents are given. It must not hold the tests or a solution."""
        place = (self._folder / asset.path).resolve()
        is_hidden = place.name.startswith(("tests", "solution"))
        if is_hidden or place.parent != self._folder.resolve() or not place.is_dir():
            raise Refusal(f"{self._folder}: the static asset {one_line(asset.path)} is not a folder of data there.")
        return place

    def fill(self, store: Path) -> None:
        for place in self._assets.values():
            shutil.copytree(place, store / place.name)
        ignored = "".join(f"/{place.name}/\n" for place in self._assets.values())
        disk.save(store / ".git/info/exclude", ignored.encode())

    async def prepare(self, scratch: Path, settings: Settings) -> None:
        """Give the tests an environment of their own, so that their packages cannot stand in for the program's."""
        folder = scratch / "tools"
        copies.new_repository(folder)
        (folder / "requirements.txt").write_text("\n".join(self._test_packages()), encoding="utf-8")
        plugin = metadata.distribution("pytest-timeout").locate_file("pytest_timeout.py")
        shutil.copy(str(plugin), folder)  # lent, so that most problems need no download
        tools = await copies.installed(folder, settings)
        if tools.complaints:
            raise Halt("checks", f"The tests of {self.name} cannot run. {tools.complaints}")
        python = tools.resources.path[0] / "python"
        self._tools = Resources(variables={"TESTS_PYTHON": str(python)}, readable=(folder, *tools.resources.readable))

        copies.new_repository(scratch / "work")
        empty = await copies.installed(scratch / "work", settings)
        await self._count_tests(empty, next(iter(self.tasks)))

    def _test_packages(self) -> list[str]:
        sources = "".join(decoded(file.read_bytes()) for file in (self._folder / "tests").glob("*.py"))
        assumed = [name for name in _ASSUMED_PACKAGES if re.search(rf"\b(import|from) {name}\b", sources)]
        return ["pytest", *assumed, *(name for name in self._config.test_dependencies if name != "pytest-timeout")]

    async def score(self, checkpoint: str, work: Work) -> Score:
        folder = work.scratch / "work"
        ours = {RECIPE_FILE, _TESTS, *(place.name for place in self._assets.values())}
        copies.copy_commit(work.store, work.commit, folder, lambda path: path.partition("/")[0] not in ours)
        self.fill(folder)
        environment = await copies.installed(folder, work.settings)
        total = await self._count_tests(environment, checkpoint)

        seconds = self._config.checkpoints[checkpoint].timeout or self._config.timeout
        command = f"{self._pytest(checkpoint, folder)} --timeout={seconds} --tb=no --junitxml={_REPORT}"
        await environment.shell(command, total * seconds + _SECONDS_TO_START, self._tools)
        try:
            tests = Reader(folder, "", (), str).junit(disk.bytes_at(folder, _REPORT))
        except ValueError:  # the program has brought the tests down with it
            return Score(0, total)
        return Score(len(tests.passed), total)

    async def _count_tests(self, environment: copies.Installed, checkpoint: str) -> int:
        """Put the tests in place, and count them. A test that is skipped or never reached counts as failed."""
        folder = environment.runner.root
        shutil.copytree(self._folder / "tests", folder / _TESTS, ignore=shutil.ignore_patterns("__pycache__"))
        for name, place in self._assets.items():
            shutil.copytree(place, folder / _TESTS / "assets" / name, dirs_exist_ok=True)
        command = f"{self._pytest(checkpoint, folder)} --collect-only"
        finished = await environment.shell(command, _SECONDS_TO_START, self._tools)
        found = _COLLECTED.search(finished.output)
        if not finished.ok or not found:
            raise Halt("checks", f"The tests of {self.name} cannot start:\n{excerpt(finished.output)}")
        return int(found[1])

    def _pytest(self, checkpoint: str, folder: Path) -> str:
        """Return the command for a checkpoint's tests. It takes no settings, plugins or modules from the work."""
        names = list(self.tasks)
        scored = [checkpoint]
        if self._config.checkpoints[checkpoint].include_prior_tests:
            scored = names[: names.index(checkpoint) + 1]
        words = ["-P", "-m", "pytest", "-q", "-c", "/dev/null", "--rootdir=.", f"--confcutdir={_TESTS}"]
        words += ["-p", "pytest_timeout", "-p", "no:cacheprovider", "--disable-warnings", f"--checkpoint={checkpoint}"]
        words += [f"{_TESTS}/test_{name}.py" for name in scored]
        program = shlex.quote(" " + shlex.quote(str(folder / self._entry_file)))
        # Some tests change the folder or the PATH, so both halves of the entry point are whole paths.
        entry_point = f'"$(printf %q "$(command -v python || echo python)")"{program}'
        return f'"$TESTS_PYTHON" {shlex.join(words)} --entrypoint={entry_point}'


def _read_config(file: Path) -> _Config:
    try:
        config = _Config.model_validate(yaml.safe_load(read_input(file, "problem's file")))
    except yaml.YAMLError as error:
        raise Refusal(f"{file} is not valid YAML: {one_line(str(error))}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        raise Refusal(f"{file}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from error
    if not config.checkpoints:
        raise Refusal(f"{file} lists no checkpoints.")
    return config


def load(data: Path) -> list[Problem]:
    files = [*data.glob("config.yaml"), *sorted(data.glob("*/config.yaml"))]
    return [_Program(file.parent) for file in files if any(file.parent.glob("checkpoint_*.md"))]


SUITE = Suite(load, "Hidden tests", "a clone of github.com/gabeorlanski/scb-problems")
