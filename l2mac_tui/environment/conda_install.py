"""This script installs packages from conda-forge into a folder. It runs none of their scripts.

It has a process of its own because rattler can crash as Python exits.
"""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

import rattler


async def install(specs: list[str], folder: Path) -> None:
    downloads = folder.with_name("downloads")
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    settings = rattler.ChannelConfig()
    if mirror:
        settings = rattler.ChannelConfig(mirror.rstrip("/") + "/")
    records = await rattler.solve(
        [rattler.Channel("conda-forge", settings)],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "indexes"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    shutil.rmtree(folder, ignore_errors=True)
    await rattler.install(records, folder, cache_dir=downloads, execute_link_scripts=False, show_progress=False)


def main(marker: Path, specs: list[str]) -> int:
    """Install into the folder of `marker`, and make that file once all is there."""
    folder = marker.parent
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another lane or run may want the same packages
        if marker.exists():
            return 0
        try:
            asyncio.run(install(specs, folder))
        except Exception as error:  # rattler's errors have no class in common
            print(error, flush=True)
            return 1
        marker.touch()
    return 0


if __name__ == "__main__":
    os._exit(main(Path(sys.argv[1]), sys.argv[2:]))
