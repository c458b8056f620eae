"""Describes what a process is given besides the store: variables, programs and other files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Mount:
    """In the sandbox, `target` shows `source` or `content`. With neither, it is an empty folder that does not last."""

    target: Path
    source: Path | None = None
    writable: bool = False
    content: bytes | None = None


@dataclass(frozen=True)
class Resources:
    path: tuple[Path, ...] = ()  # searched before the user's PATH
    variables: Mapping[str, str] = field(default_factory=dict)
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    mounts: tuple[Mount, ...] = ()

    def over(self, other: "Resources") -> "Resources":
        """Combine the two. Where they differ, this one wins."""
        mounts_by_target = {mount.target: mount for mount in (*other.mounts, *self.mounts)}
        return Resources(
            path=tuple(dict.fromkeys((*self.path, *other.path))),
            variables={**other.variables, **self.variables},
            readable=(*other.readable, *self.readable),
            writable=(*other.writable, *self.writable),
            mounts=tuple(mounts_by_target.values()),
        )


NO_RESOURCES = Resources()


def write_script(path: Path, body: str) -> None:
    """Write an executable shell script, for a folder on the `path` of some resources."""
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n", errors="surrogateescape")
    path.chmod(0o755)
