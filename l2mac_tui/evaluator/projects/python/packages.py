"""Chooses which packages a Python project's environment has to install."""

from dataclasses import dataclass, field

from l2mac_tui.evaluator.projects.python.indexes import option_words
from l2mac_tui.evaluator.projects.python.interpreter_choice import unmet
from l2mac_tui.evaluator.projects.python.interpreters import UsersEnvironment
from l2mac_tui.evaluator.projects.python.needs import Needs
from l2mac_tui.evaluator.projects.python.pip_requirements import as_arguments, requirement_names
from l2mac_tui.evaluator.projects.python.venv import Venv


@dataclass
class PackageChoice:
    required: list[str]  # these must be installed before the checks can start
    extras: list[list[str]]  # installs that the checks can start without, each as its arguments
    lacking: list[str] = field(default_factory=list)  # what the user's environment lacked before the run
    needs_pytest: bool = False  # the project's Python is too old to share our pytest


def choose_packages(venv: Venv, needs: Needs, before: Needs, hook_packages: dict[str, list[str]]) -> PackageChoice:
    """Choose what to install. `before` is what the project needed when the run began.

    `hook_packages` has each program that the checks need, with the packages that its pre-commit hook would install.
    """
    if venv.users:
        choice = _for_users_environment(venv, venv.users, needs, before)
        provided = set(venv.users.installed())
    else:
        choice = _for_own_environment(venv, needs)
        provided = set()
    provided.update(name.lower() for name in requirement_names(choice.required))

    absent_tools = [tool for tool in hook_packages if tool not in provided]
    missing_tools = [tool for tool in absent_tools if tool != "ruff" and not venv.shares(tool)]
    optional_tools = [tool for tool in missing_tools if tool != "pytest"]
    choice.needs_pytest = "pytest" in missing_tools
    if choice.needs_pytest:
        choice.required.append("pytest")
    choice.required = [line for line in choice.required if not venv.shares(line)]
    if venv.users:
        choice.lacking += optional_tools

    # We share our Ruff, so its pinned version is worth having only if there is an install anyway.
    tools_to_pin = missing_tools
    if choice.required and not venv.users:
        tools_to_pin = absent_tools
    pinned = [hook_packages[tool] for tool in tools_to_pin if hook_packages[tool]]
    latest = [[tool] for tool in optional_tools]
    # The project's own groups come after the pins, and so win. If a pinned version cannot be had, the latest follows.
    choice.extras = [*pinned, *choice.extras, *latest]
    return choice


def _for_users_environment(venv: Venv, users: UsersEnvironment, needs: Needs, before: Needs) -> PackageChoice:
    """Require only what the run has added. What the environment lacked already is an extra."""
    known = {*before.required, *before.extra_words}
    added = [line for line in dict.fromkeys([*needs.required, *needs.optional]) if line not in known]
    old = [line for line in needs.required if line in known and not venv.shares(line)]
    lacking = unmet(old, users, any_version=True)
    extras = []
    if lacking and not needs.manager:  # a manager may get them from an index that `uv pip` does not know
        extras.append([*option_words(needs.options), *as_arguments(lacking)])
    return PackageChoice(unmet(added, users), extras, lacking)


def _for_own_environment(venv: Venv, needs: Needs) -> PackageChoice:
    required = list(needs.required)
    if needs.built:
        required.append(needs.built)
    if needs.manager:
        return PackageChoice(required, [])
    extras = [arguments for arguments in needs.extras if not all(map(venv.shares, arguments))]
    return PackageChoice(required, extras)
