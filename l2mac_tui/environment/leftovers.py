"""Removes what an environment has left: its processes and its folder. After a crash, this runs as a script."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

TAG_VARIABLE = "L2MAC_PROCESS"  # a process and all its children inherit it, so they can be found later
_REMOVAL_TRIES = 50
_PAUSE_SECONDS = 0.02


def tagged(tag: str) -> Iterator[psutil.Process]:
    """Yield the processes whose tag starts so. That finds those that have left their group, as daemons do."""
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError, SystemError):  # macOS raises the last two for a process that it protects
            process = psutil.Process(pid)
            if process.environ().get(TAG_VARIABLE, "").startswith(tag):
                yield process


def kill_tagged(tag: str) -> None:
    """Kill their descendants too. Chromium's have lost the tag and, if they are frozen, would never end."""
    doomed = set()
    for process in tagged(tag):
        doomed.add(process)
        with suppress(psutil.Error):
            doomed.update(process.children(recursive=True))
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()


def remove_folder(folder: Path) -> None:
    """Remove a folder, although a command has taken away the permission to, or a dying process still writes there."""
    for _ in range(_REMOVAL_TRIES):
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        subprocess.run(["chmod", "-R", "u+rwx", folder], capture_output=True, check=False)
        time.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    kill_tagged(sys.argv[1])
    remove_folder(Path(sys.argv[2]))
