"""Brings a project's dependencies up to date before anything of it runs."""

import json
import re
import shutil

from l2mac_tui.errors import Halt
from l2mac_tui.evaluator.processes.runner import Runner
from l2mac_tui.evaluator.projects import python_env
from l2mac_tui.evaluator.projects.installs import Problem, Stamp, install

LOCK_FILES = ("package-lock.json", "Cargo.lock", "go.sum")  # the tools write them, and they belong in the project


def package_json(runner: Runner) -> dict[str, dict[str, str]]:
    package = json.loads(runner.text_of("package.json") or "{}")
    return (
        {key: value for key, value in package.items() if isinstance(value, dict)} if isinstance(package, dict) else {}
    )


async def prepare(runner: Runner) -> Problem | None:
    try:
        problem = await python_env.prepare(runner) if python_env.applies(runner.files) else None
        return problem or await _prepare_others(runner)
    except json.JSONDecodeError as error:
        return Problem(f"package.json is not valid JSON: {error}")
    except OSError as error:
        raise Halt("checks", f"Cannot prepare the project's environment: {error}. Mend that, then resume.") from error


async def _prepare_others(runner: Runner) -> Problem | None:
    package = package_json(runner)
    modules = {**package.get("dependencies", {}), **package.get("devDependencies", {})}
    crates, go_modules = runner.text_of("Cargo.toml"), runner.text_of("go.mod")
    installs = (
        (modules, "npm install --no-audit --no-fund", runner.root / "node_modules"),
        (crates if re.search(r"dependencies[^\n]*\](\s*#.*)*\s*[\w\"]", crates) else "", "cargo fetch", runner.home),
        (go_modules if "require" in go_modules else "", "go mod download", runner.home),
    )
    for needs, command, result in installs:
        program = command.split()[0]
        stamp = Stamp(runner.cache / f"{program}.stamp", needs)
        if not needs or not shutil.which(program) or (result.exists() and stamp.holds()):
            continue
        # The user's own node_modules is taken as it is, until the dependencies change.
        users_own = program == "npm" and result.exists() and not stamp.file.exists()
        if not users_own and (problem := await install(runner, f"the project's {program} packages", command, [])):
            return problem
        stamp.set()
    return None
