"""Exit status 4, the concerns behind it, and the one account that tells of them."""

import json

import pytest

from l2mac_tui.errors import Refusal
from l2mac_tui.program.task_file import Task
from l2mac_tui.reports import report
from tests.parallel.test_landing import second_to_land
from tests.support.calls import complete, edit, link, move, plan, read, shell, step, write
from tests.support.packages import concerns, passes

pytestmark = pytest.mark.usefixtures("seldom_watched")

CODE = write("add.py", "def add(a, b):\n    return a + b\n")
TEST = write("test_add.py", "from add import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n")


def test_every_place_gives_the_same_account(command):
    rig = command.rig
    rig.server.plays([CODE, TEST, link(R1="test_add")], complete())
    task = "- [ ] Adds.\n- [ ] Halves."
    ran = command("run", task, "--program", rig.program_file("a"), "--headless", "--no-sandbox", status=4)
    assert ran.err == "The run ended with 1 concern: requirement open.\n"
    summary, concern = ran.out.splitlines()[-2:]
    summary = summary.partition(". ")[2]
    assert summary.startswith(
        "2 instructions completed, with changes to add.py, test_add.py. Checks: lint passed; pytest 1"
    )
    text = concern.removeprefix("Concern: ")
    assert text.startswith("No passing test shows R2.")

    assert command("report").out.splitlines()[-2:] == [summary, concern]
    description = command("finish", "--branch", "feature").out.replace("\\", "")
    assert description.startswith(f"## Summary\n\n{summary}\n\n## Concerns\n\n- {text}\n")
    assert concern in command("status").out
    listed = [{"kind": "requirement_open", "text": text}]
    assert json.loads(command("report", "--json").out)["concerns"] == listed
    assert json.loads(command("resume", "--json", status=4).out.splitlines()[-1])["concerns"] == listed


async def test_a_test_that_any_code_would_pass_is_no_proof_and_a_concern(rig):
    uses = {"names": "assert add.add", "calls": "add.add(1, 2)", "imports": "pass"}
    files = [write("add.py", "def add(a, b):\n    pass\n")]
    for name, use in uses.items():
        files.append(write(f"test_{name}.py", f"import add\n\n\ndef test_{name}():\n    {use}\n"))
    links = link(R1="test_names", R2="test_calls", R3="test_imports")
    await rig.run([*files, links], links, task="- [ ] Adds.\n- [ ] Sums.\n- [ ] Totals.", checks=True)
    assert report.report(rig.state)["metrics"]["requirements_proven"] == 0
    assert "R1, R2, R3 would pass with any code" in concerns(rig)["requirement_open"]


async def test_tests_of_data_and_of_refusals_are_proof_and_what_held_already_is_no_concern(rig):
    rig.project({"old.py": "def one():\n    return 1\n"})
    code = "LIMIT = 5\n\n\ndef is_valid(n):\n    return n < LIMIT\n"
    tests = {"limit": "LIMIT == 5", "refuses": "not is_valid(9)", "old": "one() == 1"}
    text = "from new import LIMIT, is_valid\nfrom old import one\n"
    text += "".join(f"\n\ndef test_{name}():\n    assert {holds}\n" for name, holds in tests.items())
    links = link(R1="test_limit", R2="test_refuses", R3="test_old")
    task = "- [ ] A limit.\n- [ ] Refuses.\n- [ ] The old keeps working."
    await rig.run([write("new.py", code), write("test_new.py", text), links], links, task=task, checks=True)
    proofs = [row["proof"] for row in report.report(rig.state)["requirements"]]
    assert proofs == ["failed_before", "failed_before", "passed_before"]
    assert concerns(rig) == {}


@pytest.mark.parametrize(
    ("path", "settings", "is_concern"),
    [("web/app.js", {}, True), ("web/app.js", {"skip_check": ["web"]}, False), ("web/NOTES.md", {}, False)],
)
@pytest.mark.sweep
async def test_code_in_a_project_with_no_tests_is_unchecked_unless_the_user_left_it_out(
    rig, path, settings, is_concern
):
    rig.project({"test_a.py": passes(), "package.json": "{}"})
    await rig.run([write(path), write("m.py", "X = 1\n"), complete()], checks=True, **settings)
    expected = "No test ran the changes to web/app.js. Try them yourself, or have tests written with `replan`."
    assert concerns(rig) == ({"unchecked": expected} if is_concern else {})


async def test_what_a_skipped_instruction_left_behind_is_unchecked(rig):
    await rig.run([write("a"), complete()], write("b"), names="ab", check="true", max_turns=1, halt="turns")
    await rig.session.program.toggle_skip("i2")
    assert "have not run since b changed" in concerns(rig)["unchecked"]


async def test_a_removed_test_is_no_concern_once_it_is_back(rig):
    rig.project({"test_a.py": passes(), "test_b.py": passes(name="other")})
    turns = [shell("mv test_a.py kept"), complete()], complete(removed_tests_reason="For now.")
    rig.server.plays(*turns, [shell("mv kept test_a.py; touch new"), complete()])
    await rig.start("a", "b", checks=True)
    await rig.go("instruction")
    assert set(concerns(rig)) == {"test_removed"}
    await rig.go()
    assert concerns(rig) == {}


async def test_the_tests_of_a_removed_requirement_may_go(rig):
    rig.project(
        {
            "add.py": "",
            "test_add.py": "import add\n\n\ndef test_add():\n    assert hasattr(add, 'X')\n",
            "test_b.py": passes(),
        }
    )
    await rig.run([read("add.py"), write("add.py", "X = 1\n"), link(R1="test_add")], task="- [ ] Adds.", checks=True)
    rig.server.plays(plan(step("b")), [shell("rm test_add.py"), complete()])
    await rig.session.program.replan("", Task("Nothing is needed."))
    await rig.go()
    assert rig.state.registry.instructions[-1].completion.removed_tests == ("test_add.py::test_add",)
    assert concerns(rig) == {}


async def test_a_test_that_the_user_deletes_is_not_charged_to_the_run(rig):
    rig.project({"test_a.py": passes(), "test_b.py": passes(name="other")})
    await rig.run(write("a"), checks=True, max_turns=1, halt="turns")
    (rig.root / "test_b.py").unlink()
    rig.server.plays(complete())
    await rig.go()
    assert rig.state.done
    assert concerns(rig) == {}


async def test_work_given_up_in_a_conflict_stays_in_git(rig):
    own = [edit("f", "line 1", "by b"), complete(), complete(conflicts_reason="Theirs will do.")]
    await second_to_land(rig, edit("f", "line 1", "by a"), own)
    await rig.go()
    (commit,) = rig.state.registry.by_id["i2"].completion.given_up_in
    assert commit[:10] in concerns(rig)["work_given_up"]
    await rig.close()
    rig.prune_run()
    assert rig.git("show", f"{commit}:f").startswith("by b")


ALEMBIC = "down_revision = 'a1'\n"


@pytest.mark.parametrize(
    ("first", "second", "text", "said"),
    [
        ("app/migrations/0002_tags.py", "app/migrations/0002_votes.py", "", "both have the number 2"),
        ("db/V2__tags.sql", "db/V2__votes.sql", "", "both have the number 2"),
        ("migrations/002_tags/up.sql", "migrations/2_votes/up.sql", "", "both have the number 2"),
        ("alembic/versions/b2_tags.py", "alembic/versions/c3_votes.py", ALEMBIC, "both follow the revision a1"),
    ],
)
async def test_two_lanes_cannot_both_add_the_next_migration(rig, first, second, text, said):
    own = [write(second, text), complete(), [move(second, "elsewhere"), complete()]]
    await second_to_land(rig, write(first, text), own)
    assert not rig.state.done
    with pytest.raises(Refusal, match=said):
        await rig.session.accept("i2")
    await rig.go()
    assert f"{second} and {first}, which has landed, {said}" in rig.texts[1]
    assert rig.state.done


async def test_files_that_only_look_like_the_same_migration_land_together(rig):
    pairs = {
        "app/migrations/0002_tags.py": "shop/migrations/0002_votes.py",
        "migrations/2026_01_05_tags.sql": "migrations/2026_01_06_votes.sql",
        "sql/2026_sales.sql": "sql/2026_costs.sql",
    }
    first = [write(path, "") for path in pairs]
    second = [write(path, "") for path in pairs.values()]
    await second_to_land(rig, first, [second])
    assert rig.state.done


async def test_a_migration_that_joins_two_with_the_same_number_lands(rig):
    joins = "# Joins 0002_tags and 0002_votes."
    first, second = (write(f"app/migrations/0002_{name}.py", joins) for name in ("tags", "votes"))
    await second_to_land(rig, first, [second])
    assert rig.state.done
