"""The README and the manual: their commands run, their samples are accepted, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from l2mac_tui import cli
from l2mac_tui.cli.arguments import parse
from l2mac_tui.config.mcp_servers import parse_servers
from l2mac_tui.config.recipe import parse_recipe
from l2mac_tui.config.settings import config_file, load_config
from l2mac_tui.domains import load_domain
from l2mac_tui.program.importers.program_files import load_program
from l2mac_tui.ui import keys
from tests.support.calls import complete, plan, step, write

PROJECT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def samples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def commands_in(script):
    """Return the arguments of each line that runs l2mac-tui, also at the end of a pipe."""
    lines = re.findall(r"^(?:.*\| )?l2mac-tui\b(.*)", script, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def play(console, capsys, monkeypatch):
    """Run a console sample's commands, and compare what they print. An ellipsis stands for anything."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", console, re.MULTILINE):
        program, *arguments = shlex.split(command)
        if program == "cd":
            monkeypatch.chdir(*arguments)
            continue
        assert cli.main(arguments) == 0, command
        printed = capsys.readouterr().out
        pattern = ".*".join(re.escape(part.strip("\n")) for part in shown.split("…"))
        assert re.fullmatch(pattern, printed.strip("\n"), re.DOTALL), f"{command} printed:\n{printed}"


def test_the_samples_on_the_demo_print_what_is_shown(tmp_path, capsys, monkeypatch, seldom_watched):
    monkeypatch.chdir(tmp_path)
    (tour,) = samples("first-run.md", "console")
    (check,) = samples("checks.md", "console")
    play(f"{tour}$ l2mac-tui rollback --undo --yes\n…\n{check}", capsys, monkeypatch)


def test_the_readmes_job_runs_and_a_changed_task_shows_as_in_the_manual(command, home, capsys, monkeypatch):
    rig = command.rig
    (task,) = samples("README.md", "markdown")
    (home / "feature.md").write_text(task)
    rig.project({"links.md": "Links last for ever.\n"})
    rig.server.plays(plan(step("a", "R1", "R2")), [write("expiry.md"), complete()])
    monkeypatch.chdir(rig.root)
    start, status, screen, finish = commands_in("".join(samples("README.md", "sh")))
    start = [word.replace("~", str(home)) for word in start]
    assert screen == []  # tests/cli/test_terminal.py opens that in tmux
    for arguments in ([*start, "--headless", "--no-sandbox"], status, finish):
        assert cli.main(arguments) == 0, capsys.readouterr()
    assert rig.git("show", "--format=", "--name-only", "expiry") == "expiry.md"

    (rig.root / "task.md").write_text("- [ ] Halves a number.\n- [ ] Keeps a history.\n")
    rig.server.plays(plan(step("b", "R1", "R2")), [write("halve.md"), complete()])
    command("run", "--task-file", "task.md", "--headless", "--no-sandbox", "--allow-dirty")
    (rig.root / "task.md").write_text("- [ ] Halves a number, rounding down.\n- [ ] Prints the date.\n")
    play(*samples("inputs.md", "console"), capsys, monkeypatch)


def test_ci_runs_the_readmes_test_command():
    (script,) = [sample for sample in samples("README.md", "sh") if "pytest" in sample]
    ci = (PROJECT / ".ci/run").read_text()
    assert [part for part in script.strip().split(" && ") if part not in ci] == []


def test_every_command_is_accepted():
    commands = [each for page in PAGES for script in samples(page, "sh") for each in commands_in(script)]
    assert len(commands) > 30
    for arguments in commands:
        parse(arguments)  # it raises an error for a word that it does not know


def test_every_sample_of_a_file_is_accepted(tmp_path):
    for page in ("applications.md", "environments.md"):
        assert parse_recipe(*samples(page, "toml")).services["db"].kind == "postgres"
    for page in ("inputs.md", "parallel.md"):
        (tmp_path / "program.yaml").write_text(*samples(page, "yaml"))
        assert len(load_program(tmp_path / "program.yaml").instructions) > 1
    (tmp_path / "domain.toml").write_text(*samples("inputs.md", "toml"))
    assert load_domain(str(tmp_path / "domain.toml")).name == "translation"
    assert len(parse_servers(*samples("team.md", "json"), tmp_path / "mcp.json")) == 2

    config_file().parent.mkdir(parents=True)
    config_file().write_text("".join([*samples("keys.md", "toml"), *samples("providers.md", "toml")]))
    config = load_config()
    assert set(config.keys) <= set(keys.ALL_KEYS)
    assert list(config.providers) == ["gateway"]


def test_every_flag_and_every_action_with_its_key_is_named():
    flags = set(re.findall(r'"(--[a-z-]+)"', (PROJECT / "l2mac_tui/cli/arguments.py").read_text())) - {"--version"}
    assert len(flags) > 50
    assert [flag for flag in flags if flag not in text_of("reference.md")] == []
    by_key = keys.actions_by_key({})
    for action in keys.ALL_KEYS.values():
        named = f"{action.id} `{keys.key_name(action.id, by_key)}`" if action.keys else f"{action.id} (only"
        assert named in text_of("keys.md")


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)
    assert page == "README.md" or f"(docs/{page}" in text_of("README.md")
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_manual_stays_short():
    words = {page: len(text_of(page).split()) for page in PAGES}
    assert words.pop("README.md") <= 700
    assert sum(words.values()) <= 14_000
