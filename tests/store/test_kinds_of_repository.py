"""Old and new versions of git, their kinds of repository, and tools behind shims: each works, or is refused."""

import os
import subprocess

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.store.git import processes
from l2mac_tui.store.worktree.letter_case import LetterCase
from tests.support.calls import complete, edit, in_turn, shell, write
from tests.support.packages import executable

GIT = tuple(map(int, subprocess.check_output(["git", "version"], text=True).split()[2].split(".")[:2]))


def test_a_git_that_would_ignore_our_settings_is_refused(command, tmp_path, monkeypatch):
    executable(tmp_path / "bin/git", "echo git version 2.30.2")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(processes, "_executable", processes._executable.__wrapped__)
    assert "Install git 2.31 or later" in command.run("a", status=2).err
    assert not command.rig.root.exists()


async def test_hooks_in_the_settings_are_off_even_if_they_are_added_during_the_run(rig, tmp_path):
    rig.project({"f": "x"})
    await rig.start("a")
    rig.git("config", "hook.spy.command", f"touch {tmp_path}/ran; true")
    for event in ("reference-transaction", "post-index-change"):
        rig.git("config", "--add", "hook.spy.event", event)
    rig.server.plays(write("g"), complete())
    await rig.go()
    is_enabled = await rig.session._workspace.call(lambda store: store.repository.line("config", "hook.spy.enabled"))
    assert is_enabled == "false"
    assert not (tmp_path / "ran").exists()


async def test_sha_256_is_refused_with_the_reason(rig):
    rig.root.mkdir()
    rig.git("init", "-q", "--object-format=sha256")
    with pytest.raises(Refusal, match="uses SHA-256"):
        await rig.start("a")


@pytest.mark.skipif(GIT < (2, 47), reason="needs git 2.47")
async def test_reftable_works(rig, home, either):
    rig.put({".gitconfig": "[init]\ndefaultRefFormat = reftable\n"}, home)
    rig.project({"f": "one\n"})
    rig.server.model = in_turn(
        a=[edit("f", "one", "two"), shell("git log -1 --format=%s; git status -s")], b=[write("g")]
    )
    await rig.start_free("ab", sandbox=either)
    await rig.step("b", "instruction")
    await rig.go()
    assert (rig.root / ".git/reftable").is_dir()
    assert rig.texts[1] == "Edit f\n[exit 0]"
    await rig.roll_back(rig.state.start.base)
    assert rig.files() == {"f": b"one\n"}
    rig.commit({"f": "three\n"})
    rig.git("revert", "--no-commit", "HEAD")
    await rig.go(halt="store")
    assert "revert is in progress" in rig.state.position.halt.reason


async def test_a_partial_clone_works_with_no_fetch_once_it_has_its_files(rig, tmp_path):
    origin = tmp_path / "origin"
    rig.project({"app/f": "old\nkept\n", "other/g": "x"}, origin)
    rig.put({"app/f": "one\nkept\n"}, origin)
    for words in (("commit", "-qam", "Later"), ("config", "uploadpack.allowFilter", "true")):
        rig.git(*words, cwd=origin)
    rig.git("clone", "-q", "--sparse", "--filter=blob:none", origin.as_uri(), str(rig.root), cwd=origin)
    rig.git("sparse-checkout", "set", "app")
    with pytest.raises(Refusal, match="partial clone"):
        await rig.start("a")
    rig.git("archive", "HEAD", "-o", os.devnull)
    rig.git("config", "remote.origin.uploadpack", f"touch {tmp_path}/fetched; git-upload-pack")
    await rig.run(edit("app/f", "one", "two"), complete(), parallel=2)
    authors = [await rig.session.history.author_of_line(rig.state.position.head, "app/f", line) for line in (1, 2)]
    await rig.roll_back_all()
    assert list(map(bool, authors)) == [True, False]
    assert rig.files() == {"app/f": b"one\nkept\n"}
    assert not (tmp_path / "fetched").exists()


def test_on_a_disk_that_ignores_case_a_file_has_one_spelling(rig):
    rig.put({"Src/Main.py": "", "b": ""})
    letter_case = LetterCase(rig.root)
    assert letter_case.is_ignored == (rig.root / "B").exists()
    letter_case.is_ignored = True
    assert letter_case.on_disk("src/main.PY") == "Src/Main.py"
    assert letter_case.on_disk("SRC/New") == "Src/New"
    assert letter_case.with_renames([], ["Src/main.py", "b"]) == ["Src/Main.py", "Src/main.py"]
    assert letter_case.clashes(["a/x", "A/y", "b"]) == ["A", "a"]


@pytest.mark.parametrize("manager", ["asdf", "mise"])
async def test_a_shim_finds_its_tool_and_the_users_choice_of_version(rig, needs_sandbox, home, monkeypatch, manager):
    """The managers are stand-ins that look where the real ones do."""
    data = home / ".local/share" / manager
    executable(data / "installs/tool/2/bin/tool", "echo TWO")
    if manager == "asdf":
        executable(
            data / "shims/tool", 'exec "$ASDF_DATA_DIR/installs/tool/$(cut -d" " -f2 ~/.tool-versions)/bin/tool"'
        )
        rig.put({".tool-versions": "tool 2\n"}, home)
    else:
        executable(home / "apps/mise", 'cat ~/.config/mise/config.toml; exec "$MISE_DATA_DIR"/installs/tool/2/bin/tool')
        (data / "shims").mkdir()
        (data / "shims/tool").symlink_to(home / "apps/mise")
        rig.put({".config/mise/config.toml": '[tools]\ntool = "2"\n[env]\nTOKEN = "HUSH"\n'}, home)
    monkeypatch.setenv("PATH", f"{data}/shims:{os.environ['PATH']}")
    await rig.run(shell("tool"), complete(), sandbox=True)
    assert rig.texts[0].endswith("TWO\n[exit 0]")
    assert "HUSH" not in rig.texts[0]
    assert ('tool = "2"' in rig.texts[0]) == (manager == "mise")


async def test_a_disk_that_ignores_case_is_refused_for_the_sandbox(rig, needs_sandbox, monkeypatch):
    monkeypatch.setattr(LetterCase, "is_ignored", True)
    rig.project({"readme.md": "mine"})
    with pytest.raises(Refusal, match="ignores letter case"):
        await rig.start("a", sandbox=True)
    await rig.run([write("README.md"), write("other")], complete())
    assert rig.oks == [False, True]
    assert "is readme.md" in rig.texts[0]
