"""The user's environment variables, and failures that the sandbox caused."""

import pytest

from l2mac_tui.config.settings import Settings
from l2mac_tui.config.variables import Variables, load_variables
from l2mac_tui.recording.signals import Notice, Output
from tests.support.calls import CHECK, complete, read, shell, write
from tests.support.packages import concerns, passes
from tests.support.rig import KEY
from tests.support.screen import seated

ADDRESS = "postgres://me:made-up-wxyz@db/shop"
NEEDS_IT = "import os\n\n\ndef test_it():\n    assert os.environ['DATABASE_URL'] == 'x'\n"


def notices(rig):
    return " ".join(signal.text for signal in rig.signals if isinstance(signal, Notice))


async def test_a_variable_reaches_processes_but_not_the_model_the_screen_or_the_journal(
    rig, either, monkeypatch, tmp_path
):
    monkeypatch.setenv("DATABASE_URL", ADDRESS)
    rig.put({"vars": f"MODE=test\nANTHROPIC_API_KEY=other\nCOPY={KEY}\n"}, tmp_path)
    rig.project({"test_a.py": NEEDS_IT})
    halves = 'printf %s "${DATABASE_URL%@*}"; sleep .1; echo "@${DATABASE_URL#*@}"'
    calls = [
        shell(f"{halves}; env"),
        shell("echo $DATABASE_URL > .cache.log"),
        read(".cache.log"),
        shell("rm .cache.log"),
        CHECK,
    ]
    await rig.run(
        calls, complete(), checks=True, sandbox=either, env=["DATABASE_URL"], env_file=[str(tmp_path / "vars")]
    )
    assert "MODE=test" in rig.texts[0]
    assert "ANTHROPIC" not in rig.texts[0]
    assert rig.texts[2] == "[DATABASE_URL]"
    assert "wxyz" not in "".join([*rig.texts, *(signal.text for signal in rig.signals if isinstance(signal, Output))])
    await rig.close()
    assert not [path for path in rig.root.glob(".git/l2mac/*/run-*") if b"wxyz" in path.read_bytes()]


async def test_a_variables_file_in_the_store_is_hidden_and_never_copied(rig, needs_sandbox):
    rig.project({".gitignore": "*.vars\n"})
    rig.put({"test.vars": f"DATABASE_URL={ADDRESS}\n"})
    await rig.run([shell("rev test.vars"), shell("rm test.vars")], complete(), env_file=["test.vars"], sandbox=True)
    assert "zyxw" not in rig.texts[0]
    assert "test.vars" in rig.files()
    assert not [path for path in rig.root.glob(".git/l2mac/*/copies/*/*") if b"wxyz" in path.read_bytes()]


async def test_a_value_that_the_code_holds_can_still_be_read_there(rig, monkeypatch):
    monkeypatch.setenv("SETTINGS_MODULE", "mysite.settings.test")
    rig.project({"f": "mysite.settings.test\n"})
    await rig.run([read("f"), shell("echo $SETTINGS_MODULE")], complete(), env=["SETTINGS_MODULE"])
    assert rig.texts == ["mysite.settings.test", "[SETTINGS_MODULE]\n[exit 0]"]


async def test_values_are_read_again_at_each_start(rig, monkeypatch):
    monkeypatch.setenv("A_MODE", "one")
    await rig.run(shell("echo $A_MODE"), env=["A_MODE"], max_turns=1, halt="turns")
    monkeypatch.setenv("A_MODE", "two")
    rig.server.plays(shell("echo $A_MODE"), complete())
    await rig.reopen(max_turns=9)
    await rig.go()
    assert [text.split()[0] for text in rig.texts] == ["one", "two"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_variables_file_is_read_as_people_save_it(tmp_path, encoding):
    (tmp_path / "vars").write_bytes('# note\r\nexport A = "x y" # why\r\n\r\nB=${A}z\r\nC=\r\n'.encode(encoding))
    assert load_variables(Settings(env_file=["vars"]), tmp_path).values == {"A": "x y", "B": "x yz", "C": ""}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--env", "NOT_SET_HERE"], "not set"),
        (["--env", "A=made-up-wxyz"], "no value"),
        (["--env", "ANTHROPIC_API_KEY"], "own credential"),
        (["--env-file", "missing"], "Cannot read"),
        (["--env-file", "vars"], "line 3"),
    ],
)
def test_a_bad_variable_is_refused_before_anything_is_made(command, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vars").write_text("A=1\n\nB: made-up-wxyz\n")
    error = command.run("a", flags=flags, status=2).err
    assert cause in error
    assert "wxyz" not in error
    assert not command.rig.root.exists()


async def test_a_variable_that_was_withheld_is_named_to_the_user_before_and_when_it_matters(rig, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", ADDRESS)
    rig.project({"conftest.py": "import os\n\nos.environ['DATABASE_URL']\n", "test_a.py": passes()})
    await rig.run(complete(), checks=True, halt="question")
    assert "--env DATABASE_URL" in rig.finding
    assert "DATABASE_URL" in (await rig.session.overview())[-1]


async def test_a_failure_that_the_sandbox_caused_says_so_to_the_agent_and_the_user(rig, needs_sandbox, home):
    rig.project({"m.py": ""})
    rig.put({".env": "SHOP_NAME=x\n"})
    rig.put({"data.csv": ""}, home)
    connect = f"import socket; socket.create_connection(('127.0.0.1', {rig.server.server_port}))"
    commands = [
        "python -c \"import os; os.environ['SHOP_NAME']\"",
        f'python -c "{connect}"',
        "cat ~/data.csv",
        "cat /usr/absent f",
    ]
    await rig.run([*map(shell, commands)], complete(), sandbox=True)
    for text, cause in zip(rig.texts, ["--env-file", "network of its own", f"hides {home}/data.csv"], strict=False):
        assert cause in text
        assert cause in notices(rig)
    assert "sandbox" not in rig.texts[3]


def test_a_new_headless_run_names_the_last_runs_settings(command, monkeypatch):
    monkeypatch.setenv("A_MODE", "one")
    command.rig.server.plays(complete())
    command.run("a", flags=["--check", "true", "--env", "A_MODE"], status=4)
    assert "lacks: --env A_MODE\n" in command.run("a", flags=["--check", "true"], status=4).out


@pytest.mark.parametrize("key", ["y", "n"])
@pytest.mark.thorough
async def test_the_screen_offers_them_and_shows_the_checks_with_the_plan(rig, key):
    rig.project({"api/pytest.ini": "", "api/test_a.py": passes()})
    await rig.run(complete(), also_check=["test -d api"])
    await rig.close()
    async with seated(rig, rig.spec("a", checks=True)) as seat:
        await seat.sees("--also-check 'test -d api'")
        await seat.press(key)
        await seat.sees("Review the program", "api: Python 3.", "Checks: pytest")
        assert ("Commands: test -d api" in seat.text) == (key == "y")


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ({"URL": "postgresql://me:postgres@db/x"}, "postgres.py s3cr3t"),
        ({"POSTGRES_PASSWORD": "postgres"}, "postgres.py s3cr3t"),
        ({"URL": "postgresql://me:s3cr3t@db/x"}, "postgres.py [password in URL]"),
    ],
)
def test_a_password_that_is_an_ordinary_word_does_not_garble_output(values, shown):
    assert Variables(values).cut("postgres.py s3cr3t") == shown


async def test_colours_are_not_forbidden_but_taken_out_so_that_they_hide_no_value(rig, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "made-up-wxyz")
    await rig.run(shell(r"printf '%s made-\033[7mup\033[0m-wxyz' ${NO_COLOR-unset}"), complete(), env=["A_TOKEN"])
    shown = "".join(signal.text for signal in rig.signals if isinstance(signal, Output))
    assert shown == "unset [A_TOKEN]"
    assert rig.texts[0].startswith(shown)


@pytest.mark.parametrize(
    ("values", "output", "shown"),
    [
        ({"DB_PASSWORD": "x9z"}, "as x9z; max9z x9z.py", "as [DB_PASSWORD]; max9z x9z.py"),
        ({"URL": "redis://:pw@host"}, "pw", "[password in URL]"),
        ({"API_KEY": "test"}, "test passed\nAPI_KEY=test\ntest", "test passed\nAPI_KEY=[API_KEY]\n[API_KEY]"),
        ({"PIN": "1"}, "1 passed; pin: 1", "1 passed; pin: [PIN]"),
        ({"SECRETS_BACKEND": "file", "SORT_KEY": "user_id"}, "file user_id", "file user_id"),
        ({"DB_PASSWORD": "shopping"}, "shoppinglist shopping", "shoppinglist [DB_PASSWORD]"),
        ({"TOKEN_LIFETIME": "6000", "MODE": "x9z"}, "6000 x9z", "6000 x9z"),
    ],
)
def test_a_value_under_a_secrets_name_is_cut_out_at_any_length(values, output, shown):
    assert Variables(values).cut(output) == shown


async def test_a_file_that_holds_a_secret_is_not_committed_until_the_secret_is_taken_out(rig, monkeypatch):
    given = {"API_TOKEN": "made-up-wxyz", "DB_PASSWORD": "shop", "SITE": "https://shop.example"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    rig.project({"conf": "old\n"})
    rig.put({"before": "made-up-wxyz"})
    leak = "echo $API_TOKEN >> conf; echo password: $DB_PASSWORD > db; echo a $DB_PASSWORD at $SITE > fine"
    turns = [shell(leak), write("typed", "made-up-wxyz")], [read("db"), write("db", "none")]
    await rig.run(*turns, complete(), env=list(given), dirty=True)
    assert "conf (holding the value of API_TOKEN)" in rig.texts[0]
    assert rig.oks == [True, False, True, True]
    assert rig.git("ls-files").split() == ["conf", "db", "fine"]
    assert "wxyz" not in rig.git("log", "--all", "-p")
    assert "before, conf" in concerns(rig)["work_given_up"]
    await rig.roll_back_all()
    assert rig.files() == {"conf": b"old\n", "before": b"made-up-wxyz"}
