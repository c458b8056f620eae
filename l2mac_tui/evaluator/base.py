"""The base evaluator. It judges nothing itself, so only the commands of the user or the domain judge the work."""

from collections.abc import Callable
from dataclasses import dataclass

from l2mac_tui.evaluator.outcome import Outcome

# Returns the text of the store's file at a path, or "" if there is no such file.
TextOf = Callable[[str], str]


@dataclass(frozen=True)
class Progress:
    """How far the program has got."""

    instruction: str  # the title and text of the current instruction
    later: str  # the titles and texts of the instructions still to come
    created: frozenset[str]  # the files that the current instruction added
    final: bool  # whether the current instruction is the last


class Evaluator:
    has_tests = True  # whether agents can link tests to requirements
    checks_projects = False  # whether the tests, type checks and lint of the store's projects judge the work
    assembled: tuple[str, ...] = ()  # the files that `assemble` builds from other files

    def quotations(self, text_of: TextOf, instruction: str, room: int) -> dict[str, str]:
        """Return passages to show a new agent, by heading. Each may take up to `room` bytes."""
        return {}

    def wanted_size(self, path: str, text_of: TextOf) -> str:
        """Return the size that the file must have, to show in the result of a write, or "" if any size will do."""
        return ""

    def lints(self, path: str) -> bool:
        """Tell whether the built-in lint checks this file, both when it is written and at completion."""
        return False

    def assemble(self, text_of: TextOf) -> dict[str, str]:
        """Return the files to write when the last instruction completes."""
        return {}

    def judge(self, text_of: TextOf, progress: Progress) -> list[Outcome]:
        """Run the checks that need no process."""
        return []

    def cache_key(self, progress: Progress) -> object:
        """Return what the result of `judge` depends on, besides the files."""
        return None
