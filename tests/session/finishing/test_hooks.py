"""`finish --hooks` runs the repository's commit hooks on a copy of each commit."""

import pytest

from l2mac_tui.store.git import hooks
from l2mac_tui.store.git.repository import Repository
from tests.support.calls import edit, write

STAGED = "$(git diff --cached --name-only)"
FIXER = f"grep -q ' $' {STAGED} || exit 0\nsed -i 's/ *$//' {STAGED}\nexit 1"


def test_hooks_rewrite_files_and_messages_in_a_copy(command, work, script, either, tmp_path):
    rig = command.rig
    rig.project({"f": "x\n"})
    work(a=write("a", "one \n\n\n\ntwo\n"), b=[edit("a", "two", "three"), write("b", "b \n")])
    script(rig.root / ".git/hooks/pre-commit", f'[ -z "$CI" ] || exit 0\n{FIXER}')
    script(rig.root / ".git/hooks/prepare-commit-msg", 'sed -i "1s/^/$(git branch --show-current) $2: /" "$1"')
    script(rig.root / ".git/hooks/commit-msg", f'printf "\\nId: $(date +%N)\\n\\n\\n" >> "$1"; touch {tmp_path}/ran; :')
    script(rig.root / ".git/hooks/post-commit", f"touch {tmp_path}/after")
    files = rig.files()

    command("finish", "--branch", "x")
    assert not (tmp_path / "ran").exists()
    flags = ("--branch", "x", "--hooks", "--sandbox" if either else "--no-sandbox")
    ran = command("finish", *flags)
    assert rig.git("log", "--format=%s", "main..x").split("\n") == ["x message: Title b", "x message: Title a"]
    assert [rig.git("cat-file", "-s", name) for name in ("x^:a", "x:a", "x:b")] == ["11", "13", "2"]
    assert "The hooks changed a, b" in ran.out
    assert (tmp_path / "ran").exists() != either
    assert not (tmp_path / "after").exists()
    assert rig.files() == files
    assert rig.git("status", "--porcelain") == ""

    tip = rig.git("rev-parse", "x")
    assert command("finish", *flags).out == ran.out
    assert rig.git("rev-parse", "x") == tip


def test_a_refusal_loses_nothing_and_a_later_fix_gets_past_it(command, work, script, needs_sandbox):
    rig = command.rig
    script(rig.root / "node_modules/.bin/lint", 'if grep BAD "$@"; then echo "no BAD words"; exit 3; fi')
    script(rig.root / ".hooks/pre-commit", f"node_modules/.bin/lint {STAGED}")
    rig.project({".gitignore": "node_modules\n"})
    rig.git("config", "core.hooksPath", ".hooks")
    work(a=write("a", "BAD\n"), b=write("b"))

    flags = ("--branch", "x", "--hooks", "--sandbox")
    error = command("finish", *flags, status=1).err
    assert 'no BAD words\nThe pre-commit hook refused "Title a"' in error
    assert error.endswith("--no-hooks\n")
    assert rig.git("branch", "--list", "x") == ""

    rig.put({"a": "good\n"})
    command("finish", *flags)
    assert rig.git("log", "--format=%s", "main..x").split("\n") == ["Title b", "Title a"]
    assert rig.git("show", "x^:a") == "good"
    assert rig.git("diff", "HEAD", "x") == ""


def test_a_hook_that_hangs_or_stages_a_secret_makes_no_branch(command, work, script, monkeypatch):
    rig = command.rig
    rig.project({"f": "x"})
    work(a=write("a"))
    script(rig.root / ".git/hooks/commit-msg", "exec sleep 600")
    assert "timed out" in command("finish", "--hooks", "--command-timeout", 1, status=1).err

    monkeypatch.setenv("API_TOKEN", "a-long-secret-value")
    script(rig.root / ".git/hooks/commit-msg", "exit 0")
    script(rig.root / ".git/hooks/pre-commit", "echo $API_TOKEN > a; git add a")
    assert "API_TOKEN into a" in command("finish", "--hooks", "--env", "API_TOKEN", status=1).err
    assert rig.git("branch", "--list", "*final") == ""


def test_with_no_sandbox_here_no_hook_runs(command, work, script, no_sandbox_here, tmp_path):
    command.rig.project({"f": "x"})
    work(a=write("a"))
    script(command.rig.root / ".git/hooks/pre-commit", f"touch {tmp_path}/ran")
    assert "--no-hooks" in command("finish", "--hooks", "--sandbox", status=2).err
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("first_version", "expected"), [((2, 0), {"pre-commit": ["two", "one"]}), ((99, 0), {})])
def test_hooks_in_gits_settings_count_where_git_would_run_them(rig, monkeypatch, first_version, expected):
    monkeypatch.setattr(hooks, "_FIRST_GIT_WITH_HOOK_COMMANDS", first_version)
    rig.project({"f": "x"})
    with (rig.root / ".git/config").open("a") as config:
        for name in ("one", "two", "off", "reset", "one"):
            config.write(f'[hook "{name}"]\ncommand = {name}\nevent = pre-commit\n')
        config.write('[hook "off"]\nenabled = false\n[hook "reset"]\nevent =\n')
    assert hooks.find_hooks(Repository.find(rig.root)).commands == expected
