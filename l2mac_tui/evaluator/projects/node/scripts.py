"""Splits a package's scripts into steps, so that one failing step hides no other, and none rewrites files."""

import re
import shlex
from collections.abc import Iterator, Mapping

from l2mac_tui.evaluator.projects.manifests import matches_glob

# A step is what lies between two top-level &&. An escaped quote does not open a string.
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
    """Yield the commands of a script, of its hooks and of the scripts that it calls, in order."""
    callers = (*callers, name)
    for script in (f"pre{name}", name, f"post{name}"):
        steps = [step.strip() for step in _STEP.findall(scripts.get(script, "")) if step.strip()]
        for position, step in enumerate(steps):
            if _GUARD.match(step):
                yield f"({' && '.join(steps[position:])})"
                break
            called = _scripts_called_by(step, scripts)
            is_recursive = any(other in callers for other in called)
            if not called or is_recursive:
                yield step
                continue
            for other in called:
                yield from steps_of(scripts, other, callers)


def _scripts_called_by(step: str, scripts: Mapping[str, str]) -> list[str]:
    several = _SEVERAL_SCRIPTS.fullmatch(step)
    if several:
        patterns = [word.strip("'\"") for word in several["words"].split() if not word.startswith("-")]
        called = []
        for pattern in patterns:
            called += [name for name in scripts if matches_glob(name, pattern)]
        return called
    one = _ONE_SCRIPT.fullmatch(step)
    if one and one["name"] in scripts and not one["fixing"]:
        return [one["name"]]
    return []


def without_fixing(step: str) -> str:
    """Return the command without the options that make it rewrite files."""
    step = _PRETTIER_WRITES.sub(r"\1 --check", step)
    return _FIXES.sub("", step)


def every_step(steps: list[str]) -> str:
    """Return a command that runs all the steps, and fixes nothing. Each step that fails says so, as a linter would."""
    if len(steps) == 1:
        return without_fixing(steps[0])
    lines = ["failed=0"]
    for step in map(without_fixing, steps):
        message = shlex.quote(f"package.json: error: this step failed: {step}")
        lines.append(f"{{ {step}\n}} || {{ failed=1; echo; echo {message}; }}")
    lines.append("exit $failed")
    return "\n".join(lines)


def with_package_programs(line: str, levels: int) -> str:
    """Put the packages' programs on PATH for a command: those of its folder, and of the folders above, `levels` in all.

    The folders are relative to where the command runs, since a checkout may have packages of its own.
    """
    folders = [f"$PWD/{'../' * level}node_modules/.bin" for level in range(levels)]
    return f'PATH="{":".join(folders)}:$PATH"\n{line}'
