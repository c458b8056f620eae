"""What an agent starts with, and what it is told of its room."""

import json
import os
import re
from dataclasses import replace

import pytest

from l2mac_tui.environment.consent import Consent
from l2mac_tui.journal.events import Draft
from l2mac_tui.prompting.briefing import Briefing
from l2mac_tui.prompting.signatures import outline
from l2mac_tui.reports import report
from l2mac_tui.session import launch
from l2mac_tui.store.reading.outlines import Outlines
from l2mac_tui.text import whole_sentences
from tests.support.calls import complete, plan, read, shell, step, verdicts, write
from tests.support.server import Turn

LONG = "".join(f"def part_{n}(a, b):\n" + f"    a += b * {n}\n" * 20 + "\n" for n in range(40))


async def first_message(rig, files, text, *turns, reads=(), **settings):
    rig.project(files)
    rig.server.plays(*turns, complete())
    spec = replace(rig.spec(**settings), program=(Draft("Job", text, reads=reads),))
    rig._adopt(await launch.start(spec, Consent()))
    await rig.go()
    return rig.server.requests[0].opening


async def test_listed_and_named_files_come_whole_and_count_as_read(rig):
    files = {"shop/basket.py": "BASKET\n", "shop/tax.py": "TAX\n", "docs/a.md": "GUIDE\n", "other.txt": "OTHER\n"}
    writes = [write(path) for path in files]
    opening = await first_message(rig, files, "Fix `basket.py`, as shop.tax does.", writes, reads=("docs/*", "no"))
    assert [word in opening for word in ("BASKET", "TAX", "GUIDE", "OTHER")] == [True, True, True, False]
    assert rig.oks == [True, True, True, False]
    assert rig.state.start.base[:8] in opening


async def test_house_rules_come_once_and_only_from_the_folders_concerned(rig):
    files = {"AGENTS.md": "TOP", "CLAUDE.md": "@AGENTS.md\n", "web/CLAUDE.md": "WEB", "api/AGENTS.md": "API-RULE"}
    opening = await first_message(rig, files, "Write web/new/page.ts")
    assert json.dumps(rig.last.body).count("TOP") == 1
    assert "WEB" in opening
    assert "API-RULE" not in opening


async def test_no_secret_is_given_however_it_is_named(rig):
    rig.put({".env": "SECRET=1", ".gitignore": "private.py\n", "private.py": "def hidden(): ..."})
    opening = await first_message(rig, {"a": ""}, "See .env and private.py", reads=(".env", "*", "../*", "/etc/passwd"))
    assert not re.search("SECRET|hidden|root:", opening)


async def test_the_most_relevant_signatures_come_first_in_a_large_store(rig):
    files = {f"lib/m{n}.py": f"def other_{n}(): ...\n" for n in range(200)}
    files |= {
        "app/main.py": "from lib.money import cents\n",
        "lib/money.py": "def cents(amount, rate=19):\n    BODY\n\n\ndef _private(): ...\n",
        "lib/far.py": "def load_rates(day):\n    return RATES\n\n\n@cache\ndef later(): ...\n",
        "tests/test_far.py": "def load_rates(): ...\n",
        "requirements.txt": "DEPENDENCY\n",
    }
    opening = await first_message(rig, files, "In app/main.py call load_rates().", context_window=8192)
    code, signatures = opening.split("# Signatures")
    assert code.endswith("def load_rates(day):\n    return RATES\n\n")
    assert "DEPENDENCY" in rig.last.system
    assert re.findall(r"def (\w+)", signatures)[:3] == ["load_rates", "later", "cents"]
    assert "BODY" not in opening
    assert "_private" not in opening


async def test_a_file_that_would_crowd_out_the_work_comes_as_an_outline(rig):
    turns = [read("long.py"), write("long.py"), read("long.py", offset=23, limit=2)]
    opening = await first_message(rig, {"long.py": LONG}, "Fix long.py", turns, context_window=7000)
    assert "23: def part_1(a, b)" in opening
    assert "23: def part_1(a, b)" in rig.texts[0]
    assert rig.oks == [True, False, True]
    assert rig.texts[2].startswith("def part_1(a, b):\n    a += b * 1\n")


async def test_the_planner_knows_the_room_and_names_files_for_every_agent(rig):
    program = plan(step("a"), step("b"), standing_files=["./RULES.md"])
    await rig.run(program, [write("RULES.md", "STANDING"), complete()], complete(), names="", context_window=8192)
    assert len(re.findall(r"about \d+ lines|\(\d+ lines", rig.server.requests[0].opening)) == 1
    assert "# File RULES.md\nSTANDING" in rig.last.system


async def test_the_checks_are_named(rig):
    await rig.run(complete(), check="true # MINE")
    assert "# Checks that will judge it\ntrue # MINE" in rig.last.opening


async def test_the_room_is_stated_at_the_start_and_once_half_is_gone(rig):
    await rig.run(write("a"), write("b", "word " * 2400), complete(), context_window=8192)
    start = re.search(r"about ([\d,]+) tokens", rig.last.opening)[1]
    left = re.search(r"About ([\d,]+) tokens of room", rig.texts[1])[1]
    assert "room" not in rig.texts[0]
    assert 0 < int(left.replace(",", "")) < int(start.replace(",", "")) - 2400


async def test_a_restart_gets_the_files_begun_and_a_note_that_yields_to_the_instruction(rig):
    turns = [write("begun.py", "BEGUN = 1\n"), write("filler.txt", "word " * 4000)], Turn(text="NOTE"), complete()
    await rig.run(*turns, context_window=8192)
    assert "# File begun.py\nBEGUN = 1" in rig.last.opening
    assert "they are right.\nNOTE" in rig.last.opening


@pytest.mark.parametrize(("check", "agents"), [("true", 1), ("test -e more", 2)])
async def test_an_agent_whose_window_is_full_may_still_finish_in_its_last_reply(rig, check, agents):
    last = [write("fix"), complete()]
    await rig.run(
        write("filler.txt", "word " * 4000), last, [write("more"), complete()], context_window=8192, check=check
    )
    assert rig.server.requests[1].asks_for_summary
    assert "fix" in rig.files()
    assert len(rig.state.agents["i1"]) == agents
    assert ("The last call failed: Refused" in rig.last.opening) == (agents == 2)


async def test_after_a_handover_the_file_that_is_left_to_do_comes_before_those_that_are_done(rig):
    code = "def part():\n" + "    value = 1\n" * 440
    rig.project({"left.py": code})
    note = Turn(text="Done: first.py and second.py. Left: wire them into left.py.")
    await rig.run([write("first.py", code), write("second.py", code * 2)], note, complete(), context_window=8192)
    assert "# File left.py" in rig.last.opening
    assert "# Outline of second.py" in rig.last.opening


async def test_a_long_run_leaves_each_agent_room(rig):
    names = [f"n{n}" for n in range(60)]
    turns = [[write(f"m/{name}.py", LONG[:700]), complete(f"Made {name}. " * 60)] for name in names]
    await rig.run(*turns, names=names, context_window=8192)
    rooms = [re.search(r"about ([\d,]+) tokens", seen.opening)[1] for seen in rig.server.requests]
    assert min(int(room.replace(",", "")) for room in rooms) > 8192 // 3


@pytest.mark.parametrize("domain", ["codebase", "book"])
async def test_rules_and_tools_stay_under_2000_tokens(rig, domain):
    await rig.run(plan(step("a")), ("ask_user", {"question": "?"}), names="", domain=domain, halt="question")
    for seen in rig.server.requests:
        assert len(json.dumps([seen.body["system"], seen.body["tools"]], separators=(",", ":"))) < 2000 * 3.5


async def test_a_change_by_the_user_while_a_first_message_is_prepared_is_in_it(rig, monkeypatch):
    await rig.start("a")
    call = rig.session._workspace.call

    async def with_a_message_meanwhile(work):
        result = await call(work)
        if isinstance(result, Briefing) and not rig.state.notes:
            rig.session.message("MEANWHILE")
        return result

    monkeypatch.setattr(rig.session._workspace, "call", with_a_message_meanwhile)
    rig.server.plays(complete())
    await rig.go()
    assert "MEANWHILE" in rig.last.opening


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        (
            "a.py",
            '@cache\ndef f(\n    a,  # why\n    b=1,\n):\n    """Adds."""\nT = """\nx\n"""\n',
            '2: @cache def f(a, b=1)  # Adds.\n7: T = """ x """',
        ),
        ("broken.py", "def f(a):\n    return 1 +\n", "1: def f(a)"),
        (
            "a.ts",
            "export const n = 1\nexport class A {\n  go(a: number): void {\n  }\n}\n",
            "1: export const n = 1\n2: export class A\n3:   go(a: number): void",
        ),
        ("a.js", "function f(a) {\n}\nmodule.exports = { f }\n", "1: function f(a)\n3: module.exports = { f }"),
        ("a.go", "package a\nfunc F(a int) error {\n}\n", "2: func F(a int) error"),
        ("a.rs", "pub fn f(a: u8) -> u8 {\n a\n}\n", "1: pub fn f(a: u8) -> u8"),
        ("A.java", "class A {\n  int f(int a) {\n  }\n}\n", "1: class A\n2:   int f(int a)"),
        ("a.md", "# One\ntext\n## Two\n", "1: # One\n3: ## Two"),
        ("a.unknown", "def f(): ...", ""),
        ("a.min.js", "function f(){}" * 2000 + "\n", ""),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_outlines(path, source, expected):
    assert outline(Outlines().of({path: source})[path]) == expected


@pytest.mark.parametrize("text", ["let a;" * 4000, "let a;\n" * 300_000], ids=["minified", "huge"])
def test_a_file_without_an_outline_is_read_once_for_each_version(text):
    outlines = Outlines()
    reads = []
    for version in (1, 1, 2):
        assert outlines.of_versions({"a.js": version}, lambda path: reads.append(path) or text) == {"a.js": []}
    assert reads == ["a.js", "a.js"]


async def test_a_folders_outline_ignores_the_projects_own_ast_grep_settings(rig):
    rig.project({"sgconfig.yml": "customLanguages: [", "src/a.go": "package a\nfunc F() {\n}\n", "src/b.txt": ""})
    await rig.run(("outline", {"path": "src"}), shell("true"), complete())
    assert rig.texts[0] == "src/a.go:\n2: func F()\n\n[Not shown: src/b.txt.]"


async def test_signatures_hold_no_secret_and_survive_any_name(rig):
    files = {"credentials.py": "A = 'HID'", ".aws/config": "HID", "app.py": "DB_PASSWORD = 'HID'\ndef f(key='k'): ..."}
    opening = await first_message(rig, files | {os.fsdecode(b"caf\xe9.py"): "def g(): ..."}, "Go.", reads=(".aws",))
    assert "HID" not in opening
    assert all(text in opening for text in ("DB_PASSWORD = …", "f(key='k')", "def g()"))


async def test_files_with_odd_names_are_given(rig):
    names = ["app/(shop)/cart.tsx", "routes/$id.tsx", "my notes.md", "SUBAGENTS.md", "AGENTS.md", "notes.md"]
    text = "See app/(shop)/cart.tsx, routes/$id.tsx and `my notes.md`."
    opening = await first_message(rig, dict.fromkeys(names, "x"), text, reads=("SUBAGENTS.md", "AGENTS.md"))
    assert set(re.findall("# File (.*)", opening)) == set(names[:-1])


async def test_many_long_parts_together_still_leave_room(rig):
    long = "A line of some words.\n" * 400
    rig.project({"AGENTS.md": long, "web/AGENTS.md": f"{long}.", "RULES.md": long})
    steps = [{"title": "T", "text": "Work in web/."}] * 5
    await rig.run(
        plan(*steps, standing_files=["RULES.md"]), *[complete(long)] * 5, names="", task=long, context_window=8192
    )
    assert int(re.search(r"about ([\d,]+) tokens", rig.last.opening)[1].replace(",", "")) >= 1900


SHOP = {
    "README.md": "HOW-TO-USE\n",
    "shop/basket.py": "def total(items):\n" + "    BASKET = 1\n" * 250,
    "shop/tax.py": "def rate():\n    return 'TAX-BODY'\n",
    "shop/views/orders.py": "def orders():\n    return 'SIBLING'\n",
    "other/unrelated.py": "def no_bearing(): ...\n",
    "tests/conftest.py": "FIXTURES = 1\n",
    "tests/test_basket.py": "BASKETS_TESTS = 1\n",
    "tests/test_tax.py": "TAXES_TESTS = 1\n",
}


async def test_a_small_window_has_the_file_to_change_with_its_tests_fixtures_and_a_sibling(rig):
    files = SHOP | {"shop/big.py": "def big():\n" + "    ONLY_TO_READ = 1\n" * 500}
    text = "Using shop/big.py, add a discount to shop/basket.py. Show it in a new shop/views/offers.py."
    opening = await first_message(rig, files, text, reads=("shop/big.py", "shop/basket.py"), context_window=8192)
    assert "# File shop/basket.py" in opening
    assert "# Outline of shop/big.py" in opening
    assert all(word in opening for word in ("BASKETS_TESTS", "FIXTURES", "SIBLING"))
    assert "no_bearing" not in opening
    assert "TAXES_TESTS" not in opening


async def test_a_file_with_no_test_of_its_name_comes_with_the_one_that_uses_it(rig):
    opening = await first_message(rig, SHOP | {"tool.py": "", "tests/test_cli.py": "import tool"}, "Change tool.py.")
    assert "# File tests/test_cli.py" in opening


@pytest.mark.parametrize(("window", "has_code"), [(200_000, True), (8192, False)])
async def test_the_planner_gets_the_readme_and_with_room_the_code(rig, window, has_code):
    rig.project(SHOP)
    await rig.run(plan(step("a")), complete(), names="", context_window=window)
    opening = rig.server.requests[0].opening
    assert "HOW-TO-USE" in opening
    assert ("TAX-BODY" in opening) == has_code
    assert "def rate()" in opening


async def test_the_reviewer_gets_the_readme_and_a_fix_the_code_behind_its_requirement(rig):
    build = [*(write(path, text) for path, text in SHOP.items()), complete()]
    fault = {"title": "Wrong rate", "text": "The tax rate is wrong.", "requirements": ["R1"]}
    turns = [plan(step("a", "R1")), build, verdicts(fault, R1="fails"), complete(), verdicts(R1="works")]
    await rig.run(*turns, names="", task="- [ ] Taxes.", review=True, context_window=8192)
    _, _, reviewer, fixer, again = (seen.opening for seen in rig.server.requests)
    assert "HOW-TO-USE" in reviewer
    assert "def " not in reviewer
    assert "TAX-BODY" in fixer
    assert "TAXES_TESTS" in fixer
    assert "the same steps on features that are alike" in again


@pytest.mark.parametrize(
    ("text", "limit", "expected"),
    [
        ("Made a.py. It has b, e.g. for c. Then more words follow.", 45, "Made a.py. It has b, e.g. for c. …"),
        ("Made a.py. It has b, e.g. for all of the rest", 30, "Made a.py. …"),
        ("Made first(a), second(b), third(c)", 30, "Made first(a), second(b), …"),
        ("Short.", 30, "Short."),
        ("x" * 50, 10, "xxxxxxxxx…"),
    ],
)
def test_a_summary_is_cut_where_a_sentence_ends(text, limit, expected):
    assert whole_sentences(text, limit) == expected


async def test_agents_share_their_system_prompt_and_its_start_outlasts_changes_to_the_project(rig):
    program = plan(step("a"), step("b"), step("c"), standing_files=["RULES.md"])
    await rig.run(program, [write("RULES.md", "STANDING"), complete()], [write("b"), complete()], names="")
    _, first, second, third = (seen.body for seen in rig.server.requests)
    assert (second["system"], second["tools"]) == (third["system"], third["tools"])
    assert first["system"][0] == second["system"][0]
    assert "STANDING" in second["system"][1]["text"]
    assert all("cache_control" in block for block in second["system"])


@pytest.mark.parametrize("title", ["## {}\n", "**{}**\n\n"])
async def test_an_agent_gets_the_part_of_a_long_task_that_bears_on_its_work(rig, title):
    filler = "".join(title.format(f"Part {n}") + "Some general words stand here. " * 10 + "\n\n" for n in range(20))
    task = f"{filler}{title.format('Refunds')}They take EXACTLY-NINE days.\n\n{filler}"
    opening = await first_message(rig, {"a": ""}, "Build refunds.", task=task, context_window=8192)
    assert "EXACTLY-NINE" not in rig.last.system
    assert "EXACTLY-NINE" in opening
    assert "general words" not in opening


async def test_the_report_counts_the_requests_that_do_more_than_look(rig):
    looks = [read("a"), shell("cat a | grep 'x > y' 2>/dev/null; ls"), Turn(text="Hm.")]
    await rig.run(write("a"), *looks, shell("cat a > b"), [read("a"), complete()])
    assert re.search("Requests that do more than look +3 of 6, 50%", report.render(rig.state, markdown=False))


def test_a_parenthesis_in_a_string_does_not_lengthen_a_signature():
    text = """SALT = make("a(b")\nMARK = 'it (is'\nNEXT = 1\n"""
    (definitions,) = Outlines().of({"a.py": text}).values()
    assert [each.signature for each in definitions] == text.splitlines()


async def test_the_planner_of_a_small_application_gets_its_pages(rig):
    rig.project({"app.py": "def home(): ...\n", "templates/home.html": "<h1>THE PAGE</h1>\n"})
    rig.server.plays(plan(step("a")))
    await rig.start()
    await rig.go("instruction")
    assert "THE PAGE" in json.dumps(rig.server.requests[0].body)
