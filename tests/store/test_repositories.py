"""Stores in the folders and under the git settings that users have."""

import asyncio
from pathlib import Path

import pytest

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.recording.signals import Unsaved
from l2mac_tui.store.opening import UnsavedWork
from l2mac_tui.store.worktree.watcher import Watcher
from tests.support.calls import complete, delete, edit, read, shell, write
from tests.support.rig import until


async def test_a_new_folder_starts_with_an_empty_commit_that_has_no_trailer(rig):
    await rig.start("a")
    assert rig.git("log", "--name-only", "--format=%B") == "Start"


async def test_uncommitted_work_needs_consent_and_no_other_branch_moves(rig):
    rig.project({"old": "1", "gone": "2"})
    main = rig.git("rev-parse", "main")
    rig.put({"old": "changed", "new": "3", ".env": "SECRET", "server.pem": "SECRET"})
    (rig.root / "gone").unlink()
    with pytest.raises(UnsavedWork) as refusal:
        await rig.start("a")
    assert refusal.value.paths == ("gone", "new", "old")
    assert rig.git("branch", "--show-current") == "main"
    await rig.run(write("a"), complete(), dirty=True)
    assert rig.git("rev-parse", "main") == main
    assert rig.git("ls-files").split() == ["a", "new", "old"]


async def test_a_folder_of_files_gets_a_repository_only_after_consent(rig):
    rig.put({"notes": "x", "node_modules/m/index.js": "x"})
    with pytest.raises(UnsavedWork, match="notes"):
        await rig.start("a")
    assert not (rig.root / ".git").exists()
    await rig.start("a", dirty=True)
    assert rig.git("ls-files") == "notes"


async def test_home_the_root_and_a_merge_are_refused(rig, home):
    rig.project({"f": "x"})
    (rig.root / ".git/MERGE_HEAD").write_text(rig.git("rev-parse", "HEAD"))
    for root, reason in {rig.root: "merge", home.resolve(): "too wide", Path("/"): "too wide"}.items():
        rig.root = root
        with pytest.raises(Refusal, match=reason):
            await rig.start("a")


async def test_a_subfolder_store_touches_nothing_else(rig):
    top = rig.root
    rig.project({"README": "READABLE", "app/f": "1", "staged": "1"})
    rig.put({"staged": "2", "loose": "x"})
    rig.git("add", "staged")
    rig.root = top / "app"
    await rig.run([read("../README"), write("../README"), write("g"), shell("echo 1 > h")], complete())
    assert rig.oks == [True, False, True, True]
    assert rig.texts[0] == "READABLE"
    assert rig.git("diff", "--name-only", "main", "HEAD", cwd=top).split() == ["app/g", "app/h"]
    await rig.roll_back(rig.state.start.base)
    assert rig.git("status", "--porcelain", cwd=top).split("\n") == ["M  staged", "?? loose"]


async def test_a_linked_work_tree_has_its_own_journal_and_lock(rig, tmp_path):
    rig.project({"f": "x"})
    rig.git("worktree", "add", "-q", str(tmp_path / "linked"))
    await rig.start("a")
    other = type(rig)(tmp_path.resolve() / "linked", rig.server)
    await other.run(write("g"), complete())
    await other.close()
    assert list(rig.root.glob(".git/worktrees/linked/l2mac/*/run-*"))
    assert sorted(rig.files()) == ["f"]


async def test_a_nested_repository_is_left_alone(rig):
    await rig.start("a")
    rig.project({"inner": "x"}, rig.root / "vendor")
    rig.server.plays([write("vendor/new"), shell("git init -q empty; echo 1 > f")], complete())
    await rig.go()
    await rig.roll_back(rig.state.start.base)
    assert rig.oks == [False, True]
    assert list(rig.files()) == ["vendor/inner"]


async def test_no_setting_or_variable_of_the_users_runs_a_program_or_changes_bytes(rig, home, tmp_path, monkeypatch):
    rig.project({"f": "one\n", ".gitattributes": "* filter=spy diff=spy\n"})
    spy = home / "hooks/reference-transaction"
    trace = tmp_path / "ran"
    rig.put({"hooks/reference-transaction": f"#!/bin/sh\ntouch {trace}\nexit 1\n"}, home)
    spy.chmod(0o755)
    (config := home / ".gitconfig").write_text(
        f"[core]\nhooksPath={spy.parent}\nautocrlf=true\nsafecrlf=true\nfsmonitor={spy}\n[commit]\ngpgsign=true\n"
        f'[filter "spy"]\nclean={spy}\nsmudge={spy}\nrequired=true\n[diff "spy"]\ntextconv={spy}\ncommand={spy}\n'
        "[user]\nuseConfigOnly=true\n[status]\nshowUntrackedFiles=no\n[color]\nui=always\n"
    )
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_EXTERNAL_DIFF"):
        monkeypatch.setenv(name, str(spy))
    await rig.run([edit("f", "one", "two"), write("g", "a\r\nb\n"), ("search_files", {"pattern": "two"})], complete())
    await rig.roll_back(rig.state.start.base)
    await rig.undo()
    assert not trace.exists()
    assert rig.texts[2] == "f:1: two"
    assert (rig.files()["f"], rig.files()["g"]) == (b"two\n", b"a\r\nb\n")
    config.unlink()


async def test_a_checkout_with_converted_line_ends_comes_back_byte_for_byte(rig):
    rig.project({".gitattributes": "*.bat text eol=crlf\n", "x.bat": b"one\r\ntwo\r\n", "y.bat": b"same\r\n"})
    await rig.run(edit("x.bat", "two", "2"), complete())
    await rig.session.history.finish()
    assert rig.git("diff", "--numstat", "main", "l2mac/store-final").split() == ["1", "1", "x.bat"]
    assert rig.files()["x.bat"] == b"one\r\n2\r\n"
    assert rig.git("status", "--porcelain") == ""
    await rig.reopen()
    await rig.roll_back(rig.state.start.base)
    assert rig.files()["x.bat"] == b"one\r\ntwo\r\n"
    assert rig.git("status", "--porcelain") == ""


async def test_files_that_git_filters_or_overlooks_are_left_alone(rig):
    rig.project({"local.ini": "default", "later.ini": "default"})
    for key in ("clean", "smudge"):
        rig.git("config", f"filter.git-crypt.{key}", "tr a-z n-za-m")
    rig.project({".gitattributes": "*.enc filter=git-crypt\n", "a.enc": "plain"})
    rig.git("update-index", "--skip-worktree", "local.ini")
    rig.put({"local.ini": "mine"})
    await rig.start("a")
    rig.git("update-index", "--assume-unchanged", "later.ini")
    rig.put({"later.ini": "mine", "a.enc": "newer", "b.enc": "plain"})
    rig.server.plays([delete(name) for name in ("local.ini", "later.ini", "a.enc")], write("c.enc"), complete())
    await rig.go()
    assert rig.oks == [False] * 4
    assert not rig.state.history.commits


async def test_an_empty_submodule_and_a_folder_that_became_a_repository_are_left_alone(rig):
    rig.project({"f": "x"})
    rig.git("update-index", "--add", "--cacheinfo", f"160000,{rig.git('rev-parse', 'HEAD')},sub")
    rig.git("commit", "-qm", "A submodule")
    (rig.root / "sub").mkdir()
    await rig.run([read("sub/README"), write("sub/new"), write("lib/x")], complete())
    rig.project({}, rig.root / "lib")
    await rig.roll_back(rig.state.start.base)
    assert rig.oks == [False, False, True]
    assert "lib/x" in rig.files()


async def test_a_staged_secret_stays_out_and_the_user_can_stop_ignoring_a_file(rig):
    rig.put({".env": "SECRET", ".gitignore": "docs/\n", "docs/a": "x"})
    rig.git("init", "-q")
    rig.git("add", ".")
    await rig.run(shell("true"), read("docs/a"), complete(), dirty=True, max_turns=1, halt="turns")
    rig.put({".gitignore": ""})
    await rig.go(halt="turns")
    assert rig.git("ls-tree", "-r", "--name-only", "HEAD").split() == [".gitignore", "docs/a"]


async def test_the_users_own_commits_are_outside_edits(rig):
    await rig.run(write("a"), complete(), max_turns=1, halt="turns")
    rig.put({"mine": "x"})
    rig.git("add", "mine")
    rig.git("commit", "-qm", "My commit")
    await rig.go()
    assert rig.state.history.commits[-1].commit.label.origin == "user"
    assert "mine" in rig.last.last_words


@pytest.mark.parametrize("mishap", [("switch", "-qc", "elsewhere"), ("branch", "-m", "renamed")])
async def test_a_switched_or_renamed_branch_halts_with_the_way_back(rig, mishap):
    await rig.run(write("a"), complete(), max_turns=1, halt="turns")
    rig.git(*mishap)
    await rig.go(halt="store")
    rig.git(*rig.state.position.halt.reason.partition("with: git ")[2].partition(" (")[0].split())
    await rig.go()


async def test_a_store_past_the_limit_is_refused(rig, monkeypatch):
    monkeypatch.setattr(limits, "STORE_FILES", 3)
    rig.put({str(n): "x" for n in range(4)})
    with pytest.raises(Refusal, match="over 3 files"):
        await rig.start("a", dirty=True)


async def test_outside_edits_are_seen_at_once_even_in_new_folders(rig):
    await rig.start("a")
    watching = asyncio.create_task(rig.session.watch())
    await until(lambda: Unsaved(()) in rig.signals)
    rig.put({"new/deep/one": "x"})
    await until(lambda: Unsaved(("new/deep/one",)) in rig.signals)
    rig.put({"new/deep/two": "x"})
    await until(lambda: Unsaved(("new/deep/one", "new/deep/two")) in rig.signals)
    watching.cancel()


async def test_ignored_trees_are_not_watched(rig):
    rig.project({"src/a": "x", ".gitignore": "out/\n", "out/deep/a": "x"})
    rig.put({"node_modules/m/a": "x"})
    await rig.start("a")
    watcher = Watcher(rig.session._workspace.store, lambda: None)
    await rig.session._workspace.call(lambda _: watcher.refresh())
    watcher.stop()
    assert set(watcher.folders) == {rig.root, rig.root / "src"}
