"""l2mac.toml: how it is read, what it overrides, and what agents can and cannot change through it."""

import re

import pytest

from l2mac_tui.config.recipe import parse_recipe
from l2mac_tui.errors import Refusal
from tests.support.calls import ASK, CHECK, complete, shell, write
from tests.support.packages import concerns, passes, results_of

GUARD = 'check = ["grep -q good a.txt"]\n'


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("install = []\nsandbox = false", "line 2: sandbox: no such setting"),
        ('base_url = "http://elsewhere"', "base_url: no such setting"),
        ("check = 3", "check: it must be a list"),
        ("[env]\nDEBUG = true", "line 2: env.DEBUG: Input should be a valid string"),
        ('[env]\n"A;B" = "x"', "a variable's name"),
        ('[env]\nL2MAC_JUNIT = "x"', "sets this variable itself"),
        ('services = ["postgres"]', "services: it must be a table"),
        ('[services.db]\nkind = "mysql"', "'postgres' or 'redis'"),
        ('[services.db]\nkind = "redis"\nport = "6379"', "line 3: services.db.port"),
        ('[services.db]\ncommand = "x"', "give the port"),
        ("[services.db]\nkind = 'postgres'\nuser = 'a\"; drop'", "a name has only"),
        ('[services.a]\nkind = "redis"\nport = 2000\n[services.b]\ncommand = "x"\nport = 2000', "the same port"),
        ('packages = ["elsewhere::ruby"]', "a package of conda-forge"),
        ("check = [", "not valid TOML"),
        ("#" * 60_000, "over the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_recipe_is_refused_with_its_key(text, error):
    with pytest.raises(Refusal, match=f"l2mac.toml.*{re.escape(error)}"):
        parse_recipe(text)


def test_a_run_does_not_start_on_a_wrong_recipe(command):
    command.rig.project({"l2mac.toml": "chek = []\n"})
    assert "line 1: chek: no such setting" in command.run("a", status=2).err
    assert command.rig.git("branch", "--show-current") == "main"


async def test_it_is_read_as_any_editor_saves_it_and_replaces_only_the_tests(rig):
    text = 'check = "pytest test_a.py"\r\nalso_check = ["test $PORT = 3000"]\r\n[env]\r\nPORT = 3000\r\n'
    rig.project({"l2mac.toml": text.encode("utf-16"), "test_a.py": passes(), "ruff.toml": ""})
    await rig.run([write("a.txt"), complete()], checks=True)
    assert list(results_of(rig)) == ["ruff", "pytest test_a.py", "test $PORT = 3000"]
    assert rig.state.passing == {"test_a.py::test_it"}
    assert concerns(rig) == {}


@pytest.mark.parametrize(
    "change",
    [
        "echo 'check = [\"true\"]' > l2mac.toml",
        "rm l2mac.toml",
        'echo \'skip_check = ["grep -q good a.txt", "."]\' >> l2mac.toml',
        "mkdir bin; ln -s /bin/true bin/grep; printf '[env]\\nPATH = \"bin:$PATH\"' >> l2mac.toml",
    ],
    ids=["replaced", "removed", "skipped", "steered"],
)
async def test_an_agent_cannot_change_its_own_checks(rig, change):
    rig.project({"l2mac.toml": GUARD, "a.txt": "good"})
    await rig.run([shell(f"echo bad > a.txt; {change}"), complete()], ASK, checks=True, halt="question")
    assert rig.oks == [True, False]
    assert "Review l2mac.toml" in rig.notices


async def test_nor_those_of_a_later_agent_but_the_user_can_at_once(rig):
    rig.project({"l2mac.toml": GUARD, "a.txt": "good"})
    first = [shell("printf '[env]\\nMODE = \"new\"' > l2mac.toml"), complete()]
    await rig.run(first, [shell("echo $MODE | tee a.txt"), complete()], ASK, names="ab", checks=True, halt="question")
    assert rig.texts[0].startswith("new")
    assert rig.oks == [True, False]

    rig.put({"l2mac.toml": 'check = ["grep -q new a.txt"]\n'})
    rig.server.plays(complete())
    await rig.go()
    assert list(results_of(rig)) == ["grep -q new a.txt"]


async def test_a_recipe_that_an_agent_leaves_invalid_blocks_its_completion(rig):
    await rig.run([write("l2mac.toml", "servics = 1"), CHECK, shell("rm l2mac.toml")], complete(), checks=True)
    assert rig.oks == [True, False, True]
    assert "servics: no such setting" in rig.texts[1]


async def test_an_install_that_needs_no_network_asks_nothing_and_runs_again_when_a_manifest_changes(rig, needs_sandbox):
    rig.project({"l2mac.toml": 'install = ["echo ran >> $HOME/installs"]\n', "Gemfile": ""})
    count = shell("wc -l < $HOME/installs")
    await rig.run([count, write("other"), count, shell("echo more > Gemfile"), count], complete(), sandbox=True)
    assert [text[0] for text in rig.texts[::2]] == ["1", "1", "2"]
    assert not rig.asked


async def test_an_install_can_add_a_python_package_and_make_up_for_one_that_fails(rig, needs_sandbox, index):
    index.offer("extra")
    files = {"requirements.txt": "nowhere\n", "test_a.py": passes("extra")}
    rig.project(files | {"l2mac.toml": 'install = ["pip install extra"]\n'})
    await rig.run(complete(), checks=True, sandbox=True, allow_network=True)
    assert rig.state.passing == {"test_a.py::test_it"}
    assert results_of(rig)["dependencies"].is_known_failure


async def test_a_dependency_that_an_agent_breaks_blocks_although_the_recipes_tests_pass(rig, index):
    rig.project({"l2mac.toml": GUARD, "a.txt": "good", "pytest.ini": ""})
    turn = [write("requirements.txt", "nowhere\n"), complete()]
    await rig.run(turn, ASK, checks=True, allow_network=True, halt="question")
    assert "dependencies: failed (not installed)" in rig.texts[1]
