"""The setup agent, played by a scripted model: when it is called, which recipes are refused, and what is kept."""

import json
import tomllib

import pytest

from l2mac_tui.errors import Refusal
from tests.support.applications import POSTGRES, needs_postgres, sql
from tests.support.calls import ASK, complete, recipe, shell, write
from tests.support.packages import concerns, make_tarball, needs_npm, node_test, package, passes
from tests.support.screen import seated

pytestmark = pytest.mark.usefixtures("seldom_watched")

REPORT = '&& echo "ok 1 - total" || { echo "not ok 1 - total"; exit 1; }'
# No detection runs these tests. They print TAP.
SHELL_PROJECT = {
    "shop.sh": "total() { echo 3; }\n",
    "tests/test_shop.sh": f'. ./shop.sh\ntest "$(total)" = 3 {REPORT}\n',
}
RIGHT = 'check = ["sh tests/test_shop.sh"]\n'
SOUND_CHANGE = [shell("echo '# The total.' >> shop.sh"), complete()]


@pytest.fixture(autouse=True)
def scripted_setup(server):
    server.plays_setup = True


def roles(rig):
    return ["setup" if "submit_setup" in seen.tools else "other" for seen in rig.server.requests]


def results_of_setup(rig):
    last = [seen for seen in rig.server.requests if "submit_setup" in seen.tools][-1]
    return [text for _, _, text in last.results]


@needs_postgres
async def test_a_blind_suite_gets_a_recipe_and_then_refuses_broken_code(rig, needs_sandbox):
    asks = f'test "$({sql("select $(total)")})" = 3 {REPORT}'
    rig.project(SHELL_PROJECT | {"tests/test_shop.sh": f". ./shop.sh\n{asks}\n"})
    await rig.run(
        recipe('check = ["true"]\n' + POSTGRES),
        shell(f"{sql('select 40 + 2')}; touch left-behind"),
        recipe(RIGHT + POSTGRES),
        [shell("sed -i s/3/4/ shop.sh"), complete()],
        [shell("sed -i s/4/3/ shop.sh"), *SOUND_CHANGE],
        checks=True,
        sandbox=True,
    )
    assert roles(rig) == ["setup"] * 3 + ["other"] * 2
    assert "No command was found that runs 1 test file" in rig.server.requests[0].opening
    assert results_of_setup(rig)[1].startswith("42")
    assert rig.oks == [True, False]
    assert rig.state.passing == {"total"}
    assert set(rig.files()) == set(SHELL_PROJECT)
    assert concerns(rig) == {}


async def test_recipes_that_would_guard_nothing_or_change_the_project_are_refused(rig, needs_sandbox):
    files = SHELL_PROJECT | {".gitignore": "*.db\n", "dev.db": "SQLite format 3\0"}
    rig.project(files)
    rig.put({".env": "MINE=1"})
    refusals = {
        "check = 3": "it must be a list",
        "": "No command runs the tests",
        'check = ["true"]': "No test's result could be read",
        'check = ["echo ok 1 - total"]': "every file of the code, the same tests still passed",
        'check = [". ./shop.sh && echo ok 1 - total"]': "every file of the tests, the same tests still passed",
        'install = ["cp -r . $HOME/old"]\ncheck = ["cd $HOME/old && sh tests/test_shop.sh"]': "still passed",
        f'install = ["echo > tests/test_shop.sh"]\n{RIGHT}': "Its install changes files",
        'check = ["echo >> shop.sh; sh tests/test_shop.sh"]': "Its check changes files",
        'check = ["$HOME/by-hand"]': "cannot start",
        f'install = ["exit 5"]\n{RIGHT}': "failed (exit 5)",
        f'{RIGHT}[services.x]\ncommand = "echo NO GOOD"\nport = 2000': "NO GOOD",
        'also_check = ["true"]': "Leave also_check",
        f'install = ["echo A=1 > .env"]\n{RIGHT}': "overwrite their own .env",
        f'install = ["echo >> dev.db"]\n{RIGHT}': "overwrite their own dev.db",
    }
    by_hand = shell("echo 'sh tests/test_shop.sh' > $HOME/by-hand; chmod +x $HOME/by-hand")
    await rig.run([by_hand, *map(recipe, refusals)], ASK, checks=True, sandbox=True, halt="question")
    for result, expected in zip(rig.texts[1:], refusals.values(), strict=True):
        assert expected in result
    assert not rig.state.setup.accepted
    assert rig.files() == {path: text.encode() for path, text in files.items()} | {".env": b"MINE=1"}


async def test_detected_tests_must_not_be_led_to_a_copy_of_the_code(rig):
    rig.project({"deep/down/shop.py": "", "test_a.py": passes("shop")})
    stale = 'install = ["cp -r deep/down $HOME/old"]\n[env]\nPYTHONPATH = "$HOME/old"\n'
    await rig.run(recipe(stale), ASK, checks=True, allow_network=True, halt="question")
    assert "every file of the code, the same tests still passed" in rig.texts[0]


@needs_npm
@pytest.mark.thorough
async def test_a_recipe_can_generate_code_into_node_modules_and_each_try_starts_without_it(rig, needs_sandbox):
    library = make_tarball(rig.root.parent / "lib.tgz", "lib").read_bytes()
    test = node_test("generated", "require('lib/client') && require('./shop')")
    manifest = package(dependencies={"lib": "file:lib.tgz"})
    rig.project({"package.json": manifest, "lib.tgz": library, "a.test.js": test, "shop.js": ""})
    generate = "touch node_modules/lib/client.js"
    await rig.run(
        [recipe(f'install = ["{generate}; exit 5"]'), recipe('install = ["true"]')],
        recipe(f'install = ["{generate}"]'),
        [write("a.txt"), complete()],
        checks=True,
        sandbox=True,
        allow_network=True,
    )
    assert "Cannot find module" in results_of_setup(rig)[1]
    assert len(rig.state.passing) == 1
    assert concerns(rig) == {}


async def test_the_user_can_call_off_a_setup_and_cannot_ask_for_one_once_building_has_begun(rig):
    rig.project({"a.txt": ""})
    rig.server.plays(ASK, [write("b.txt"), complete()])
    await rig.start("a", checks=True)
    await rig.session.environment.ask_for_setup()
    await rig.go(halt="question")
    await rig.session.accept_what_waits()
    await rig.go()
    assert rig.statuses == ["done"]
    with pytest.raises(Refusal, match="has begun to build"):
        await rig.session.environment.ask_for_setup()


async def test_saving_keeps_what_builders_have_added(rig):
    rig.project(SHELL_PROJECT)
    await rig.run(recipe(RIGHT), [write("l2mac.toml", "[env]\nMODE = 'test'\n"), complete()], checks=True)
    await rig.session.environment.save_recipe()
    assert tomllib.loads(rig.files()["l2mac.toml"].decode()) == tomllib.loads(RIGHT) | {"env": {"MODE": "test"}}


async def test_a_recipe_cannot_drop_tests_that_ran_and_what_it_skips_is_a_concern(rig):
    rig.project(SHELL_PROJECT | {"test_a.py": passes(), "tests/shop_spec.rb": ""})
    turns = recipe(RIGHT), recipe('skip_check = ["tests"]'), [write("a.txt"), complete()]
    await rig.run(*turns, checks=True)
    assert "test_a.py" in results_of_setup(rig)[0]
    assert "The setup agent left out tests." in concerns(rig)["unchecked"]
    await rig.session.environment.save_recipe()
    assert concerns(rig) == {}


@pytest.mark.parametrize(("error", "halt"), [("TypeError", None), ("OSError('Connection refused')", "question")])
@pytest.mark.sweep
async def test_an_empty_recipe_blames_the_code_unless_the_failures_point_elsewhere(rig, needs_sandbox, error, halt):
    rig.project({"test_a.py": f"def test_a():\n    raise {error}\n"})
    after = ASK if halt else [write("a.txt"), complete()]
    await rig.run(recipe(""), after, checks=True, sandbox=True, halt=halt)
    assert rig.state.setting_up == bool(halt)
    assert ("unchecked" in concerns(rig)) != bool(halt)


async def test_it_steps_keeps_to_the_cost_limit_and_goes_on_after_a_restart_before_any_lane_opens(rig):
    rig.project(SHELL_PROJECT)
    rig.server.plays(shell("true"), recipe(RIGHT), complete())
    await rig.start_free("ab", checks=True)
    await rig.go("turn")
    assert roles(rig) == ["setup"]
    assert not rig.state.lanes
    await rig.reopen(max_cost=0)
    await rig.go(halt="cost")
    await rig.reopen(max_cost=5)
    await rig.go()
    assert roles(rig) == ["setup", "setup", "other", "other"]
    assert rig.state.spending.by_job["setup"].requests == 2


async def test_a_rollback_and_the_next_run_keep_the_recipe_until_the_user_writes_their_own(rig):
    rig.project(SHELL_PROJECT)
    await rig.run(recipe(RIGHT), SOUND_CHANGE, checks=True)
    await rig.roll_back_all()
    await rig.go()
    await rig.run(SOUND_CHANGE, checks=True)
    assert roles(rig).count("setup") == 1

    await rig.close()
    rig.commit({"l2mac.toml": 'check = ["bash tests/test_shop.sh"]\n'})
    await rig.run(SOUND_CHANGE, checks=True)
    assert [result.name for result in rig.state.position.checked.results] == ["bash tests/test_shop.sh"]


def test_the_setup_command_finds_a_recipe_and_saves_it_only_when_asked(command):
    rig = command.rig
    rig.project(SHELL_PROJECT)
    rig.server.plays(recipe(RIGHT))
    found = command("setup", "--headless", "--no-sandbox").out
    assert RIGHT in found
    assert "`setup --save` commits l2mac.toml" in found
    assert "l2mac.toml" not in rig.files()
    assert json.loads(command("report", "--json").out)["recipe"] == RIGHT
    assert "1 passed" in command("check").out

    command("setup", "--save")
    assert rig.git("show", "HEAD:l2mac.toml") == RIGHT.strip()
    assert len(rig.server.requests) == 1


def test_in_an_unfinished_run_the_setup_command_builds_nothing(command):
    rig = command.rig
    rig.project(SHELL_PROJECT)
    rig.server.plays(ASK, recipe(RIGHT), SOUND_CHANGE)
    command("run", "T", "--program", rig.program_file("a"), "--headless", "--no-sandbox", status=3)
    assert "To go on" in command("setup", "--headless").out
    assert roles(rig) == ["setup", "setup"]
    command("resume", "--headless")


async def test_on_the_screen_it_has_a_row_and_the_palette_saves_its_recipe(rig):
    rig.project(SHELL_PROJECT)
    rig.server.plays(shell("true"), recipe(RIGHT), SOUND_CHANGE)
    async with seated(rig, rig.spec("a", checks=True)) as seat:
        await seat.drive("s")
        await seat.sees("▶ Set-up", "Context setup turn 1", "The setup agent is finding out")
        await seat.drive("n")
        await seat.sees("◇ Set-up", "ctrl+p save the recipe")
        await seat.burst("ctrl+p", *"save", "enter")
        await seat.sees("sh tests/test_shop.sh")
        await seat.press("y")
        await seat.is_told("committed as l2mac.toml")
    assert rig.files()["l2mac.toml"] == RIGHT.encode()
