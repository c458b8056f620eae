"""Remembers what has been said. Checks do the same things round after round, and each is worth one notice."""

from collections.abc import Collection


class Mentions:
    def __init__(self) -> None:
        self._made: set[tuple[str, str]] = set()

    def new_among(self, topic: str, items: Collection[str]) -> list[str]:
        """Return the items that have not come up under this topic before."""
        new = [item for item in items if (topic, item) not in self._made]
        self._made.update((topic, item) for item in new)
        return new
