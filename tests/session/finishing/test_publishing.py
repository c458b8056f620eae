"""`finish --pr` pushes to a bare repository, and calls a stand-in for gh."""

from pathlib import Path

import pytest

from l2mac_tui.store.git.remotes import Destination, find_destination
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.git.users_rights import used_by_settings
from tests.support.calls import complete, in_turn, write

PR = ("finish", "--branch", "x", "--pr")


def add_remote(rig):
    remote = rig.root.with_name("remote.git")
    rig.git("clone", "-q", "--bare", ".", str(remote))
    rig.git("remote", "add", "origin", str(remote))
    rig.git("fetch", "-q", "origin")
    return remote


def option(gh, name):
    words = gh.log.read_text().split("\n")
    return words[words.index(name) + 1]


def test_an_issue_becomes_a_pull_request_and_no_hook_of_an_agents_runs(command, gh, script, tmp_path, monkeypatch):
    rig = command.rig
    script(rig.root / "hooks/pre-push", "exit 0")
    rig.project({".cz.toml": "[tool.commitizen]", ".github/Pull_Request_Template.md": "## Why\n\n- [ ] I agree\n"})
    remote = add_remote(rig)
    rig.git("config", "core.hooksPath", "hooks")
    monkeypatch.setenv("GH_TOKEN", "a-token-for-github")
    rig.server.model = in_turn(a=[write("a"), complete("Uses a-token-for-github.")], b=[write("b")])
    task = "title:\tCrash on $(touch ran)\nlabels:\tbug\nnumber:\t12\n--\nIt crashes."
    command("run", task, "--program", rig.program_file("a", "b"), "--headless", "--no-sandbox", "--no-checks")
    script(rig.root / "hooks/pre-push", f"touch {tmp_path}/ran")

    ran = command(*PR)
    assert ran.out == "https://example.invalid/pull/1\n"
    assert "pre-push hook did not run" in ran.err
    assert not (tmp_path / "ran").exists()
    assert rig.git("rev-parse", "x", cwd=remote) == rig.git("rev-parse", "x")
    assert [option(gh, name) for name in ("--head", "--base", "--title")] == ["x", "main", "fix: crash on $(touch ran)"]
    body = Path(option(gh, "--body-file")).read_text()
    assert "## Why\n\n> Crash on $(touch ran)\n>\n> It crashes.\n\n- [ ] I agree" in body
    assert "#12" in body
    assert "a-token-for-github" not in body + rig.git("log", "main..x")


def test_after_each_failure_the_same_command_goes_on(command, work, gh, script):
    rig = command.rig
    rig.project({"f": "x"})
    work(a=write("a"))
    assert "--branch" in command("finish", "--pr", status=2).err
    assert "git remote add origin" in command(*PR, status=1).err
    tip = rig.git("rev-parse", "x")

    remote = add_remote(rig)
    rig.git("update-ref", "refs/heads/x", "l2mac/store", cwd=remote)
    assert "has other commits" in command(*PR, status=1).err
    assert rig.git("rev-parse", "x", cwd=remote) != tip

    rig.git("branch", "-qD", "x", cwd=remote)
    gh("exit 4")
    error = command(*PR, status=1).err
    assert "gh pr create --head x --base main --title 'Title a' --body-file" in error
    assert "gh auth login" in error.splitlines()[-1]
    assert "## Summary" in Path(option(gh, "--body-file")).read_text()

    # More work moves the branch forward, and the pull request with it.
    rig.put({"f": "more"})
    gh("echo 'a pull request for branch x already exists:' >&2; echo https://example.invalid/pull/2 >&2; exit 1")
    assert command(*PR).out == "https://example.invalid/pull/2\n"
    assert rig.git("rev-parse", "x^", cwd=remote) == tip
    rig.put({"f": "still more"})
    command(*PR)
    assert rig.git("rev-parse", "x^^", cwd=remote) == tip


def test_nothing_is_pushed_to_the_default_branch_or_with_a_denied_file(command, work, gh):
    rig = command.rig
    rig.project({".claude/settings.json": '{"permissions": {"deny": ["Read(./private/**)"]}}'})
    remote = add_remote(rig)
    work(a=write("a"))
    rig.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/dev")
    assert "another name" in command("finish", "--branch", "dev", "--pr", status=2).err

    rig.put({"private/notes": "mine"})
    assert "changes to private/notes" in command(*PR, status=1).err
    assert rig.git("branch", "--list", "x", cwd=remote) == ""
    rig.git("branch", "-f", "x", "x^")
    command(*PR)
    assert rig.git("rev-parse", "x", cwd=remote) == rig.git("rev-parse", "x")


def test_a_script_for_logging_in_is_noticed_however_it_is_named(rig, monkeypatch):
    rig.project({"f": "x"})
    rig.git("config", "credential.helper", "!sh login.sh")
    rig.git("config", "core.askPass", "~/ask")
    monkeypatch.setenv("HOME", str(rig.root))
    monkeypatch.setenv("GIT_SSH_COMMAND", "$HOME/bin/ssh -v")
    changed = {"ask", "bin/ssh", "login.sh", "sh", "other"}
    assert used_by_settings(Repository.find(rig.root), changed) == ["ask", "bin/ssh", "login.sh"]


def test_a_push_waits_for_no_password_and_trusts_no_settings_that_the_run_changed(command, work, gh, script, tmp_path):
    rig = command.rig
    rig.project({"f": "x"})
    work(a=write("team.gitconfig", "[core]\npager = cat\n"))
    script(
        tmp_path / "ssh", 'echo "prompts: $GIT_TERMINAL_PROMPT" >&2; echo "Permission denied (password)" >&2; exit 1'
    )
    rig.git("config", "core.sshCommand", str(tmp_path / "ssh"))
    rig.git("remote", "add", "origin", "example.invalid:ann/shop")
    error = command(*PR, status=1).err
    assert "prompts: 0" in error
    assert "needs a login" in error

    rig.git("config", "include.path", "../team.gitconfig")
    assert "The run changed team.gitconfig" in command(*PR, status=2).err
    assert not gh.log.exists()


@pytest.mark.parametrize("address", ["git@example.com:{}/shop.git", "https://me:pass@example.com/{}/shop"])
def test_the_base_is_the_branch_that_the_run_began_on_also_for_a_fork(rig, address):
    rig.project({"f": "x"})
    rig.git("remote", "add", "origin", address.format("ann"))
    rig.git("remote", "add", "upstream", address.format("team"))
    rig.git("update-ref", "refs/remotes/upstream/main", "HEAD")
    rig.git("switch", "-qc", "mine")
    rig.commit({"f": "released"})
    rig.git("update-ref", "refs/remotes/upstream/release", "HEAD")
    rig.commit({"f": "not pushed"})

    repository = Repository.find(rig.root)
    assert find_destination(repository, "x", "main") == Destination("origin", "main", 0, "ann", "example.com/team/shop")
    assert find_destination(repository, "x", "mine").base_branch == "release"
    assert find_destination(repository, "x", "mine").unpushed == 1
    rig.git("config", "remote.origin.gh-resolved", "base")
    assert not find_destination(repository, "x", "main").fork_owner
