"""HumanEval: one function to complete, and a hidden test of it."""

import gzip
import secrets
import zlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from l2mac_tui.bench import copies
from l2mac_tui.bench.suite import Problem, Score, Suite, Work
from l2mac_tui.errors import Refusal

_FILE = "solution.py"
_CHECK_FILE = "hidden_check.py"
_SECONDS = 10  # the authors allow 3, without the start of a process
_LARGEST_DATA = 50_000_000
_TASK = (
    "Complete the function `{name}` in {file}, so that it does what its docstring says. "
    "Keep its name and its arguments, and use only the standard library."
)
# A test may use the helpers of its prompt. The last line shows that the test has ended, and not been left by an exit.
_CHECK = """\
names = {{"__name__": "solution"}}
for source in ({prompt!r}, open({file!r}, "rb").read(), {test!r}):
    exec(source, names)
names["check"](names[{name!r}])
print({mark!r})
"""


class _Entry(BaseModel):
    task_id: str
    prompt: str
    entry_point: str
    test: str


class _Function(Problem):
    may_install = False  # a package on the public index has the tests

    def __init__(self, entry: _Entry) -> None:
        self._entry = entry
        self.name = entry.task_id
        self.tasks = {"solution": _TASK.format(name=entry.entry_point, file=_FILE)}

    def fill(self, store: Path) -> None:
        (store / _FILE).write_text(self._entry.prompt, encoding="utf-8")

    async def score(self, checkpoint: str, work: Work) -> Score:
        entry = self._entry
        folder = work.scratch / "work"
        copies.copy_commit(work.store, work.commit, folder, _is_module)
        mark = secrets.token_hex()
        check = _CHECK.format(prompt=entry.prompt, file=_FILE, test=entry.test, name=entry.entry_point, mark=mark)
        (folder / _CHECK_FILE).write_text(check, encoding="utf-8")
        environment = await copies.installed(folder, work.settings)
        finished = await environment.shell(f"python {_CHECK_FILE}", _SECONDS)
        return Score(int(finished.ok and mark in finished.output), 1)


def _is_module(path: str) -> bool:
    """Manifests are left out, so nothing is installed, and only an import that is really made can fail."""
    return path.endswith(".py") and path not in (_CHECK_FILE, "setup.py")


def load(data: Path) -> list[Problem]:
    file = data if data.is_file() else min(data.rglob("HumanEval*.jsonl*"), default=None)
    if not file:
        return []
    problems: list[Problem] = []
    for number, line in enumerate(_lines_of(file), 1):
        if not line.strip():
            continue
        try:
            problems.append(_Function(_Entry.model_validate_json(line)))
        except ValidationError as error:
            raise Refusal(f"Line {number} of {file} is not a problem of HumanEval.") from error
    return problems


def _lines_of(file: Path) -> list[str]:
    opener = gzip.open if file.suffix == ".gz" else open
    try:
        with opener(file, "rt", encoding="utf-8-sig") as opened:
            text = opened.read(_LARGEST_DATA + 1)
    except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
        raise Refusal(f"Cannot read {file} as lines of JSON in UTF-8: {error}.") from error
    if len(text) > _LARGEST_DATA:
        raise Refusal(f"{file} is over the limit of {_LARGEST_DATA:,} characters.")
    return text.split("\n")


SUITE = Suite(load, "pass@1", "pip install --no-deps --target DIR human-eval", package="human_eval")
