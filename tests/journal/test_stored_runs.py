"""Runs that released versions stored, and journals that are damaged or too new."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.codec import FORMAT_VERSION
from l2mac_tui.journal.database import Journal
from l2mac_tui.llm import apis
from l2mac_tui.llm.model_protocol import RequestOptions
from l2mac_tui.prompting import context_window
from l2mac_tui.reports import report
from l2mac_tui.session.stored import read_state
from tests.support.calls import complete, edit, pursues, write
from tests.support.pictures import BLUE, RED, picture_from
from tests.support.server import Seen

FIXTURES = Path(__file__).parent.parent / "fixtures"


def unpack(name, rig):
    """Return the path of its journal."""
    rig.unpack(FIXTURES / name)
    (path,) = rig.root.glob(".git/l2mac/root/*.sqlite")
    return path


def alter(path, *statements):
    with closing(sqlite3.connect(path)) as database, database:
        for statement in statements:
            database.execute(statement)


def events_in(path):
    with closing(Journal(path)) as journal:
        return journal.read()


async def test_a_journal_from_a_newer_version_or_a_damaged_one_is_refused(rig):
    await rig.start("a")
    path = rig.journal.path
    await rig.close()
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(Refusal, match="newer"):
        await rig.reopen()
    path.write_text("not a database" * 100)
    with pytest.raises(Refusal, match="is damaged"):
        await rig.reopen()


@pytest.mark.parametrize("archive", sorted(FIXTURES.glob("run-format-*.tar.gz")), ids=lambda path: path.name)
async def test_runs_stored_by_released_versions_open_and_go_on(rig, archive):
    rig.unpack(archive)
    rig.server.plays(write("later"), complete())
    await rig.reopen(base_url=rig.server.url)
    state = rig.state
    assert [(item.title, item.status) for item in state.registry.instructions] == [
        ("Title a", "done"), ("Reworded", "active"), ("Title extra", "skipped"), ("Added", "pending"),
    ]  # fmt: skip
    assert state.position.halt.kind == "question"
    assert [note.text for note in state.notes] == ["A standing note."]
    assert report.report(state)["requirements"][0]["tests"] == ["test_a.py::test_a"]
    assert sum(record.abandoned for record in state.history.commits) == 1
    assert state.position.head == rig.git("rev-parse", "HEAD")
    agents = [agent for each in state.agents.values() for agent in each]
    bodies = [apis.encode(context_window.request(rig.journal, agent, RequestOptions(1))) for agent in agents]
    assert len(bodies) == 5
    assert not [fault for body in bodies for fault in Seen(body).faults()]
    await rig.go("turn")
    assert "Do <b>, reworded." in rig.last.opening
    assert "later" in rig.files()
    await rig.undo()
    assert "abandoned" in rig.files()


@pytest.mark.parametrize("archive", sorted(FIXTURES.glob("shared-run-*.tar.gz")), ids=lambda path: path.name)
async def test_stored_runs_that_were_merged_into_and_planned_again_open_and_go_back(rig, archive):
    rig.unpack(archive)
    rig.server.plays(complete())
    await rig.reopen(base_url=rig.server.url)
    assert rig.state.registry.instructions[0].reads == ("old.py",)
    assert not rig.state.notes_for("builder")
    await rig.go("instruction")
    assert rig.statuses[:2] == ["done", "done"]
    assert "# File staged" in rig.last.opening
    await rig.roll_back_all()
    assert {"old.py", "upstream"} < set(rig.files())
    assert rig.files()["app.db"] == b"data"


@pytest.mark.parametrize("archive", sorted(FIXTURES.glob("parallel-run-*.tar.gz")), ids=lambda path: path.name)
async def test_a_stored_run_with_open_lanes_opens_lands_them_and_goes_back(rig, archive):
    rig.unpack(archive)
    await rig.reopen(base_url=rig.server.url)
    state = rig.state
    assert rig.statuses == ["done", "done", "active", "active", "skipped"]
    assert state.review.verdicts["task"].evidence
    assert [list(lane.conflicts) for lane in state.live_lanes] == [["f"], []]
    assert len(state.reading.comments) == 1
    rig.server.model = pursues(b=[edit("f", "a9", "a9 b9")], c=[])
    await rig.go(halt="question")
    await rig.go()
    assert rig.files()["f"].split(b"\n")[::8] == [b"a1 b1", b"a9 b9"]
    assert rig.files()["app.db"] == b"rows\n"
    assert rig.state.done
    assert not rig.lane_refs
    assert (await rig.session.history.attempts_at("i2"))[0].span.paths == ["d"]
    await rig.roll_back_all()
    assert sorted(rig.files()) == [".gitignore", "f"]


def format_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_a_format_1_run_keeps_its_version_until_it_is_written_to(command):
    command.rig.unpack(FIXTURES / "run-format-1.tar.gz")
    (path,) = command.rig.root.glob(".git/l2mac/root/*.sqlite")
    state = read_state(command.rig.root)
    assert state.agents["planner"][0].started.role == "planner"
    assert state.spending.by_job["planner"].requests == 1
    assert [record.commit.paths for record in state.history.commits if record.is_outside_edit] == [["by the user"]]
    command("report")
    assert format_of(path) == 1
    command("rollback", "--before", 1, "--yes")
    assert format_of(path) == 3


@pytest.mark.parametrize(
    "row",
    [("Invented", "{}"), ("SettingsChanged", '{"settings": {"invented": 1}}'), ("AgentRetired", '{"reason": "x"}')],
)
async def test_an_event_or_setting_from_a_later_release_asks_for_an_upgrade(rig, row):
    await rig.start("a")
    with rig.journal._db as database:
        database.execute("INSERT INTO events (at, kind, data) VALUES (0, ?, ?)", row)
        database.execute("UPDATE sizes SET events = events + 1")
    with pytest.raises(Refusal, match="Upgrade"):
        await rig.reopen()


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.glob("*-format-[12].tar.gz")))
async def test_the_first_write_stores_the_migrated_events_with_their_times(rig, name):
    path = unpack(name, rig)
    migrated = events_in(path)
    await rig.reopen()
    times = rig.journal.times()[: len(migrated)]
    rig.session.message("A write.")
    assert rig.journal.times()[: len(migrated)] == times
    await rig.close()
    assert format_of(path) == FORMAT_VERSION
    assert events_in(path)[: len(migrated)] == migrated


async def test_a_migration_that_cannot_be_stored_leaves_the_old_format_whole(rig):
    path = unpack("run-format-2.tar.gz", rig)
    before = events_in(path)
    alter(path, "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'disk is full'); END")
    with pytest.raises(Refusal, match="disk is full"):
        await rig.reopen(max_cost=7)
    assert format_of(path) == 2
    assert events_in(path) == before


def test_renamed_fields_keep_their_values(command):
    path = unpack("parallel-run-format-2.tar.gz", command.rig)
    events = [ev.unwrapped(event) for event in events_in(path)]
    assert [event.fix for event in events if isinstance(event, ev.ReviewAsked | ev.FixingChosen)] == [False, True]
    kinds = {event.call.name: event.call.kind for event in events if isinstance(event, ev.CallEnded)}
    assert (kinds["edit_file"], kinds["run_command"], kinds["read_file"]) == ("write", "command", "read")
    assert "other" not in kinds.values()


def test_a_requirement_loses_the_star_that_it_was_stored_with(command):
    path = unpack("run-format-1.tar.gz", command.rig)
    alter(path, "UPDATE events SET data = json_set(data, '$.requirements[0].text', '* It works.') WHERE seq = 1")
    assert events_in(path)[0].requirements[0].text == "It works."


def test_an_old_failure_is_still_known_after_the_migration(command):
    path = unpack("run-format-2.tar.gz", command.rig)
    results = "'$.results[0].excused', json('true'), '$.results[0].carried', json('true')"
    alter(path, f"UPDATE events SET data = json_set(data, {results}, '$.standings', 'blob') WHERE kind = 'Checked'")
    checked = next(event for event in events_in(path) if isinstance(event, ev.Checked))
    assert checked.results[0].is_known_failure
    assert checked.results[0].is_reused
    assert checked.known_problems == "blob"


async def test_a_format_1_result_that_no_agent_waited_for_is_passed_over(rig):
    path = unpack("run-format-1.tar.gz", rig)
    count = len(events_in(path))
    stray = "SELECT at, kind, data FROM events WHERE kind = 'CallEnded' LIMIT 1"
    alter(path, f"INSERT INTO events (at, kind, data) {stray}")
    rig.server.plays(write("later"), complete())
    await rig.reopen(base_url=rig.server.url)
    assert rig.events[count] == ev.Ignored()
    await rig.go("turn")
    await rig.reopen()
    await rig.undo()
    assert "abandoned" in rig.files()


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM events WHERE seq = 1",
        "DELETE FROM events WHERE seq = 5",
        "DELETE FROM events WHERE seq = (SELECT max(seq) FROM events)",
        "DELETE FROM events",
        "DELETE FROM blobs WHERE rowid = 1",
        "DELETE FROM blobs WHERE rowid = (SELECT max(rowid) FROM blobs)",
        "DELETE FROM sizes",
        "UPDATE events SET kind = 'Paused' WHERE kind = 'AgentStarted'",
        """UPDATE events SET data = json_set(data, '$.settings.parallel', 'many') WHERE seq = 1""",
    ],
)
def test_a_journal_that_has_lost_a_row_or_its_sense_is_reported_as_damaged(command, statement):
    alter(unpack("run-format-3.tar.gz", command.rig), statement)
    assert "is damaged" in command("status", status=2).err


@pytest.mark.parametrize("table", ["events", "blobs"])
def test_a_gap_in_an_earlier_format_is_damage_too(command, table):
    alter(unpack("run-format-2.tar.gz", command.rig), f"DELETE FROM {table} WHERE rowid = 5")
    assert "rows are missing" in command("status", status=2).err


async def test_stored_settings_are_not_judged_by_the_rules_for_new_ones(rig):
    path = unpack("run-format-3.tar.gz", rig)
    provider = json.dumps({"openai": {"api": "chat", "base_url": "ftp://old", "window": 5}})
    odd = f"'$.settings.max_turns', 0, '$.settings.providers', json('{provider}')"
    alter(path, f"UPDATE events SET data = json_set(data, {odd}) WHERE kind IN ('RunStarted', 'SettingsChanged')")
    await rig.reopen(max_cost=7)
    settings = rig.state.settings
    assert (settings.max_turns, settings.providers["openai"].window, settings.max_cost) == (0, 5, 7)
    with pytest.raises(Refusal, match="--max-turns: it must be at least 1"):
        rig.session.change_settings({"max_turns": 0})


@pytest.mark.parametrize("archive", sorted(FIXTURES.glob("setup-run-format-*.tar.gz")), ids=lambda path: path.name)
async def test_a_stored_run_keeps_its_recipe(rig, archive):
    unpack(archive.name, rig)
    rig.server.plays(write("later"), complete())
    await rig.reopen(base_url=rig.server.url)
    await rig.go()
    assert [result.name for result in rig.state.position.checked.results] == ["sh tests/test_a.sh"]
    assert rig.state.settings.allow_host == ("api.example.com",)


@pytest.mark.parametrize("archive", sorted(FIXTURES.glob("picture-run-format-*.tar.gz")), ids=lambda path: path.name)
async def test_a_stored_run_keeps_its_pictures(rig, archive):
    unpack(archive.name, rig)
    await rig.reopen(base_url=rig.server.url)
    [screenshot] = rig.state.review.verdicts["R1"].screenshots
    assert picture_from(rig.journal.get(screenshot.data)).getpixel((0, 0)) == BLUE
    assert picture_from(rig.journal.get(rig.state.pictures["mock.png"].data)).getpixel((0, 0)) == RED
