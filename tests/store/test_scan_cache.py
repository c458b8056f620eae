"""A remembered scan of the work tree gives the same answers as a new one."""

import os
import random
import shutil
from contextlib import closing, suppress

import pytest

from l2mac_tui.journal.records import Label
from l2mac_tui.store import opening
from l2mac_tui.store.backups.modes import Modes
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree import folder_events
from tests.support.calls import complete, shell, write

FOLDERS = ("", "a/", "a/b/", "c/", "out/", "out/d/")
NAMES = ("x", "y", "z.log", ".env")


@pytest.fixture
def store(rig):
    rig.project({".gitignore": "out/\n*.log\n", "a/x": "1", "x": "1"})
    with closing(opening.begin_branch(Repository.find(rig.root)).store) as made:
        made.start_caching()
        if not made.scans._events:
            pytest.skip("this disk does not report changes")
        yield made


@pytest.fixture
def scans(monkeypatch):
    """Has an item for each `git status` from now on."""
    seen = []
    git = Repository.git

    def counting(self, *args, **options):
        if args[0] == "status":
            seen.append(args)
        return git(self, *args, **options)

    monkeypatch.setattr(Repository, "git", counting)
    return seen


def commit(store, path, data=b"new"):
    store.write(path, data)
    store.commit([path], Label("Write", "agent"))


def change_at_random(rig, store, dice):
    name = dice.choice(FOLDERS) + dice.choice(NAMES)
    folder = rig.root / dice.choice(FOLDERS[1:])
    text = str(dice.random())
    changes = [
        lambda: rig.put({name: text}),
        lambda: (rig.root / name).unlink(),
        lambda: (rig.root / name).chmod(dice.choice([0o600, 0o755])),
        lambda: folder.mkdir(parents=True),
        lambda: folder.chmod(dice.choice([0o700, 0o755])),
        lambda: shutil.rmtree(folder),
        lambda: folder.rename(rig.root / dice.choice(FOLDERS[1:])),
        lambda: rig.put({dice.choice(FOLDERS) + ".gitignore": dice.choice(["", "out/", "c/\nb/", "*.log", "!z.log"])}),
        lambda: rig.put({".git/info/exclude": dice.choice(["", "c/", "y"])}),
        lambda: rig.git("add", "-A"),
        lambda: store.commit(store.status().paths, Label("Save", "user")),
    ]
    if not store.ignores.ignored_among([name]):
        changes += [lambda: commit(store, name, text.encode())] * 8 + [lambda: commit(store, name, None)]
    with suppress(OSError):
        dice.choice(changes)()


def answers(store):
    ignored = store.ignores.ignored_now()
    by_name = [store.ignores.is_ignored(folder + name) for folder in FOLDERS[::2] for name in NAMES[1:3]]
    return store.status(quick=True), ignored, by_name, Modes(store)._all_modes(ignored, {})


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCAN_SEEDS", 3))))
@pytest.mark.sweep
def test_after_any_changes_the_cache_agrees_with_git_and_the_disk(rig, store, seed):
    dice = random.Random(seed)
    for _ in range(40):
        for _ in range(dice.choice([1, 1, 2, 3])):
            change_at_random(rig, store, dice)
        remembered = answers(store)
        with closing(FileStore(Repository.find(rig.root), store.folder, store.branch, store.head)) as fresh:
            assert remembered == answers(fresh)
        assert store.ignores.is_ignored("a/z.log") == bool(store.ignores.ignored_among(["a/z.log"]))


def test_our_own_writes_need_no_new_scan_and_a_save_of_the_users_does(rig, store, scans):
    store.status(quick=True)
    scans.clear()
    for path in ("x", "new/deep/file", "new/other"):
        commit(store, path)
        status = store.status(quick=True)
        assert (status.tip, status.paths) == (store.head, [])
    assert not scans
    rig.put({"new/deep/file": "mine"})
    assert store.status(quick=True).paths == ["new/deep/file"]


def test_a_branch_that_is_switched_or_moved_with_no_change_to_a_file_is_seen(rig, store):
    store.status(quick=True)
    store.advance({}, Label("Nothing", "agent"))
    assert store.status(quick=True).tip == store.head
    rig.git("branch", "mine")
    rig.git("symbolic-ref", "HEAD", "refs/heads/mine")
    assert store.status(quick=True).branch == "mine"


def test_where_there_are_too_many_folders_to_watch_every_scan_is_a_new_one(rig, store):
    store.scans._events._most_watches = 3
    rig.put({f"many/{number}/file": "" for number in range(5)})
    assert len(store.status(quick=True).paths) == 5
    rig.put({f"many/{number}/other": "" for number in range(5)})
    assert len(store.status(quick=True).paths) == 10


async def test_on_a_disk_that_reports_no_changes_edits_are_found_all_the_same(rig, monkeypatch):
    monkeypatch.setattr(folder_events, "_file_system_of", lambda _: "nfs")
    rig.server.plays(write("a"), write("b"), complete())
    await rig.start("a")
    await rig.go("turn")
    rig.put({"a": "mine"})
    await rig.go()
    assert rig.subjects == ["Write a", "Outside edit: a", "Write b"]


async def test_an_edit_that_the_kernel_does_not_report_is_saved_before_a_command(rig, tmp_path):
    rig.project({"notes": "old"})
    (tmp_path / "link").hardlink_to(rig.root / "notes")

    def edit_through_the_link(_):
        (tmp_path / "link").write_text("my only copy")
        return shell("rm notes")

    await rig.run(write("a"), edit_through_the_link, complete())
    assert rig.has_stored(b"my only copy")
