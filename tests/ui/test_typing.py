"""A fast typist loses no text, and starts no model by accident."""

import random
import threading

import pytest
from textual import events
from textual.widgets import Input, TextArea

from l2mac_tui.config import endpoints
from l2mac_tui.config.settings import Config
from l2mac_tui.ui.app import L2macApp
from l2mac_tui.ui.dialogs import Choice
from l2mac_tui.ui.drafts import Drafts
from l2mac_tui.ui.terminal_input import InputParser
from tests.support.calls import ASK, complete, plan, step, write
from tests.support.rig import KEY, until, wait_for
from tests.support.screen import Seat, seated
from tests.support.server import Turn

LETTERS = [*"snqyxdkjePTV1", "space"]
EDITING = ["backspace", "delete", "ctrl+d", "ctrl+u", "ctrl+j", "ctrl+z", "enter"]
OTHERS = ["tab", "shift+tab", "home", "end", "up", "down", "pagedown", "ctrl+p", "ctrl+f", "ctrl+r", "ctrl+o", "f1"]
CLOSING = ["escape", "ctrl+c", "ctrl+q", "enter", "ctrl+s"]

# The keys that open each dialog in a paused run, whose first instruction is done and has a comment.
# Each group shares a run, so a dialog that can use up another comes after it.
DIALOGS = [
    {
        "message": ["m"],
        "add": ["a"],
        "comment": ["W", "G", "number_sign"],
        "export": ["X"],
        "review": ["V"],
        "palette": ["ctrl+p"],
    },
    {
        "fix": ["g", "f"],
        "comments": ["I"],
        "search": ["slash"],
        "help": ["question_mark"],
        "theme": ["t"],
        "replan": ["P"],
    },
    {
        "edit": ["G", "e"],
        "limits": ["comma"],
        "find a file": ["ctrl+f"],
        "delete": ["G", "d"],
        "try again": ["g", "T"],
        "rollback": ["g", "r"],
    },
]
BUTTONS_THAT_RUN = ("Plan", "Run it", "Review", "Do it")


def texts_in(screen):
    return [field.text if isinstance(field, TextArea) else field.value for field in screen.query("Input, TextArea")]


def saved_texts(rig):
    """Read the drafts from the disk, as the next screen would."""
    return [text for draft in Drafts(rig.root)._drafts.values() for text in draft.values()]


def random_keys(dice, last):
    typing = dice.choices([*LETTERS * 2, *EDITING, *OTHERS], k=dice.randint(2, 7))
    return [dice.choice(LETTERS[:-1]), *typing, last]


async def mash(seat, rig, keys):
    """Press keys until the form closes. Return the key that closed it, and the typed texts that it then had."""
    form = seat.app.screen
    untouched = texts_in(form)
    for key in keys:
        typed = [text for text, first in zip(texts_in(form), untouched, strict=True) if text.strip() and text != first]
        await seat.burst(key)
        if seat.app.screen is not form or seat.app.return_value:
            return key, typed
        assert not rig.server.requests, keys
        if key not in (*LETTERS, *EDITING):
            assert set(typed) <= {*texts_in(form), *saved_texts(rig)}, keys
    return None, []


async def try_dialog(seat, rig, keys):
    form = seat.app.screen
    has_only_short_fields = not form.query(TextArea)
    closed_by, typed = await mash(seat, rig, keys)
    await until(lambda: not seat.app.session.busy)

    is_confirmed = closed_by in {"enter", "ctrl+s", "space", "y"}
    has_run_button = any(button.words in BUTTONS_THAT_RUN for button in form.buttons.values())
    assert (is_confirmed and has_run_button) or not rig.server.requests, keys
    for text in typed:
        is_in_the_journal = all(word in repr(rig.events) for word in text.split())
        is_used = is_confirmed and (has_only_short_fields or is_in_the_journal)
        assert is_used or text in saved_texts(rig), keys


@pytest.mark.parametrize("dialogs", DIALOGS, ids=", ".join)
async def test_random_keys_in_every_dialog_lose_no_text_and_start_nothing(rig, dialogs, stride, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # an export may get any name
    rig.server.model = lambda request: [write("a.txt", "one\n"), complete()] if "Do <a>" in request.opening else ASK
    async with seated(rig, rig.spec("a", "b", "c"), size=(80, 24)) as seat:
        await seat.drive("n")
        await seat.burst("W")  # keys that are typed ahead wait only a second for the diff
        await seat.burst("G", "number_sign", "z", "enter", "escape")
        for name, opening in dialogs.items():
            dice = random.Random(name)
            for last in CLOSING[::stride]:
                rig.server.requests.clear()
                for key in ("1", *opening):
                    await seat.burst(key)
                if seat.app.screen is seat.main:  # earlier keys have used it up, as by sending the comments
                    assert last != CLOSING[0], name
                    seat.main.dispatcher.stray_typing.end()
                    break
                await try_dialog(seat, rig, random_keys(dice, last))
                while seat.app.screen is not seat.main:
                    await seat.burst("escape")
                await seat.burst("escape")


@pytest.mark.parametrize("last", ["escape", "ctrl+c", "ctrl+q"])
async def test_random_keys_in_the_start_form_lose_no_text_and_start_nothing(rig, last):
    dice = random.Random(last)
    typing = [key for _ in range(4) for key in random_keys(dice, "ctrl+d")]
    async with seated(rig, None, size=(80, 24), opens=False) as seat:
        keys = [key for key in typing if key not in ("tab", "shift+tab", "ctrl+z", "ctrl+u")]
        _, typed = await mash(
            seat, rig, [*"snexed", *keys, "s", "tab", "tab", "x", "enter", "y", "enter", last, "ctrl+q"]
        )
        await until(lambda: seat.app.return_value)
    assert typed
    assert set(typed) <= set(saved_texts(rig))
    assert "kept as a draft" in seat.app.return_value[1]
    assert not rig.root.exists()


async def test_a_task_outlasts_an_example_and_the_terminal_and_goes_once_it_is_planned(rig):
    async with seated(rig, None, opens=False) as seat:
        await seat.burst(*"XMine", "home", "ctrl+d", "tab", "enter", "down", "enter")
        await seat.sees("brings back your draft “Mine”", "expenses")
        await seat.burst("shift+tab", "ctrl+o", "s")
        await seat.type(f" {KEY}")
    assert "Mines [ANTHROPIC_API_KEY]" in saved_texts(rig)

    rig.server.plays(plan(step("a")))
    async with seated(rig, None, opens=False) as seat:
        await seat.burst("ctrl+o", "ctrl+s")
        await seat.sees("Review the program")
    assert "Mines" in rig.last.system
    assert not any("Mines" in text for text in saved_texts(rig))


async def test_a_typed_key_is_never_a_draft_and_is_dropped_only_when_the_user_agrees(rig, monkeypatch):
    monkeypatch.setattr(endpoints, "_needs_key", lambda endpoint: True)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    async with seated(rig, rig.spec("a"), opens=False) as seat:
        for key in ("escape", "ctrl+c", "ctrl+q"):
            await seat.burst("k", key, "enter", "ctrl+s")
            assert isinstance(seat.app.screen, Choice)
            await seat.burst("escape")
        assert seat.app.screen.query_one("#key", Input).value == "kkk"
        await seat.burst("escape", "y")
        await until(lambda: seat.app.return_value)
    assert not saved_texts(rig)
    assert not rig.server.requests


async def test_a_cancelled_message_is_not_sent_and_comes_back_only_when_asked_for(rig):
    async with seated(rig, rig.spec("a")) as seat:
        await seat.burst("m", *"No", "escape", "enter", "m", *"Yes", "enter")
        assert [note.text for note in rig.state.notes] == ["Yes"]
        await seat.burst("m", "ctrl+o", "t", "enter")
        assert [note.text for note in rig.state.notes] == ["Yes", "Not"]
        assert not saved_texts(rig)

        await seat.burst(
            "m", *"Mine", "escape", "e", "ctrl+o", "ctrl+z", "escape", "m", "ctrl+o", "ctrl+u", "x", "enter"
        )
        assert saved_texts(rig) == ["Mine"]


async def test_alt_and_a_paste_start_nothing(rig):
    async with seated(rig, rig.spec("a")) as seat:
        for text in ("\x1bs", "\x1b[200~sun\x1b[201~", "\x1b", "mone\x1b\rno more"):
            for event in InputParser().feed(text):
                seat.app.keyboard.add(event)
            await seat.burst()
        assert not rig.session.busy
    assert not rig.server.requests
    assert sorted(saved_texts(rig)) == ["\nno more", "one", "sun"]


async def test_words_that_are_typed_ahead_reach_the_form_or_a_draft_and_no_run(rig):
    await rig.start("a")
    await rig.close()
    app = L2macApp(rig.root, None, Config(), [])
    for letter in "new":
        app.keyboard.add(events.Key(letter, letter))
    async with app.run_test() as pilot:
        seat = Seat(app, pilot)
        await seat.burst()
        assert saved_texts(rig) == ["new"]
        await seat.burst("escape", "o", "j", "enter", *"snow")
        assert texts_in(app.screen)[0] == "snow"
    assert not rig.server.requests


def test_a_draft_on_disk_has_no_login_and_outlasts_many_searches(rig):
    drafts = Drafts(rig.root)
    drafts.keep({"server": "https://bob:hunter2hunter2@example.com"})
    for number in range(60):
        drafts.keep({"search": str(number)})
    assert Drafts(rig.root).fitting(["server"]) == [{"server": "https://[LOGIN]@example.com"}]
    assert len(saved_texts(rig)) == 51


async def test_words_that_are_refused_after_their_dialog_has_closed_are_kept(rig):
    async with seated(rig, rig.spec("a", "b")) as seat:
        await seat.burst("a", *"New")
        await rig.session.program.delete("i1")
        await seat.burst("ctrl+s")
        await seat.is_told("What you typed is kept as a draft.")
    assert saved_texts(rig) == ["New"]


async def test_words_for_a_dialog_that_is_refused_are_not_taken_for_keys(rig):
    async with seated(rig, rig.spec("a", "b")) as seat:
        await seat.burst("f", *"Send", "space", *"nod", "enter", *"bug")
        assert seat.app.screen is seat.main
        assert rig.statuses == ["pending", "pending"]
        assert not rig.session.busy
    assert not rig.server.requests
    assert saved_texts(rig) == ["Send nod\nbug"]


@pytest.mark.parametrize("wanted", ["t", "absent"])
async def test_n_goes_to_the_next_match_until_the_search_is_ended(rig, wanted):
    rig.server.plays(complete())
    async with seated(rig, rig.spec("a", "b", "c")) as seat:
        await seat.burst("slash", *wanted, "enter", "n")
        assert seat.main.instructions.cursor == (2 if wanted == "t" else 0)
        await seat.burst("2", "n")
        await seat.sees("n next match")
        assert not rig.session.busy
        assert not rig.server.requests
        await seat.drive("escape", "n")
        assert len(rig.server.requests) == 1


async def test_a_key_for_an_instruction_does_nothing_on_a_file(rig):
    rig.project({"f.txt": "text"})
    async with seated(rig, rig.spec("a", "b")) as seat:
        events_before = len(rig.events)
        await seat.burst("3", "S", "J", "b", "d", "enter", "S", "J", "b", "d")
        await seat.is_told("That key is for an instruction")
        assert seat.app.screen is seat.main
        assert len(rig.events) == events_before


async def test_ctrl_q_asks_before_it_drops_a_reply(rig):
    rig.server.plays(Turn([complete()], hold=(hold := threading.Event())))
    async with seated(rig, rig.spec("a")) as seat:
        await seat.press("space", "ctrl+q")
        await seat.sees("Quit during a run")
        hold.set()


@pytest.mark.parametrize(
    ("reads", "keys"),
    [
        (["\x1b", "\r"], ["escape", "enter"]),
        (["\x1b\r"], ["escape", "enter"]),
        (["\x1b1\x1b\x1bjk"], ["escape", "1", "escape", "escape", "j", "k"]),
        (["\x1b", "[", "\x1b", "b"], ["escape", "left_square_bracket", "escape", "b"]),
        (["\x1b\x1b[A\x1bOP\x1bb"], ["escape", "up", "f1", "ctrl+left"]),
        (["\x1b[200~a\x1bs", "n\x1b[201~\x1bq"], ["asn", "escape", "q"]),
    ],
)
def test_escape_and_the_key_after_it_are_two_keys(reads, keys):
    parser = InputParser()
    got = [event for text in reads for event in parser.feed(text)]
    assert [event.text if isinstance(event, events.Paste) else event.key for event in got] == keys


def test_a_user_who_has_chosen_a_key_with_alt_keeps_it():
    parser = InputParser(uses_alt=True)
    got = [*parser.feed("\x1br")]
    wait_for(lambda: got.extend(parser.feed("")) or got)
    got += [*parser.feed("\x1b[A"), *parser.feed("\x1b")]
    assert [event.key for event in got] == ["alt+r", "up", "escape"]
