"""A recipe as it holds at one moment of a run. `verification/recipes.py` works it out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from string import Template

from l2mac_tui.config.hosts import parse_host
from l2mac_tui.config.recipe import NO_RECIPE, Recipe
from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables
from l2mac_tui.environment.network.policy import Policy, hosts_in
from l2mac_tui.environment.programs import Programs


@dataclass(frozen=True)
class ActiveRecipe:
    keys: Recipe = field(default_factory=lambda: NO_RECIPE)
    programs: Programs = field(default_factory=Programs)
    added_checks: tuple[str, ...] = ()  # agents have added these, which run beside the others and replace none
    error: str = ""  # what is wrong with the file as an agent has left it
    # Where an agent may be the cause of a failure, it is told. Otherwise the run halts.
    is_by_agent: bool = False  # an agent wrote some of it
    follows_work: bool = False  # an agent has changed files, which may be those of a service


NO_ACTIVE_RECIPE = ActiveRecipe()


def not_allowed(hosts: Iterable[str], settings: Settings) -> list[str]:
    policy = Policy(hosts_in(settings.allow_host))
    return [host for host in hosts if not all(map(policy.trusts, parse_host(host)))]


def requests_of(keys: Recipe, settings: Settings, variables: Variables) -> list[str]:
    """Return a sentence for each thing that the recipe asks for, and that only the user can give."""
    lines = []
    for host in not_allowed(keys.allow_host, settings):
        lines.append(f"The recipe asks for {host}, which stays closed without --allow-host {host}.")
    named: set[str] = set()
    for value in keys.env.values():
        named.update(Template(value).get_identifiers())
    for name in sorted(named.intersection(variables.withheld())):
        lines.append(f"The recipe asks for ${name}, which is not passed on without --env {name}.")
    return lines
