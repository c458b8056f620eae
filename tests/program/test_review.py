"""The reviewer, the fixing of what it finds, and the account that a run gives of itself."""

import json
import re
from itertools import count

import pytest

from l2mac_tui.environment.runner import cache_of
from l2mac_tui.reports import narration, pull_request, report
from l2mac_tui.session import rollback
from tests.support import crashing
from tests.support.calls import complete, delete, link, read, shell, verdicts, write
from tests.support.screen import seated
from tests.support.server import Turn

TASK = "- [ ] Adds.\n- [ ] Refunds.\n"
BUILD = [write("app.sh", "echo 41\n"), complete("BUILDERS-WORDS")]
FAULT = {"title": "Off by one", "text": "STEPS: sh app.sh", "requirements": ["R1"]}
FOUND = verdicts(FAULT, R1="fails", R2="works")
FIX = [write("fixed.txt"), complete()]


def rows(rig):
    return [(row["review"] and row["review"]["verdict"], row["review_stale"]) for row in data(rig)["requirements"]]


def data(rig):
    return report.report(rig.state)


def assigned(seen):
    return re.findall(r"^(R\d+): ", seen.opening, re.MULTILINE)


@pytest.mark.parametrize("folder", ["", "part"])
async def test_the_reviewer_works_in_a_copy_and_hears_no_builder(rig, either, folder):
    inside = f"{folder}/" if folder else ""
    rig.project({".gitignore": ".env\n*.db\ndist\n", "shared.txt": "SHARED", f"{inside}kept.txt": "KEPT"})
    top = rig.root
    rig.root = rig.root / folder
    rig.put({".env": "TOKEN=hidden", "users.db": "ROWS", "dist/old.js": "stale"})
    look = shell(
        f"sh app.sh; cat users.db {'../' if folder else ''}shared.txt; ls -A; echo new >users.db >.env; rm *.txt"
    )
    turns = [look, shell("cat users.db .env; ls"), read(":summaries"), write("x.txt")]
    await rig.run(BUILD, turns, verdicts(R1="works", R2="untested"), task=TASK, review=True, sandbox=either)
    first, second, *_ = rig.texts
    assert "41\nROWSSHARED" in first
    assert ".env" not in first
    assert "dist" not in first
    assert "new" in second
    assert "kept.txt" not in second
    assert rig.oks == [True, True, False, False]
    assert "BUILDERS-WORDS" not in json.dumps(rig.last.body)
    assert "Do <a>" not in json.dumps(rig.last.body)
    assert [rig.files()[name] for name in ("kept.txt", "users.db", ".env")] == [b"KEPT", b"ROWS", b"TOKEN=hidden"]
    assert rig.git("status", "--porcelain", cwd=top) == ""
    assert not rig.commits("command")
    assert "saw 1 of 2 working; untested: R2." in narration.outcome(rig.state)


async def test_a_fault_is_fixed_and_only_what_it_touched_is_reviewed_again(rig):
    await rig.run(BUILD, FOUND, FIX, verdicts(R1="works"), task=TASK, review=True, reviewer_model="critic")
    _, _, fixer, again = rig.server.requests
    assert [seen.body["model"] == "critic" for seen in rig.server.requests] == [False, True, False, True]
    assert "STEPS" in fixer.opening
    assert "each other feature that is built in the same way" in fixer.opening
    assert "R1: Adds." in fixer.opening
    assert assigned(again) == ["R1"]
    assert "STEPS" in again.opening
    assert rows(rig) == [("works", False), ("works", True)]
    assert data(rig)["faults"][0]["status"] == "mended"
    assert "1 verdict stale" in (ending := narration.outcome(rig.state))
    assert "without running anything" in ending
    assert data(rig)["review_usage"]["requests"] == 2
    assert data(rig)["metrics"]["requirements_working"] == 2


async def test_fixing_stops_after_two_rounds_and_every_account_says_what_is_left(rig):
    names = count()
    rig.server.model = lambda seen: FOUND if "submit_review" in seen.tools else [write(f"{next(names)}"), complete()]
    await rig.start("a", task=TASK, review=True)
    await rig.go()
    assert rig.statuses == ["done"] * 3
    assert rig.state.done
    assert [fault["status"] for fault in data(rig)["faults"]] == ["changed", "changed", "open"]
    accounts = [report.render(rig.state, markdown=markdown) for markdown in (False, True)]
    for text in (narration.outcome(rig.state), *accounts, pull_request.description(rig.state)):
        assert "fails: R1" in text
        assert "1 not fixed" in text
    assert "- [ ] R1" in pull_request.description(rig.state)
    assert "SEEN R1" in "".join(narration.closing_lines(rig.state))


async def test_a_fix_with_no_test_is_told_once_and_marked(rig):
    tested = [write("a.py", "A = 1\n"), write("test_a.py", "import a\n\n\ndef test_a():\n    assert a.A == 1\n")]
    built = [*tested, link(R1="test_a", R2="test_a")]
    await rig.run(built, FOUND, FIX, complete(), verdicts(R1="works"), task=TASK, review=True, checks=True)
    assert "added no test" in rig.server.requests[-2].results[-1][2]
    assert data(rig)["instructions"][1]["marks"] == ["untested"]


async def test_verdicts_go_stale_with_the_files_and_back_with_a_rollback(rig):
    await rig.run(BUILD, verdicts(R1="works", R2="works"), task=TASK, review=True)
    reviewed = rig.state.position.head
    rig.put({"app.sh": "echo 0\n"})
    await rig.session.check()
    assert rows(rig) == [("works", True)] * 2
    await rig.session.history.roll_back(rig.session.history.before_last_review(), rollback.Scope())
    assert rows(rig) == [(None, False)] * 2
    assert not rig.state.done
    await rig.undo()
    assert rows(rig) == [("works", True)] * 2
    assert rig.state.done
    await rig.roll_back(reviewed)
    assert rows(rig) == [(None, False)] * 2


async def test_fifty_requirements_are_reviewed_in_a_small_window(rig):
    rig.server.window = 8192
    task = "".join(f"- [ ] Feature {n} does what its users expect of it, whatever they type.\n" for n in range(50))

    def model(seen):
        if "submit_review" not in seen.tools:
            return BUILD
        if seen.asks_for_summary:
            return Turn(text="HANDED-OVER")
        if "R7" in assigned(seen) and "HANDED-OVER" not in seen.opening:
            return shell(f"seq {len(seen.results)} 900")
        return verdicts(**dict.fromkeys(assigned(seen)[:1], "works"))

    rig.server.model = model
    await rig.start("a", task=task, review=True, context_window=8192)
    await rig.go()
    assert data(rig)["metrics"]["requirements_working"] == 50
    assert not rig.server.overflows
    assert max(len(assigned(seen)) for seen in rig.server.requests[1:]) == 2
    assert rig.server.requests[1].tokens < 8192 // 2


async def test_slips_in_a_review_are_refused_or_completed(rig):
    wrong = [verdicts(R9="works"), verdicts(), verdicts(R1="fine")]
    await rig.run(BUILD, wrong, verdicts(R1="Partly", R2="works"), FIX, verdicts(R1="works"), task=TASK, review=True)
    assert [ok for _, ok, _ in rig.server.requests[2].results] == [False] * 3
    assert rig.state.registry.instructions[1].title == "Make it work: Adds."


async def test_with_no_requirements_the_task_is_reviewed_and_a_book_is_read(rig):
    await rig.run(BUILD, verdicts(plot="works", names="untested"), domain="book", review=True)
    assert "run_command" not in rig.last.tools
    assert "contradictions" in rig.last.system
    assert "Do <a>" in rig.last.opening
    assert data(rig)["task"]["review"] == {"verdict": "untested", "evidence": "SEEN plot\nSEEN names"}
    assert "judged the task: untested" in narration.outcome(rig.state)
    assert data(rig)["requirements"] == []


def test_the_review_keeps_to_the_limits_and_pays_for_nothing_twice(command, server):
    server.plays(BUILD, shell("true"), FOUND, FIX, verdicts(R1="works"))
    command("run", TASK, "--program", command.rig.program_file("a"), "--headless", "--no-sandbox", "--no-checks")
    assert "cost limit" in command("review", "--headless", "--max-cost", "0", status=3).err
    assert "No reviewer has tried it" in command("resume", "--headless", "--no-review").out
    assert len(server.requests) == 1
    assert "The reviewer has" in command("review", "--headless", "--max-cost", 9, "--max-turns", 1, status=3).err
    assert "1 not fixed" in command("review", "--no-mend", "--headless", status=4).out
    assert len(server.requests) == 3
    assert "new copy" not in server.requests[-1].results[0][2]
    assert "1 fixed" in command("review", "--headless").out
    assert len(server.requests) == 5


@pytest.mark.thorough
def test_a_killed_review_goes_on_and_leaves_no_checkout(command, server):
    def model(seen):
        if "submit_review" not in seen.tools:
            return FIX if "STEPS" in seen.opening else BUILD
        return (verdicts(R1="works") if "STEPS" in seen.opening else FOUND) if seen.results else shell("touch junk")

    server.model = model
    root = command.rig.root
    command("run", TASK, "--program", command.rig.program_file("a"), "--headless", "--no-sandbox", "--no-checks")
    for boundaries in count(2):
        if crashing.call("review", "-C", root, "--headless", boundaries=boundaries) != crashing.KILLED:
            break
        if json.loads(command("status", "--json").out)["state"] == "done" and len(server.requests) > 5:
            break
    assert "1 fixed" in command("resume", "--headless").out
    assert len(server.requests) == 6
    assert set(command.rig.files()) == {"app.sh", "fixed.txt"}
    assert not list((cache_of(root) / "checkouts").iterdir())


@pytest.mark.parametrize("turns", [[complete()], [write("a.txt"), delete("a.txt"), complete()]], ids=["idle", "undone"])
def test_a_run_that_changed_nothing_says_so_last(command, server, turns):
    server.plays(turns)
    assert "changed no file" in command.run("a", status=4).out.splitlines()[-1]


async def test_on_the_screen_a_review_is_offered_stepped_and_its_faults_are_edited_or_dropped(rig):
    other = {"title": "Only taste", "text": "Blue.", "requirements": ["R2"]}
    rig.server.plays(
        BUILD, shell("sh app.sh"), verdicts(FAULT, other, R1="fails", R2="partly"), FIX, verdicts(R1="works")
    )
    async with seated(rig, rig.spec("a", task=TASK)) as seat:
        await seat.drive("space")
        await seat.sees("no reviewer has tried it", "V review")
        await seat.drive("V", "y")
        await seat.sees("2 faults from the reviewer", "Off by one", "STEPS")
        await seat.press("j", "d", "y", "G")
        await seat.sees("Context reviewer", "sh app.sh", "R1  ✗ fails", "Only taste (dropped")
        await seat.drive("n")
        await seat.sees("The review is next")
        await seat.drive("s")
        await seat.sees("DONE", "saw 1 of 2 working;", "partly: R2", "1/2 work")
        assert "the user accepts (do not report them)\nOnly taste" in rig.last.opening
        await seat.press("i")
        await seat.sees("a model's judgement", "SEEN R1")


async def test_what_is_out_of_reach_is_a_remark_that_no_agent_is_paid_for(rig):
    remark = {"title": "No real bank", "text": "Needs an account.", "requirements": ["R2"], "out_of_reach": True}
    first = verdicts(FAULT, remark, R1="fails", R2="partly")
    await rig.run(BUILD, first, FIX, verdicts(R1="works"), task=TASK, review=True)
    assert [item.title for item in rig.state.registry.instructions] == ["Title a", "Off by one"]
    assert "No real bank" in rig.last.opening, "the next reviewer must not report it again"
    assert [fault["status"] for fault in data(rig)["faults"]] == ["mended", "remark"]
    assert not data(rig)["concerns"]
    assert "1 fixed, 1 out of reach" in narration.outcome(rig.state)


async def test_a_remark_excuses_only_what_it_names_and_never_a_failure(rig):
    vague = {"title": "No internet", "text": "None.", "out_of_reach": True}
    named = {"title": "No real bank", "text": "None.", "requirements": ["R2"], "out_of_reach": True}
    await rig.run(
        BUILD, verdicts(vague, named, R1="partly", R2="fails"), FIX, verdicts(R1="works"), task=TASK, review=True
    )
    assert rig.state.registry.instructions[-1].covers == ("R1",)
    assert [concern["kind"] for concern in data(rig)["concerns"]] == ["fault_open"]
