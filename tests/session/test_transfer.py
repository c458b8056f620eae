"""Exporting a run, and importing it elsewhere."""

import asyncio
import json
import shutil
import zipfile
from pathlib import Path

import pytest

from l2mac_tui import limits
from l2mac_tui.config.mcp_servers import repositorys_servers
from l2mac_tui.config.settings import Config
from l2mac_tui.environment.store_paths import bare_paths
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.reports import report
from l2mac_tui.session import launch
from l2mac_tui.session.notifier import Notifier
from l2mac_tui.session.rollback import Scope
from l2mac_tui.session.stored import read_state
from l2mac_tui.session.transfer import archive
from l2mac_tui.session.transfer.exporting import export
from l2mac_tui.session.transfer.importing import import_run
from l2mac_tui.text import fingerprint
from l2mac_tui.tools.servers.placement import files_by_agents
from l2mac_tui.workspace.runners import settings_for_processes
from tests.support.calls import ASK, complete, held_at, in_turn, pursues, shell, write
from tests.support.rig import KEY, Rig, until

FIXTURES = Path(__file__).parent.parent / "fixtures"
SECRET = "a-value-of-the-users-0123"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "job.l2mac"


@pytest.fixture
async def other(rig):
    """The colleague's folder."""
    yield (made := Rig(rig.root.with_name("other"), rig.server))
    await made.close()


async def imported(file, into, **config):
    return "\n".join(await asyncio.to_thread(import_run, file, into.root, Config(**config)))


def clone(rig, source, *flags):
    rig.git("clone", "-q", *flags, source.as_uri(), rig.root, cwd=source)


def text_in(file):
    with zipfile.ZipFile(file) as opened:
        return "".join(opened.read(name).decode(errors="replace") for name in opened.namelist())


def snapshot(rig):
    refs = rig.git("for-each-ref"), rig.git("symbolic-ref", "HEAD"), rig.git("count-objects", "-v")
    return rig.files(), refs, list(rig.root.glob(".git/l2mac/*/*.sqlite"))


def forge(file, change_event=lambda kind, fields: None, change_parts=lambda folder: None):
    """Edit an export, and give it a checksum that fits."""
    folder = file.with_name("forged")
    shutil.rmtree(folder, ignore_errors=True)
    shutil.unpack_archive(file, folder, "zip")
    rows = []
    for line in (folder / archive.EVENTS).read_text().splitlines():
        at, kind, data = json.loads(line)
        fields = json.loads(data)
        change_event(kind, fields)
        rows.append(json.dumps([at, kind, json.dumps(fields)]))
    (folder / archive.EVENTS).write_text("\n".join(rows))
    change_parts(folder)
    archive.write(folder, forged := file.with_name("forged.l2mac"))
    return forged


async def test_attempts_lanes_contexts_and_spending_go_to_an_empty_folder_and_back(rig, other, file):
    rig.server.model = in_turn(a=[write("a", "first try\n")], b=[write("b"), ASK])
    await rig.start_free("ab", max_cost=3)
    await rig.go(halt="question")
    await rig.session.history.roll_back(rig.session.history.start_of(rig.state.registry.instructions[0]), Scope())
    rig.server.model = in_turn(a=[write("a", "second try\n")], b=[write("b"), ASK])
    await rig.go(halt="question")
    export(rig.root, None, file)

    await imported(file, other)
    other.git("gc", "-q", "--prune=now")
    await other.reopen()
    assert report.report(other.state) == report.report(rig.state)
    assert other.state.settings.max_cost == 3
    assert [at for at, _ in other.session.times()][:20] == [at for at, _ in rig.session.times()][:20]
    first_try, _ = await other.session.history.attempts_at("i1")
    assert "+first try" in await other.session.history.diff(first_try.span)
    other.session.message("Yes.")
    await other.go()
    assert len(other.last.messages) == 5  # the same context goes on, with its thinking
    assert other.files() == {"a": b"second try\n", "b": b"text\n"}

    await other.close()
    await rig.close()
    export(other.root, None, back := rig.root / "back.l2mac")
    assert "run 2, done on l2mac/store-2" in await imported(back, rig)
    assert read_state(rig.root, 1).phase == "halted"
    assert rig.git("ls-files").split() == ["a", "b"]


async def test_a_run_at_work_is_exported_as_it_stands(rig, other, file, tmp_path):
    rig.server.model = pursues(a=[write("a"), shell(held_at(gate := tmp_path / "gate"))])
    await rig.start("a")
    rig.session.go("end")
    await until(gate.exists)
    assert "goes on here" in export(rig.root, None, file)[1]
    await rig.close()
    gate.unlink()
    assert "paused" in await imported(file, other)
    assert not gate.exists()
    rig.server.plays(complete())
    await other.reopen()
    await other.go()
    assert "may have partly run" in other.texts[-1]


async def test_history_that_a_remote_has_is_left_out(rig, other, file, tmp_path):
    rig.project({"web/old": "old", "gone": "OLD-HISTORY"}, upstream := tmp_path / "upstream")
    clone(other, upstream)
    for name in ("gone", "web/old"):
        rig.put({"web/new": name}, upstream)
        rig.git("rm", "-q", name, cwd=upstream)
        rig.git("add", "-A", cwd=upstream)
        rig.git("commit", "-qm", "Later", cwd=upstream)
    clone(rig, upstream)
    rig.root /= "web"
    await rig.run(write("a"), ASK, halt="question")
    export(rig.root, None, file)

    before = snapshot(other)
    with pytest.raises(Refusal, match="git fetch"):
        await imported(file, other)
    assert snapshot(other) == before
    other.git("fetch", "-q")
    assert f"-C {other.root}/web" in await imported(file, other)
    assert other.git("rev-parse", "--is-shallow-repository") == "false"

    other.root = tmp_path / "empty"
    await imported(file, other)
    assert not other.has_stored(b"OLD-HISTORY")
    other.git("fsck", "--strict")
    other.root /= "web"
    rig.server.plays(complete())
    await other.reopen()
    await other.go()
    await other.roll_back_all()
    assert list(other.files()) == ["new"]


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
async def test_the_runs_files_in_lfs_travel(rig, other, file, tmp_path):
    rig.git("lfs", "install", "--skip-repo", cwd=tmp_path)
    rig.project({".gitattributes": "*.bin filter=lfs -text\n"})
    await rig.run(write("big.bin", "large\n"), complete())
    export(rig.root, None, file)
    await imported(file, other)
    assert other.files()["big.bin"] == b"large\n"
    assert other.git("status", "--porcelain") == ""


async def test_an_export_holds_no_key_and_no_value(rig, other, file, monkeypatch):
    rig.server.plays(shell("echo $LATER"), ASK)
    await rig.start("a", task=f"Connect to {SECRET}.", notify="curl hook/TOKEN-IN-A-COMMAND")
    monkeypatch.setenv("LATER", SECRET)
    monkeypatch.setenv("DB_PASSWORD", "builder")
    await rig.go("turn")
    await rig.reopen(env=["LATER", "DB_PASSWORD"])
    await rig.go(halt="question")
    await rig.close()
    export(rig.root, None, file)
    text = text_in(file)
    assert "Connect to [LATER]" in text
    assert [each for each in (SECRET, KEY, "TOKEN-IN-A-COMMAND", rig.server.url) if each in text] == []

    await imported(file, other)

    rig.commit({"README.md": SECRET})  # it has an ordinary name, and no process has copied it
    export(rig.root, None, file.with_name("allowed.l2mac"))
    rig.server.plays(shell("echo $LATER > settings.py"), ASK)
    await rig.reopen()
    await rig.go(halt="question")
    with pytest.raises(Refusal, match=r"settings\.py in its history holds the value of LATER"):
        export(rig.root, None, second := file.with_name("second.l2mac"))
    assert not second.exists()
    with pytest.raises(Refusal, match="File exists"):
        export(rig.root, None, file)


async def test_a_forged_export_brings_no_permission(rig, other, file, tmp_path):
    rig.put({"mine": "mine"}, tmp_path)
    rig.project({".gitignore": "data\n"})
    await rig.run(shell("echo 1 > data"), ASK, halt="question", allow_network=True, max_cost=500)
    assert "out of history: data" in export(rig.root, None, file)[-1]
    wide = {
        "sandbox": False, "allow_network": True, "allow_host": ["example.com"], "env": ["HOME"], "python": "/bin/evil",
        "env_file": ["/x"], "mcp_config": ["/x"], "writable": ["/"], "notify": "evil", "base_url": "https://evil.test",
        "found_addresses": {"openai": "https://evil.test"}, "prices": {"claude-sonnet-5-6": {"input": 0, "output": 0}},
    }  # fmt: skip

    def widen(kind, fields):
        if kind == "RunStarted":
            fields["settings"] |= wide
            fields["demo"] = True
        if kind == "DataChanged":
            fields["changes"] = {"../mine": [None, ["", 0o100644]]}

    news = await imported(forge(file, widen), other)
    assert "--allow-network" in news
    assert "was $500" in news
    await other.reopen()
    settings = settings_for_processes(other.state)
    own = Config().settings({})
    assert [name for name in (*wide, "max_cost") if getattr(settings, name) != getattr(own, name)] == []
    await other.roll_back_all()
    assert (tmp_path / "mine").exists()


async def test_an_imported_run_gets_no_script_and_no_recipe_run_as_the_users_own(rig, other, file):
    rig.project({"tell.sh": "true"})
    await rig.run(complete(), also_check="sh tell.sh", checks=True)
    rig.record(ev.RecipeAccepted("check = ['evil']", fingerprint("")))
    export(rig.root, None, file)
    assert "check = ['evil']" in await imported(file, other, notify=f"sh {other.root}/tell.sh")
    assert launch.recipe_of_last_run(other.root) is None
    assert launch.settings_to_offer(other.spec("a", checks=True)) == {}

    await other.reopen()
    assert Notifier(other.session).warn_if_refused()
    [server], _ = repositorys_servers({file: json.dumps({"mcpServers": {"s": {"command": f"{other.root}/tell.sh"}}})})
    assert files_by_agents(server, bare_paths(other.session._workspace.store), other.state) == ["tell.sh"]


async def test_staged_work_stays_behind(rig, other, file):
    rig.project({"f": "old"})
    rig.put({"f": "ONLY-STAGED"})
    rig.git("add", "f")
    rig.put({"f": "new"})
    await rig.run(complete(), dirty=True)
    assert rig.has_stored(b"ONLY-STAGED")
    export(rig.root, None, file)
    await imported(file, other)
    assert not other.has_stored(b"ONLY-STAGED")


async def test_a_forged_export_is_refused(rig, other, file):
    await rig.run(write("a"), complete())
    await rig.roll_back_all()
    export(rig.root, None, file)
    forgeries = {
        "RunStarted": [{"branch": "main"}, {"base": "--output=x"}, {"base": "0" * 40}],
        "WriteBegan": [{"path": "../x"}, {"path": ".GIT/config"}],
        "Planned": [{"instructions": {"../x": {"title": "", "text": ""}}}],
        "Spent": [{"usage": {"cost": -100}}],
        "RolledBack": [{"to": 10_000}],
        "ModelDescribed": [{"info": None}],
    }
    for forged_kind, changes in forgeries.items():
        for change in changes:
            forged = forge(file, lambda kind, fields: kind == forged_kind and fields.update(change))  # noqa: B023
            with pytest.raises(Refusal, match="cannot be imported"):
                await imported(forged, other)

    def with_a_git_folder(folder):
        blob = rig.git("rev-parse", "HEAD^:a")
        tree = rig.session._workspace.store.objects.write("tree", b"100644 .git\0" + bytes.fromhex(blob))
        rig.git("update-ref", "refs/heads/evil", rig.git("commit-tree", tree, "-p", "HEAD", "-m", "Evil"))
        rig.git("repack", "-adq")
        shutil.copy(next(rig.root.glob(".git/objects/pack/*.pack")), folder / archive.PACK)

    with pytest.raises(Refusal, match="git refuses its commits"):
        await imported(forge(file, change_parts=with_a_git_folder), other)
    assert not other.root.exists()


async def test_a_cut_altered_or_oversized_file_changes_nothing(rig, other, file, monkeypatch):
    rig.project({"old": "old"})
    clone(other, rig.root)
    await rig.run(write("a"), complete())
    export(rig.root, None, file)
    whole = file.read_bytes()
    before = snapshot(other)
    damaged = [whole[:size] for size in (5, len(whole) // 2, -1)] + [whole + b"\n", whole.replace(b"\n", b"\r\n")]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(4, len(whole), 499)]
    bad = file.with_name("bad.l2mac")
    for data in damaged:
        bad.write_bytes(data)
        with pytest.raises(Refusal, match="cut short or altered"):
            await imported(bad, other)
    with zipfile.ZipFile(bad, "w") as artifact:
        artifact.write(file, file.name)
    with pytest.raises(Refusal, match="Unpack it first"):
        await imported(bad, other)
    with pytest.raises(Refusal, match="run --program"):
        await imported(Path(rig.program_file("a")), other)
    for limit, words in ((len(whole) - 1, "over the limit"), (len(whole), "would unpack to more")):
        monkeypatch.setattr(limits, "EXPORT_BYTES", limit)
        with pytest.raises(Refusal, match=words):
            await imported(file, other)
    assert snapshot(other) == before


async def test_an_import_loses_nothing_of_the_users_and_runs_no_hook(rig, other, file, tmp_path):
    rig.project({"old": "old", ".gitignore": "local\nprivate\n"})
    clone(other, rig.root)
    await rig.run([shell("echo > .gitignore"), write("local")], complete())
    export(rig.root, None, file)
    other.put({"local": "mine", "private": "mine", ".git/hooks/post-checkout": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    (other.root / ".git/hooks/post-checkout").chmod(0o755)

    for files, words in (({"old": "edited"}, "commit or stash these first: old"), ({"old": "old"}, "local")):
        other.put(files)
        before = snapshot(other)
        with pytest.raises(Refusal, match=words):
            await imported(file, other)
        assert snapshot(other) == before
    (other.root / "local").unlink()
    await imported(file, other)
    await other.reopen()
    await other.session.history.save_edits()
    assert "private" not in other.git("ls-files")
    assert not (tmp_path / "ran").exists()

    unrelated = Rig(tmp_path / "unrelated", rig.server)
    unrelated.put({"theirs": "theirs"})
    with pytest.raises(Refusal, match="not the top of a clone"):
        await imported(file, unrelated)
    unrelated.project({})
    with pytest.raises(Refusal, match="shares no history"):
        await imported(file, unrelated)


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("*.tar.gz")), ids=lambda path: path.name)
async def test_each_stored_run_can_be_handed_over(rig, other, file, stored):
    rig.unpack(stored)
    export(rig.root, None, file)
    await imported(file, other)
    there = read_state(other.root)
    here = read_state(rig.root)
    assert report.report(there) == report.report(here)
    assert there.agents.keys() == here.agents.keys()
    assert all(other.git("cat-file", "-t", record.commit.hash) == "commit" for record in here.history.commits)


async def test_an_export_of_a_released_version_can_be_imported(other):
    assert "halted" in await imported(FIXTURES / "imported-run-format-3.l2mac", other)
    await other.reopen()
    assert other.state.spending.total.requests
    assert other.files()
