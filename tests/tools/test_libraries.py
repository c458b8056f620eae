"""Agents read the libraries that are installed, and nothing else that git ignores."""

import json

import pytest

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.projects.discovery import find_projects
from l2mac_tui.evaluator.projects.libraries import Libraries
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.store import opening
from tests.support.calls import ASK, complete, delete, edit, in_turn, read, search, shell, write

NODE = {
    "package.json": json.dumps({"dependencies": {"dates": "^2", "@ui/kit": "1"}}),
    ".gitignore": "/vendor/\nprivate/\n",
}
MODULES = {
    "node_modules/dates/package.json": '{"version": "2.4.1"}',
    "node_modules/dates/index.js": "export function parseDate(text) {}\n",
    "node_modules/dates/types/index.d.ts": "export function parseDate(text: string): Date;\n",
    "node_modules/dates/.npmrc": "parseDate SECRET\n",
    "node_modules/.pnpm/kit@1/node_modules/kit/package.json": '{"version": "1.0.3"}',
}


def listing(path):
    return "list_files", {"path": path}


@pytest.fixture
def node(rig):
    rig.project(NODE)
    rig.put(MODULES)
    (rig.root / "node_modules/@ui").mkdir()
    (rig.root / "node_modules/@ui/kit").symlink_to("../.pnpm/kit@1/node_modules/kit")
    return rig


async def test_node_modules_can_be_read_listed_outlined_and_searched(node):
    calls = [
        read("node_modules/dates/index.js"),
        read(f"{node.root}/node_modules/@ui/kit/package.json"),
        listing("node_modules/dates/"),
        ("outline", {"path": "node_modules/dates/index.js"}),
        search("parseDate", path="node_modules/dates"),
        search("parseDate", path="node_modules/dates/**/*.d.ts"),
        search("parseDate(", path="node_modules/dates/index.js"),
        search("parseDate"),
        read("node_modules/dates/gone.js"),
    ]
    await node.run(calls, ASK, halt="question")
    source, linked, files, outline, everywhere, by_glob, in_file, in_store, missing = node.texts
    assert "node_modules/: dates 2.4.1, @ui/kit 1.0.3" in node.last.system
    assert source == "export function parseDate(text) {}"
    assert "1.0.3" in linked
    assert "index.d.ts" in files
    assert ".npmrc" not in files
    assert "parseDate(text)" in outline
    assert [line.partition(":")[0] for line in everywhere.split("\n")] == [
        "node_modules/dates/index.js",
        "node_modules/dates/types/index.d.ts",
    ]
    assert by_glob == everywhere.split("\n")[1]
    assert "node_modules/dates/index.js:1:" in in_file
    assert in_store.startswith("No matches")
    assert "is not in the store or an installed library" in missing


async def test_a_library_is_never_written(node):
    path = "node_modules/dates/index.js"
    calls = [write(path), edit(path, "parse", "x"), delete(path), write("site-packages/flask/app.py")]
    await node.run([read(path), *calls], ASK, halt="question")
    assert all("can only be read" in text for text in node.texts[1:])
    assert (node.root / path).read_text() == MODULES[path]
    assert not (node.root / "site-packages").exists()


async def test_no_link_and_no_name_leads_from_a_library_to_a_secret(node, home):
    node.put({".env": "SECRET", "private/notes.txt": "SECRET", "vendor/auth.key": "SECRET", "vendor/Token.php": "ok"})
    node.put({"other/node_modules/theirs/index.js": "SECRET", ".ssh/id": "SECRET"}, home)
    node.put({"private/vendor/stripe.txt": "SECRET"})
    links = {"env": "../.env", "up": "..", "ssh": home / ".ssh", "theirs": home / "other/node_modules/theirs"}
    for name, target in links.items():
        (node.root / "node_modules" / name).symlink_to(target)
    marker = home / "has-run"
    node.put({"node_modules/dates/.git/config": f"[core]\nfsmonitor = touch {marker}\n# SECRET"})
    paths = ["env", "up/private/notes.txt", "ssh/id", "theirs/index.js", "dates/.npmrc", "dates/.git/config", "../.env"]
    calls = [read(f"node_modules/{path}") for path in paths]
    calls += [
        read("vendor/auth.key"),
        read("private/vendor/stripe.txt"),
        read(f"{home}/other/node_modules/theirs/index.js"),
    ]
    folders = ["node_modules", "node_modules/dates", "node_modules/ssh", "node_modules/*/../../.env", "vendor"]
    calls += [search("SECRE", path=folder) for folder in folders]
    await node.run([*calls, read("vendor/Token.php")], ASK, halt="question")
    assert "SECRET" not in "".join(node.texts)
    assert node.texts[-1] == "ok"
    assert not marker.exists()


async def test_a_project_inside_a_folder_with_a_librarys_name_is_no_library(rig):
    top = rig.root
    rig.project({".gitignore": ".envrc\n", "gems/mine/a.rb": "", "gems/other/b.rb": ""})
    rig.put({"gems/mine/.envrc": "SECRET", "gems/other/.envrc": "SECRET"})
    rig.root = top / "gems/mine"
    await rig.run([read(f"{top}/gems/{name}/.envrc") for name in ("mine", "other")], ASK, halt="question")
    assert rig.oks == [False, False]


async def test_a_lane_reads_the_libraries_in_the_users_folder(node):
    node.server.plays(in_turn(a=[read("node_modules/dates/index.js")], b=[]))
    await node.start_free("ab")
    await node.go()
    assert any("parseDate" in text for seen in node.server.requests for _, _, text in seen.results)


async def test_a_python_library_is_read_by_its_short_path_and_by_the_one_in_a_traceback(rig, index, either):
    index.offer("tinylib", version="1.2")
    rig.project({"requirements.txt": "TinyLib>=1\n"})

    def reads_both(seen):
        printed = seen.results[0][2].split("\n")[0]
        return [read(printed), read("site-packages/tinylib.py"), search("^VERSION", path="site-packages"), ASK]

    turns = [shell("python -c 'import tinylib; print(tinylib.__file__)'"), reads_both, complete()]
    await rig.run(*turns, names="ab", halt="question", allow_network=True, sandbox=either)
    await rig.go()
    assert [text for _, _, text in rig.server.requests[2].results[1:4]] == [
        "VERSION = '1.2'",
        "VERSION = '1.2'",
        "site-packages/tinylib.py:1: VERSION = '1.2'",
    ]
    assert "site-packages/: tinylib 1.2" in rig.last.system


def test_crates_and_go_modules_are_found_in_the_home_of_the_processes(rig, home):
    rig.project(
        {
            "Cargo.toml": '[package]\nname = "a"\n[dependencies]\nsha-1 = "0.10"\n',
            "Cargo.lock": 'name = "sha-1"\nversion = "0.10.1"\n',
            "api/go.mod": "module a\n\nrequire (\n\texample.com/x v1.2.0\n\texample.com/y v1.0.0 // indirect\n)\n",
        }
    )
    crates = ".cargo/registry/src/index-1"
    files = [f"{crates}/sha-1-0.10.1/lib.rs", f"{crates}/sha-1-0.9.0/lib.rs", "go/pkg/mod/x.go", ".cargo/credentials"]
    rig.put(dict.fromkeys(files, ""), home)
    (home / ".cargo/registry/src/linked").symlink_to(home / ".cargo")
    with opening.open_read_only(rig.root) as store:
        libraries = Libraries(store, find_projects(Tree(store, store.files), Settings()), home)
        assert libraries.versions() == f"~/{crates}/: sha-1 0.10.1\n~/go/pkg/mod/: example.com/x v1.2.0"
        assert libraries.locate(f"~/{files[0]}") == home.resolve() / files[0]
        assert libraries.locate("$HOME/go/pkg/mod/x.go")
        assert not libraries.locate("~/.cargo/registry/src/linked/credentials")
