"""What a team has denied its agents stays denied, whichever way an agent tries."""

import json

import pytest

from l2mac_tui import limits
from l2mac_tui.errors import Halt
from l2mac_tui.store.deny_files import load_deny_rules
from tests.support.calls import complete, delete, edit, job_of, move, read, search, shell, write

pytestmark = pytest.mark.usefixtures("seldom_watched")
SETTINGS = ".claude/settings.json"


def denying(*rules):
    return json.dumps({"permissions": {"deny": rules, "allow": ["Read(**)"]}})


def rules_of(rig, *rules, **files):
    rig.put({SETTINGS: denying(*rules), **files})
    return load_deny_rules(rig.root, "")


@pytest.mark.parametrize(
    ("pattern", "denied", "allowed"),
    [
        ("./.env", ".env", "a/.env"),
        (".env", "a/.env", "a.env"),
        ("/keys/**", "keys/a/b", "a/keys/b"),
        ("keys/", "a/keys/b", "keysmith"),
        ("**/*.{pem,key}", "a/b.key", "a/b.keys"),
        ("./*.sql", "a.sql", "a/b.sql"),
        ("app/[id]/**", "app/[id]/a", "app/i/a"),
        ("cle\u0301s/**", "clés/a", "cles/a"),
        ("//**/prod.yml", "a/prod.yml", "a/test.yml"),
        ("/{root}/data/*", "data/a", "a/data/a"),
    ],
)
def test_paths_are_matched_as_the_other_tools_match_them(rig, pattern, denied, allowed):
    rules = rules_of(rig, f"Read({pattern.replace('{root}', str(rig.root))})")
    assert rules.against_reading(denied)
    assert not rules.against_reading(allowed)


def test_an_exception_lifts_only_its_own_files_rules(rig):
    ignore = "# comment\r\ndata/**\r\n!data/sample.csv\r\n!keys\r\n"
    rules = rules_of(rig, "Read(keys)", **{".cursorignore": ignore})
    assert [bool(rules.against_reading(path)) for path in ("data/a", "data/sample.csv", "keys")] == [True, False, True]
    assert not rules.against_changes_by_commands("data/a")


@pytest.mark.parametrize(
    ("command", "is_denied"),
    [
        ("git push", True),
        ("ls && A=1  git push origin", True),
        ("echo $(curl -s x)", True),
        ("bash -c 'rm -rf build'", True),
        ('echo "$(curl x)"', True),
        ("grep -E 'wget|curl|ssh' a", False),
        ("cat > a <<'END' && ls\ncurl = 3\nEND", False),
        ("cat > a <<END\ntext\nEND\ncurl x", True),
        ("git pushd; echo git push; curly; rm a", False),
    ],
)
def test_commands_are_matched_by_their_words(rig, command, is_denied):
    rules = rules_of(rig, "Bash(git push:*)", "Shell(curl)", "Bash(rm -rf *)")
    assert bool(rules.against_command(command)) == is_denied


def test_rules_that_cannot_be_read_stop_the_work(rig):
    rig.put({SETTINGS: denying("Read(a)").replace("]", ",]")})
    with pytest.raises(Halt, match="has deny rules, but is not valid JSON"):
        load_deny_rules(rig.root, "")


FILES = {
    SETTINGS: denying("Read(./vault/**)", "Read(*.csv)", "Read(node_modules)", "Edit(gen/**)", "Edit(*.snap)"),
    ".gitignore": "data\nnode_modules\n",
    "vault/a.py": "def HIDDEN(): ...",
    "people.csv": "HIDDEN",
    "data/deep/b.csv": "HIDDEN",
    "node_modules/lib/index.js": "PACKAGE",
    "gen/a": "1",
}


async def test_no_tool_and_no_command_reads_or_changes_what_is_denied(rig, monkeypatch, needs_sandbox):
    (rig.root / "links").mkdir(parents=True)
    (rig.root / "links/to").symlink_to("../vault/a.py")
    rig.project(FILES)
    monkeypatch.setattr(limits, "FILE_BYTES", 500)
    rig.put({"large.csv": "HIDDEN\n" * 100})  # it is neither in history nor ignored
    before = rig.files()
    refused = [read("vault/a.py"), read("links/to"), read("node_modules/lib/index.js"), ("outline", {"path": "vault"})]
    refused += [edit("gen/a", "1", "2"), write("gen/new"), delete("gen/a"), move("gen/a", "b"), write(SETTINGS, "{}")]
    refused += [shell("cat vault/a.py *.csv data/deep/b.csv; git diff; git show HEAD:people.csv")]
    refused += [shell(f"echo 2 > gen/a; mv gen old; mv .claude old; rm -rf vault; echo > {SETTINGS}")]
    refused += [shell("echo 1 > new.snap")]
    allowed = [read("gen/a"), search("HIDDEN"), shell("cat node_modules/lib/index.js")]
    check = "! grep -r HIDDEN --exclude-dir=.git -s ."
    task = "See vault/a.py and `HIDDEN()`."
    await rig.run([*refused, *allowed], complete(), sandbox=True, check=[check], task=task)
    assert rig.oks == [False] * len(refused) + [True] * len(allowed)
    assert "Read(./vault/**) in .claude/settings.json" in rig.texts[0]
    assert "# Denied to agents\nEdit(gen/**), Edit(*.snap), Read(./vault/**)" in rig.last.system
    assert "were put back" in rig.texts[11]
    assert "HIDDEN" not in "".join([*rig.texts, rig.last.opening.replace(check, "")])
    assert rig.files() == before
    assert "hide people.csv, vault from commands and checks" in rig.notices


async def test_with_no_sandbox_a_commands_changes_are_put_back_and_stay_in_history(rig):
    rig.project(FILES)
    before = rig.files()
    await rig.run([shell(f"echo 2 > gen/a; touch gen/b mine; rm {SETTINGS}"), write("gen/c")], complete())
    assert rig.oks == [False, False]
    assert rig.files() == before | {"mine": b""}
    assert rig.git("show", "HEAD~:gen/a") == "2"


async def test_in_a_lane_too_and_writable_lifts_a_rule_for_commands(rig, needs_sandbox):
    rig.project(FILES)
    commands = {"a": "cat vault/a.py people.csv data/deep/b.csv; rm -r vault", "b": "echo 2 > gen/a"}
    rig.server.model = lambda seen: complete() if seen.results else shell(commands[job_of(seen)])
    await rig.start_free("ab", sandbox=True, writable=["gen"])
    await rig.go()
    assert "HIDDEN" not in json.dumps([seen.body for seen in rig.server.requests])
    assert rig.git("diff", "--name-only", "main") == "gen/a"
