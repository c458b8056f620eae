"""Tells an agent what its commands really have: services, variables, hosts, and what lasts between calls."""

import re
from collections.abc import Collection

from l2mac_tui.config.recipe import Recipe
from l2mac_tui.config.settings import Settings
from l2mac_tui.domains import prompt
from l2mac_tui.environment.browser import installed
from l2mac_tui.environment.services.group import describe_services
from l2mac_tui.journal.events import RoleName
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.text import brief_list, one_line

_MOST_NAMES = 12
_MOST_FILES = 25
_ABOUT_SETUP = re.compile(
    r"\.github/workflows/[^/]*|\.gitlab-ci\.yml|\.circleci/config\.yml|\.travis\.yml|\.devcontainer/[^/]*"
    r"|\.gitignore|Makefile|CMakeLists\.txt|Rakefile|tox\.ini|justfile"
    r"|([^/]*/)?(README[^/]*|CONTRIBUTING[^/]*|(docker-)?compose[^/]*\.ya?ml|Dockerfile|\.?env[.-](example|sample|test))"
)
_SETTLES_A_RECIPE = re.compile(
    r"\.github/workflows/([^/]*[_-])?(?i:tests?|ci|checks?)([_-][^/]*)?\.ya?ml|\.gitlab-ci\.yml|\.travis\.yml"
    r"|(docker-)?compose\.ya?ml|\.env\.(example|sample)"
)


def has_browser(state: State) -> bool:
    return state.start.domain.commands and not state.start.demo and installed.is_available()


def environment(role: RoleName, keys: Recipe, settings: Settings, *, is_sandboxed: bool) -> str:
    lines = []
    if keys.services:
        lines.append(prompt("has_services", services=describe_services(keys.services)))
    elif role in ("planner", "builder"):
        lines.append(prompt("can_add_services"))
    if not is_sandboxed:
        lines.append(prompt("has_hosts_network"))
    elif settings.allow_host:
        lines.append(prompt("has_hosts", hosts=brief_list(settings.allow_host, _MOST_NAMES)))
    else:
        lines.append(prompt("has_no_hosts"))
    if role == "planner":
        return " ".join(lines)

    lines.append(prompt("what_lasts"))
    if keys.env:
        lines.append(f"These variables are set: {brief_list(keys.env, _MOST_NAMES)}.")
    if keys.check and role != "setup":
        lines.append(f"The tests are run with: {one_line('; '.join(keys.check), 600)}")
    return " ".join(lines)


def files_to_start_with(paths: Collection[str]) -> str:
    """Name the files that most often settle a recipe, for the setup agent's first message."""
    return "\n".join([*sorted(filter(_SETTLES_A_RECIPE.fullmatch, paths)), "README.md"])


def files_about_setup(paths: Collection[str]) -> str:
    """List the files that usually say how a project's tests are run."""
    return brief_list([path for path in sorted(paths) if _ABOUT_SETUP.fullmatch(path)], _MOST_FILES)
