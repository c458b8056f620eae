"""What every evaluator does. This one judges nothing by itself: only the commands of the user or the domain do."""

from collections.abc import Callable
from dataclasses import dataclass

from l2mac_tui.evaluator.outcome import Outcome

TextOf = Callable[[str], str]  # a file of the store, by its path; empty if there is none


@dataclass(frozen=True)
class Progress:
    """Where the program stands."""

    instruction: str  # the title and text of the one in hand
    later: str  # and of those still to come
    created: frozenset[str]  # the files that this instruction added
    final: bool


class Evaluator:
    has_tests = True  # whether agents can link tests to requirements
    checks_projects = False  # whether the tests, type checks and lint of the store's projects judge the work
    assembled: tuple[str, ...] = ()  # the files that `assemble` makes of others

    def quotations(self, text_of: TextOf, instruction: str, room: int) -> dict[str, str]:
        """What a new agent should be given, by heading. `room` is the bytes that each may take."""
        return {}

    def wanted_size(self, path: str, text_of: TextOf) -> str:
        """For the result of a write, where the file must have a certain size."""
        return ""

    def lints(self, path: str) -> bool:
        """Whether the built-in lint looks at this file, as it is written and at completion."""
        return False

    def assemble(self, text_of: TextOf) -> dict[str, str]:
        """Files to write as the last instruction completes."""
        return {}

    def judge(self, text_of: TextOf, progress: Progress) -> list[Outcome]:
        """The checks that need no process."""
        return []

    def basis(self, progress: Progress) -> object:
        """What `judge` depends on besides the files."""
        return None
