"""Which agents are shown which pictures, on each API, and what the journal keeps of them."""

import sqlite3
import threading
from contextlib import closing

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.prompting import context_window
from l2mac_tui.session.html_report import save_html_report
from tests.support.calls import ASK, complete, plan, read, shell, step, verdicts, write
from tests.support.pictures import BLUE, RED, colours_of, picture
from tests.support.server import Turn

MODELS = ["claude-test", "openai-chat:test", "openai:test"]


@pytest.fixture
def mocks(tmp_path):
    """Two pictures outside the store."""
    (tmp_path / "red.png").write_bytes(picture(colour=RED))
    (tmp_path / "blue.png").write_bytes(picture(colour=BLUE))
    return tmp_path


def on(rig, model):
    rig.server.listing = [{"id": "test", "context_length": 100_000}] if ":" in model else None
    return {"model": model, "base_url": rig.server.url + ("/v1" if ":" in model else "")}


def stored_pictures(rig):
    with closing(sqlite3.connect(rig.journal.path)) as database:
        return database.execute("SELECT count(*) FROM blobs WHERE data LIKE '\"iVBOR%'").fetchone()[0]


@pytest.mark.parametrize("model", MODELS)
async def test_pictures_reach_each_api_in_messages_and_in_results(rig, mocks, model):
    rig.project({"logo": picture(colour=BLUE, kind="GIF"), "cut.png": picture()[:50]})
    rig.server.plays([read("logo"), read("cut.png"), write("a")], complete())
    await rig.start("a", **on(rig, model))
    rig.session.message(f"Like {mocks}/red.png")
    await rig.go()
    assert colours_of(rig.last) == [RED, BLUE]
    assert "Picture logo (40x30):" in rig.last.words
    assert rig.oks == [True, False, True]
    assert "cut.png is a damaged picture" in rig.texts[1]


async def test_each_role_is_shown_the_pictures_that_it_needs(rig, mocks):
    task = f"- [ ] Look like ![it]({mocks}/red.png)\n- [ ] Work\n\n![A bug]({mocks}/blue.png)"
    fixes_bug = {"title": "Bug", "text": "Fix what blue.png shows."}
    program = plan(step("a", "R1"), fixes_bug, step("c", "R2"))
    turns = [program, complete(), complete(), read("red.png"), complete(), verdicts(R1="works", R2="works")]
    await rig.run(*turns, names="", task=task, review=True)
    shown = [colours_of(seen) for seen in rig.server.requests]
    assert shown == [[RED, BLUE], [RED], [BLUE], [], [RED], [RED, BLUE]]
    assert "read_file shows these pictures, if you need them: :red.png" in rig.server.requests[3].opening
    assert stored_pictures(rig) == 2
    assert not rig.files()


async def test_a_picture_of_the_store_is_shown_as_it_is_now(rig):
    rig.project({"img/logo.png": picture(colour=RED)})
    rig.server.plays(complete())
    await rig.start("a", task="Redraw img/logo.png")
    await rig.session.program.edit("i1", "Logo", "Look at logo.png.")
    rig.commit({"img/logo.png": picture(colour=BLUE)})
    await rig.go()
    assert colours_of(rig.last) == [BLUE]


async def test_a_picture_outlasts_its_file_a_resume_and_a_rollback(rig, mocks):
    rig.server.plays(write("a"), write("b"), complete())
    await rig.start("a")
    await rig.go("turn")
    rig.session.message(f"It looks like {mocks}/blue.png")
    assert "Attached: " in rig.notices
    (mocks / "blue.png").unlink()
    await rig.reopen()
    await rig.go()
    assert [colours_of(seen) for seen in rig.server.requests] == [[], [BLUE], [BLUE]]
    await rig.roll_back_all()
    await rig.go()
    assert colours_of(rig.last) == [BLUE]
    assert stored_pictures(rig) == 1


async def test_the_words_of_an_edit_a_new_instruction_and_a_replan_attach_pictures(rig, mocks):
    rig.server.plays(complete(), complete(), plan(step("c")), complete())
    await rig.start("a")
    await rig.session.program.edit("i1", "A", f"Like {mocks}/red.png")
    text = f"Like {mocks}/blue.png"
    rig.session.program.add("B", text, "i1", attachments=await rig.session.program.attachments_of(text))
    await rig.go()
    (mocks / "new.png").write_bytes(picture(colour=(0, 255, 0)))
    await rig.session.program.replan("Now like new.png", folders=[mocks])
    await rig.go()
    assert [colours_of(seen) for seen in rig.server.requests[:3]] == [[RED], [BLUE], [(0, 255, 0)]]


async def test_a_damaged_picture_in_the_task_is_refused_before_anything_is_made(rig, mocks):
    (mocks / "red.png").write_bytes(b"junk")
    with pytest.raises(Refusal, match=r"red\.png is damaged"):
        await rig.start("a", task=f"![]({mocks}/red.png)")
    assert not rig.root.exists()


def test_links_start_in_the_folder_of_the_task_file(command, mocks):
    (mocks / "task.md").write_text("![](red.png) ![](gone.png)")
    command.rig.server.plays(plan(step("a")), [write("a"), complete()])
    ran = command("run", "--task-file", mocks / "task.md", "--headless", "--no-sandbox", "--no-checks")
    assert colours_of(command.rig.server.requests[0]) == [RED]
    assert "there is no picture gone.png" in ran.out
    assert "Attached: :red.png (40x30)" in ran.out


async def test_pictures_count_against_a_small_window_and_never_overflow_it(rig, mocks):
    rig.project({f"{number}.png": picture(1600, 1200) for number in range(8)})
    (mocks / "red.png").write_bytes(picture(1600, 1200))
    rig.server.window = 8192
    rig.server.plays([read(f"{number}.png") for number in range(8)], Turn(text="Seen."), complete())
    await rig.start("a", context_window=8192)
    rig.session.message(f"Like {mocks}/red.png")
    await rig.go()
    first, summary, *_ = rig.server.requests
    [opening] = [event for event in rig.events if isinstance(event, ev.ControlMessage)][:1]
    assert 950 < opening.pictures[0].tokens < opening.tokens
    assert first.pictures[0].width < 1100
    assert summary.asks_for_summary
    assert "no room for the picture 7.png" in summary.words
    assert not rig.server.overflows


async def test_an_agent_hands_over_before_a_request_has_too_many_pictures(rig, monkeypatch):
    monkeypatch.setattr(context_window, "_MOST_PICTURES", 5)
    rig.project({"p.png": picture()})
    await rig.run([read("p.png")] * 7, Turn(text="Seen."), complete())
    assert [len(seen.pictures) for seen in rig.server.requests] == [0, 5, 0]


@pytest.mark.parametrize("model", MODELS)
async def test_a_model_that_refuses_pictures_gets_a_sentence(rig, model):
    def text_only(seen):
        if seen.pictures:
            return Turn(status=500, error={"message": "image input is not supported"})
        return complete() if len(seen.results) == 2 else read("p.png", limit=len(seen.results) + 1)

    rig.project({"p.png": picture()})
    await rig.run(text_only, **on(rig, model))
    assert [len(seen.pictures) for seen in rig.server.requests] == [0, 1, 0, 0]
    assert rig.last.words.count("p.png (40x30) is left out, since this model cannot be shown it") == 2
    assert "cannot see, so it gets a sentence" in rig.notices


async def test_a_server_that_takes_few_pictures_gets_the_first_ones(rig):
    def one_at_most(seen):
        if len(seen.pictures) > 1:
            return Turn(status=400, error={"message": "At most 1 image(s) may be provided in one request."})
        return complete()

    rig.project({"a.png": picture(colour=RED), "b.png": picture(colour=BLUE)})
    await rig.run([read("a.png"), read("b.png")], one_at_most)
    assert colours_of(rig.last) == [RED]
    assert "b.png (40x30) is left out" in rig.last.words


@pytest.mark.parametrize(
    ("status", "message"),
    [(413, "Request Entity Too Large"), (400, "Could not process image"), (400, "You uploaded an unsupported image")],
)
async def test_a_picture_that_the_server_will_not_take_costs_only_that_agent_its_pictures(rig, status, message):
    def model(seen):
        if BLUE in colours_of(seen):
            return Turn(status=status, error={"message": message})
        if seen.results:
            return complete()
        return [read("a.png"), read("b.png")] if "<a>" in seen.opening else [read("a.png"), read("a.png")]

    rig.project({"a.png": picture(colour=RED), "b.png": picture(colour=BLUE)})
    await rig.run(model, names="ab")
    assert [colours_of(seen) for seen in rig.server.requests] == [[], [RED, BLUE], [RED], [], [RED, RED]]
    assert rig.state.window == 200_000


async def test_a_sentence_stays_in_a_pictures_place_after_a_resume(rig):
    rig.project({"p.png": picture()})
    refusal = Turn(status=400, error={"message": "this model does not support image input"})
    await rig.run(read("p.png"), refusal, ASK, complete(), halt="question")
    await rig.reopen()
    await rig.go()
    assert not rig.last.pictures


async def test_lanes_that_are_refused_at_the_same_time_all_go_on(rig, mocks):
    together = threading.Barrier(2)

    def text_only(seen):
        if not seen.pictures:
            return complete()
        together.wait(30)
        return Turn(status=400, error={"message": "this model does not support image input"})

    rig.server.plays(text_only)
    await rig.start_free("ab")
    rig.session.message(f"Like {mocks}/red.png")
    await rig.go()
    assert rig.statuses == ["done", "done"]


async def test_the_users_mock_up_is_not_mistaken_for_a_file_that_an_agent_has_made(rig, mocks):
    turns = [shell(f"cp {mocks}/blue.png red.png"), complete()], [read("red.png"), read(":red.png"), read("x/red.png")]
    await rig.run(*turns, verdicts(task="works"), task=f"Draw red.png like ![]({mocks}/red.png)", review=True)
    assert colours_of(rig.last) == [RED, BLUE, BLUE, RED]
    assert rig.oks == [True, True, False]


async def test_a_picture_goes_with_the_note_that_named_it(rig, mocks):
    rig.server.plays(read(":red.png"), complete())
    await rig.start("a")
    rig.session.message(f"Like {mocks}/red.png")
    rig.session.program.remove_note(1)
    await rig.go()
    save_html_report(rig.session.stored, mocks / "report.html")
    assert not rig.last.pictures
    assert "red.png" not in rig.last.opening
    assert "base64" not in (mocks / "report.html").read_text()


async def test_a_model_that_is_listed_as_text_only_is_never_sent_a_picture(rig):
    settings = on(rig, "openai-chat:test")
    rig.server.listing[0]["architecture"] = {"input_modalities": ["text"]}
    rig.project({"p.png": picture()})
    await rig.run(read("p.png"), ASK, halt="question", **settings)
    assert not rig.last.pictures
    assert "is left out" in rig.last.words
