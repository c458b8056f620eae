"""A package's scripts, taken apart: so that one failing step hides no other, and none rewrites the user's files."""

import re
import shlex
from collections.abc import Iterator, Mapping

from l2mac_tui.evaluator.projects.manifests import fits

# Between top-level &&. An escaped quote opens nothing.
_STEP = re.compile(r"""(?:\\[\\"]|'[^']*'|"(?:\\.|[^"\\])*"|\([^()]*\)|(?<!&)&(?!&)|[^&])+""")
_GUARD = re.compile(r"(cd|test|\[) ")  # what follows one of these must not run unless it succeeds
_ONE_SCRIPT = re.compile(
    r"(?:npm|pnpm|yarn|bun(?= run))(?: (?:-s|--silent|run|run-script))* (?P<name>[\w:.-]+)"
    r"(?: (?:-s|--silent))?(?: --)?(?P<fixing> --(?:fix|write))?"
)
_SEVERAL_SCRIPTS = re.compile(r"(?:run-[sp]|npm-run-all) (?P<words>.+)")
_FIXES = re.compile(r" --(fix|write|apply)(-unsafe)?(?![\w=-])")
_PRETTIER_WRITES = re.compile(r"((?:^|[&;|])(?>[^&;|]*?\bprettier\b)[^&;|]*) (--write|-w)(?![\w=-])")


def steps_of(scripts: Mapping[str, str], name: str, callers: tuple[str, ...] = ()) -> Iterator[str]:
    """The commands of a script, of its hooks and of the scripts that it calls, in order."""
    for script in (f"pre{name}", name, f"post{name}"):
        steps = [step.strip() for step in _STEP.findall(scripts.get(script, "")) if step.strip()]
        for at, step in enumerate(steps):
            if _GUARD.match(step):
                yield f"({' && '.join(steps[at:])})"
                break
            called = _called(scripts, step)
            if not called or {*callers, name}.intersection(called):
                yield step
                continue
            for other in called:
                yield from steps_of(scripts, other, (*callers, name))


def _called(scripts: Mapping[str, str], step: str) -> list[str]:
    if found := _SEVERAL_SCRIPTS.fullmatch(step):
        patterns = [word.strip("'\"") for word in found["words"].split() if not word.startswith("-")]
        return [name for pattern in patterns for name in scripts if fits(name, pattern)]
    found = _ONE_SCRIPT.fullmatch(step)
    return [found["name"]] if found and found["name"] in scripts and not found["fixing"] else []


def without_fixing(step: str) -> str:
    return _FIXES.sub("", _PRETTIER_WRITES.sub(r"\1 --check", step))


def every_step(steps: list[str]) -> str:
    """A command that runs them all, and fixes nothing. Each step that fails says so, as a linter would."""
    if len(steps) == 1:
        return without_fixing(steps[0])
    lines = ["failed=0"]
    for step in map(without_fixing, steps):
        complaint = shlex.quote(f"package.json: error: this step failed: {step}")
        lines.append(f"{{ {step}\n}} || {{ failed=1; echo; echo {complaint}; }}")
    return "\n".join([*lines, "exit $failed"])
