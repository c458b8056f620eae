import os

import pytest

from tests.support.calls import in_turn


@pytest.fixture
def work(command):
    """Runs an instruction for each name, whose agent makes those calls."""

    def run(**calls):
        command.rig.server.model = in_turn(**{name: [turn] for name, turn in calls.items()})
        command.run(*calls)

    return run


@pytest.fixture
def script():
    def put(path, body):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    return put


@pytest.fixture
def gh(tmp_path, monkeypatch, script):
    """A stand-in for gh. Call it with what it is to do, and read its arguments from `gh.log`."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def behave(body="echo https://example.invalid/pull/1"):
        script(tmp_path / "bin/gh", f'printf "%s\\n" "$@" > {behave.log}\n{body}')

    behave.log = tmp_path / "gh.log"
    behave()
    return behave
