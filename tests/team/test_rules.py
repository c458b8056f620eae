"""Rules and skills, in the places and shapes in which other tools keep them."""

import json
from contextlib import ExitStack

import pytest

from l2mac_tui.config.settings import Settings
from l2mac_tui.session import inspection, team_inspection
from l2mac_tui.store import opening
from l2mac_tui.team.front_matter import parse_page
from l2mac_tui.team.team import Team
from tests.support.calls import complete, plan, read, shell, write


def page(body, **settings):
    lines = [f"{key}: {value}" for key, value in settings.items()]
    return "\n".join(["---", *lines, "---", body, ""])


def skill(name, **more):
    return "read_skill", {"name": name, **more}


@pytest.fixture
def team_of(rig):
    def team_of(files, links=(), folder="."):
        for name, target in links:
            (rig.root / name).parent.mkdir(parents=True, exist_ok=True)
            (rig.root / name).symlink_to(target)
        rig.project(files)
        return Team(stack.enter_context(opening.open_read_only(rig.root / folder)))

    with ExitStack() as stack:
        yield team_of


def test_each_tools_rules_hold_when_that_tool_would_apply_them(team_of):
    files = {
        ".claude/CLAUDE.md": "One.",
        ".github/copilot-instructions.md": "Two.",
        ".cursor/rules/always.mdc": page("Three.", globs="", alwaysApply="true"),
        ".clinerules/style.md": "Four.",
        ".clinerules/workflows/release.md": "A workflow.",
        ".github/instructions/all.instructions.md": page("Five.", applyTo="'**'"),
        ".claude/rules/api.md": page("Six.", paths='\n  - "src/**/*.{ts,tsx}"\n  - "!src/old/**"'),
        ".cursor/rules/web/react.mdc": page("Seven.", globs="*.tsx,*.jsx", alwaysApply="false"),
        ".kiro/steering/pages.md": page("Eight.", inclusion="fileMatch", fileMatchPattern='"app/[id]/**"'),
        ".windsurf/rules/manual.md": page("Nine.", trigger="manual"),
        ".cursor/rules/asked.mdc": page("Ten.", description="Use when: money is rounded"),
        "docs/.cursor/rules/prose.mdc": page("Eleven.", globs="*.md"),
        "api/AGENTS.md": "Twelve.",
        "api/AGENTS.override.md": "Thirteen.",
    }
    team = team_of(files)

    def rules_for(path):
        return sorted(rule.text for rule in team.for_paths([path]).values())

    assert sorted(team.for_all.values()) == ["Five.", "Four.", "One.", "Three.", "Two."]
    assert rules_for("src/a/b.tsx") == ["Seven.", "Six."]
    assert rules_for("src/old/b.ts") == []
    assert rules_for("app/[id]/x.css") == ["Eight."]
    assert rules_for("app/i/x.css") == []
    assert rules_for("docs/new/a.md") == ["Eleven."]
    assert rules_for("a.md") == []
    assert rules_for("api/x") == ["Thirteen."]
    assert [(each.name, each.only_if_named) for each in team.skills] == [("asked", False), ("manual", True)]


def test_imports_are_followed_once_and_only_to_what_an_agent_may_read(team_of, home):
    (home / "mine.md").write_text("PRIVATE")
    imports = "Read @docs/style.md, and (@docs/my\\ notes.md). Not `@docs/code.md`, a@docs/code.md or @scope/name.\n"
    files = {
        "CLAUDE.md": f"\ufeff@AGENTS.md\r\n{imports}@.env @~/mine.md @../home/mine.md @out.md @local.md @gone.md\n",
        "AGENTS.md": "# Agents\nBe brief.".encode("utf-16"),
        "GEMINI.md": "# Gemini\nBe brief.",
        "docs/style.md": "Style.\n@deeper.md\n```\n@code.md\n```",
        "docs/deeper.md": "Deeper.\n@../CLAUDE.md",
        "docs/my notes.md": "Notes.",
        "docs/code.md": "PRIVATE",
        ".env": "PRIVATE",
        ".gitignore": "local.md\n",
        "local.md": "PRIVATE",
    }
    team = team_of(files, links=[("out.md", home / "mine.md"), (".cursorrules", "AGENTS.md")])
    assert list(team.for_all) == ["AGENTS.md", "CLAUDE.md", "docs/style.md", "docs/my notes.md", "docs/deeper.md"]
    unused = {path for path, _ in team.unused}
    assert unused == {".env", "@~/mine.md", "../home/mine.md", "out.md", "local.md", "@gone.md"}


def test_a_store_in_a_subfolder_gets_the_rules_and_skills_above_it(team_of):
    files = {
        "AGENTS.md": "Top.",
        ".claude/rules/web.md": page("Web.", paths="apps/web/src/**"),
        ".claude/skills/ship/SKILL.md": page("Ship.", description="Ships."),
        "apps/web/AGENTS.md": "Own.",
    }
    team = team_of(files, folder="apps/web")
    assert team.for_all == {"../../AGENTS.md": "Top.", "AGENTS.md": "Own."}
    assert list(team.for_paths(["src/a.ts"]).values()) == [("Web.", "apps/web/src/** in ../../")]
    assert [each.path for each in team.skills] == ["../../.claude/skills/ship/SKILL.md"]


@pytest.mark.parametrize(
    "value",
    ["*.ts, a/{b,c}/*", '["*.ts", "a/{b,c}/*"]', "'*.ts,a/{b,c}/*'", "\n  - '*.ts'  # code\n  - a/{b,c}/*"],
)
def test_a_list_of_globs_is_read_however_it_is_written(value):
    assert parse_page(page("", globs=value)).items("globs") == ["*.ts", "a/{b,c}/*"]


@pytest.mark.parametrize(
    "value", ["Use when: it's #1", '"Use when: it\'s #1"', "'Use when: it''s #1'", ">-\n  Use when:\n  it's #1"]
)
def test_a_description_is_read_however_it_is_written(value):
    assert parse_page(page("", description=value, name="a")).text("description") == "Use when: it's #1"


async def test_a_folders_rules_come_once_when_an_agent_gets_there_and_before_it_completes(rig):
    files = {"read/AGENTS.md": "THE-RULE", "read/a": "", "written/CLAUDE.md": "THE-RULE", "other/AGENTS.md": "NEVER"}
    rig.project({**files, ".cursorignore": "CLAUDE.md"})
    rig.server.plays(read("read/a"), [read("read/a"), shell("touch written/b"), complete()], complete())
    await rig.start("a")
    await rig.go("turn")
    await rig.reopen()
    await rig.go()
    first, second, third = rig.server.requests
    assert "THE-RULE" not in first.words
    assert "# Rules for read/, in read/AGENTS.md\nTHE-RULE" in second.last_words
    assert "the team has rules" in rig.texts[-1]
    assert "# Rules for written/, in written/CLAUDE.md\nTHE-RULE" in third.last_words
    assert third.words.count("THE-RULE") == 2
    assert "NEVER" not in third.words
    assert "read_skill" not in first.tools


async def test_skills_are_listed_read_on_request_and_their_scripts_run_in_the_sandbox(rig, home, needs_sandbox):
    mine = {"SKILL.md": page("Run ${CLAUDE_SKILL_DIR}/go.sh"), "go.sh": "echo RAN; cat ${0%/*}/.env", ".env": "PRIVATE"}
    rig.put(mine, home / ".claude/skills/mine")
    rig.put({"SKILL.md": "SHADOWED"}, home / ".agents/skills/bills")
    rig.put({"SKILL.md": "PRIVATE"}, home / "elsewhere")
    places = rig.root / ".agents/skills"
    files = {
        ".gitignore": ".venv\n.env\n",
        ".env": "PRIVATE",
        ".venv/lib/site-packages/web/SKILL.md": page("FROM-LIBRARY", name="web", description="A library's own."),
        ".agents/skills/bills/SKILL.md": page("BILLS", name="bills", description="Use when: a bill is made"),
        ".agents/skills/bills/notes/tax.md": "TAX",
        ".agents/skills/deploy/SKILL.md": page("DEPLOY", **{"disable-model-invocation": "true"}),
    }
    rig.put(files)
    links = {"web": "../../.venv/lib/site-packages/web", "gone": "nowhere", "out": home / "elsewhere"}
    for name, target in {**links, "bills/leak.md": "../../../.env"}.items():
        (places / name).symlink_to(target)
    rig.project({})
    good = [skill("bills"), skill("bills", path="notes/tax.md"), skill("web"), skill("mine")]
    bad = [skill("deploy"), skill("out"), skill("mine", path=".env"), skill("mine", path="../../../elsewhere/SKILL.md")]
    bad += [skill("bills", path="leak.md"), skill("bills", path="../../../.env")]
    await rig.run([*good, *bad, shell(f"sh {home}/.claude/skills/mine/go.sh")], complete(), sandbox=True)
    assert "- bills: Use when: a bill is made\n- web: A library's own.\n- mine: Run" in rig.last.system
    assert "deploy" not in rig.last.system
    assert rig.oks == [True] * 4 + [False] * 6 + [True]
    assert [text.split("\n")[-1] for text in rig.texts[:3]] == ["BILLS", "TAX", "FROM-LIBRARY"]
    assert f"Run {home}/.claude/skills/mine/go.sh" in rig.texts[3]
    assert rig.texts[-1].startswith("RAN")
    assert "PRIVATE" not in json.dumps(rig.last.body)


async def test_a_skill_that_the_instruction_asks_for_comes_with_it(rig):
    skills = {f".claude/skills/{name}/SKILL.md": page(f"BODY-{name}", description="D") for name in ("notes", "tests")}
    rig.project(skills)
    step = {"title": "T", "text": "Add tests, and follow the `notes` skill."}
    await rig.run(plan(step), complete(), names="")
    assert "BODY-notes" in rig.last.opening
    assert "BODY-tests" not in rig.last.opening


async def test_skills_of_one_name_in_two_folders_stay_apart(rig):
    rig.project(
        {f"{folder}/.claude/skills/tests/SKILL.md": f"For {folder}." for folder in ("api", "web")} | {"api/a": ""}
    )
    await rig.run(read("api/a"), [skill("api:tests"), skill("tests")], complete())
    assert "- api:tests: For api." in rig.last.words
    assert rig.texts[1:] == ["For api.", "There is no one skill tests. There are: web:tests, api:tests."]


async def test_very_many_rules_and_skills_leave_a_small_window_room(rig):
    long = "Some words of advice, number {}.\n"
    files = {f".claude/rules/{n}.md": long.format(n) * 50 for n in range(30)}
    files |= {f".claude/skills/skill-{n}/SKILL.md": page("", description=long.format(n) * 9) for n in range(80)}
    rig.project(files)
    await rig.run([write("a"), complete()], context_window=8192)
    assert rig.last.tokens < 3000
    assert "skill-0, skill-1" in rig.last.system
    assert "no room for them" in rig.last.system


def test_doctor_lists_what_is_used_and_what_is_not(rig):
    settings = {"permissions": {"allow": ["Bash"], "deny": ["Edit(gen/**)", "WebSearch"]}, "hooks": {"Stop": []}}
    files = {"AGENTS.md": "A", "web/CLAUDE.md": "B", "CLAUDE.local.md": "C", ".gitignore": "CLAUDE.local.md"}
    files |= {".claude/settings.json": json.dumps(settings), ".claude/skills/s/SKILL.md": "S", "a.go": ""}
    rig.project(files)
    inspected = inspection._inspect(rig.root, Settings(), None)
    lines = [" ".join(line) for line in team_inspection.lines_about_files(rig.root, Settings(), inspected)]
    assert lines[0].endswith("tokens: AGENTS.md")
    assert lines[1:5] == [
        "ok rules for web/: web/CLAUDE.md",
        "ok skills s",
        "ok deny rules .claude/settings.json: Edit(gen/**)",
        "ok formatting gofmt",
    ]
    assert lines[5].startswith("note not used CLAUDE.local.md: it is ignored by git")
    assert lines[6:] == ["note not used .claude/settings.json: WebSearch, hooks, permissions.allow"]
