"""Runs ast-grep. It sees only copies of files, since a project's sgconfig.yml can name native code to load."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

_SECONDS = 20


def run(command: Sequence[str], files: Mapping[str, bytes]) -> list[tuple[str, dict[str, Any]]]:
    """Return each record that it prints, with its file's path. Raise OSError or SubprocessError if it fails."""
    paths_by_copy = {f"{number}{Path(path).suffix}": path for number, path in enumerate(files)}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "sgconfig.yml").write_text("ruleDirs: []\n")
        for name, path in paths_by_copy.items():
            Path(scratch, name).write_bytes(files[path])
        finished = subprocess.run(
            (_program(), *command, "--json=stream", *paths_by_copy),
            cwd=scratch,
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=True,
        )
    records = map(json.loads, finished.stdout.splitlines())
    return [(paths_by_copy[os.path.normpath(record.get("path") or record["file"])], record) for record in records]


@cache
def _program() -> str:
    for file in metadata.files("ast-grep-cli") or ():
        if file.name == "ast-grep":
            return str(file.locate())
    return ""
