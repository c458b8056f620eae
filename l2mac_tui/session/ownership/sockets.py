"""Where an owner's socket is: in a new folder that only the user can enter.

It is not in the repository, since a socket's path is limited to about 100 bytes and some disks cannot hold one. Nor is
it in the user's runtime folder, which goes when they log out. The sandbox has a /tmp of its own.
"""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

_PARENT = "/tmp"
_PREFIX = "l2mac-owner-"


def new_path() -> Path:
    return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_PARENT), "socket")


def is_private(socket: Path) -> bool:
    """Tell whether nobody but this user can have put the socket there. Raise OSError if its folder is gone."""
    folder = socket.parent.lstat()
    return stat.S_ISDIR(folder.st_mode) and folder.st_uid == os.geteuid() and not folder.st_mode & 0o077


def remove(socket: Path) -> None:
    with suppress(OSError):
        if socket.parent.name.startswith(_PREFIX) and is_private(socket):
            socket.unlink(missing_ok=True)
            socket.parent.rmdir()
