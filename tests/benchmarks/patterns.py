"""Each reader of outside text, on 1 MB (the screen's on 100 kB): python -m tests.benchmarks.patterns [NAME...]"""

import multiprocessing
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from l2mac_tui.config.settings import Settings
from l2mac_tui.config.toml_files import load_toml
from l2mac_tui.config.variables import Variables
from l2mac_tui.errors import CallError, Refusal
from l2mac_tui.evaluator.book import BookEvaluator
from l2mac_tui.evaluator.checks import diagnostics, identity, output, printed
from l2mac_tui.evaluator.checks.results import Reader
from l2mac_tui.evaluator.outcome import Tests
from l2mac_tui.evaluator.projects import compiled, make, manifests
from l2mac_tui.evaluator.projects.node.package_checks import PackageChecks
from l2mac_tui.evaluator.projects.python import interpreters, pip_requirements
from l2mac_tui.evaluator.suites import rewrites, source, stubs
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.program.importers.text_programs import split_instructions
from l2mac_tui.program.requirements import checklist
from l2mac_tui.prompting import mentions, relevance
from l2mac_tui.session.attachments import find_attachments
from l2mac_tui.store.reading.document import Document
from l2mac_tui.store.reading.outlines import Outlines
from l2mac_tui.tools import matching
from l2mac_tui.tools.formats import format_errors
from l2mac_tui.tools.missing_paths import no_such_file
from l2mac_tui.tools.placeholders import find_placeholder
from l2mac_tui.ui import styling

SIZE = 1_000_000
PATIENCE = 10
RUNS = (" ", "\n", "1", ".", "/", "`", "a", "[", "#")
SCRATCH = tempfile.TemporaryDirectory()
ROOT = Path(SCRATCH.name)


class Store:
    root = ROOT
    checkout_name = ""
    home = SimpleNamespace(root=ROOT, repository=SimpleNamespace(top=ROOT))


def tree(name, text):
    made = Tree(Store(), {name: None})
    made.text = made.original = lambda path: text if path == name else ""
    return made


def toml(text):
    (ROOT / "settings.toml").write_text(text)
    load_toml(ROOT / "settings.toml", Settings, "settings file")


def book(text):
    BookEvaluator().judge(lambda _: text, SimpleNamespace(instruction=text, created=(), later="", final=False))


def scripts(text):
    PackageChecks(tree("", ""), "", {"scripts": {"test": text}}, "npm", set(), has_members=True).all([])


def edit(text, old):
    Document(b"", text).edited(matching.find(text, old, "new", everywhere=False).replacements)


def rewritten(text):
    sources = {"a.py": (f"def test_a():\n {text}", "def test_a():\n assert b")}
    rewrites.Rewrite("a.py::test_a", "a.py::test_a", text, sources, ()).is_adapted()
    rewrites.drops_expectations(sources, ())


def lines(text, width):
    return "\n".join(f"{text[at : at + width]}x{at}" for at in range(0, len(text), width))


# Each reader, then what it meets besides RUNS. Its text is a start, one of these over and over, and " x y".
READERS = {
    "book": (book, "- "),
    "diagnostics": (lambda text: diagnostics.diagnostics_in(lines(text, 980)), "", "a.b"),
    "renames": (lambda text: identity.renames([text], ["b"], ["b"], ()), ""),
    "results": (lambda text: printed.from_output(lines(text, 980)), "", "(1 test |"),
    "test source": (
        lambda text: source.only_adds_tests(text, f"{text}\nx"),
        "",
        "def test_a():\n",
        "import ",
        "@a\n",
        "it('",
    ),
    "rewrites": (rewritten, "", "assert ", "def test_a():\n assert a\n", "TypeError: "),
    "stubs": (
        lambda text: stubs.stubs_for({"a.js": ("", text), "b.py": (None, text[-50_000:])}, ["b"]),
        "",
        "export {",
        "def a(",
    ),
    "excerpt": (lambda text: output.excerpt(lines(text, 290)), ""),
    "trace": (lambda text: Reader(ROOT, "", (), str).with_ids(Tests(failed={"a": text})), ""),
    "scripts": (scripts, "", "pnpm ", "npm ", "prettier ", '\\"'),
    "run-s": (scripts, "run-s "),
    "cargo": (lambda text: compiled.cargo(tree("Cargo.toml", text[:-4]), None), "[dependencies]", "]#", "dependencies"),
    "make": (lambda text: make.find(tree("Makefile", text), (), ()), "", "test "),
    "ini": (manifests.ini, "[a]\nb"),
    "requirements": (lambda text: list(pip_requirements.requirement_lines("r", {"r": text}.get)), "-r", "="),
    "requires-python": (interpreters.at_least, ">=3"),
    "program": (lambda text: split_instructions(text, markdown=True), "- a"),
    "write": (lambda text: Document(b"", "old").rewritten(lines(text, 190)), ""),
    "edit": (lambda text: edit(text, text[-100_000:]), "", "a\n"),
    "near miss": (lambda text: edit(text, f"{text[-4_000:]}z"), "", "a\n", " a\n", "“"),
    "placeholder": (lambda text: find_placeholder("a.py", text, f"# ...\n{lines(text, 150)}"), "", "a\n", "# a\n"),
    "formats": (lambda text: [format_errors(f"a.{end}", None, text.encode()) for end in ("json", "toml", "yml")], ""),
    "named files": (lambda text: relevance.ranked(["a.py"], text, {"b.py": text}, {}, [], []), "", "from "),
    "mentions": (lambda text: mentions.named_files(text, mentions.folders_concerned(text, [])), "", "a/", "a.b "),
    "outline": (lambda text: Outlines().of({"a.py": text[-50_000:], "b.ts": text}), "", "a = 1\n", "let a;"),
    "plan": (lambda text: split_instructions(text[-200_000:], markdown=True), "", "- [ ] a\n", "# Step 1\n- [x] a\n"),
    "task": (checklist, "- [ ]", "- [ ] a\n"),
    "attachments": (
        lambda text: find_attachments(text, ROOT),
        "",
        "a.png ",
        "![](a b.png) ",
        "![",
        "<img ",
        " " * 290 + ".png",
    ),
    "no such file": (lambda text: no_such_file(SimpleNamespace(files=map(str, range(2000))), text), ""),
    "secrets": (lambda text: Variables({"KEY": lines(text, 100)}).secrets, "", "://a:"),
    "toml": (lambda text: toml(f'"{text}" = 1'), "", "a-"),
    "code": (lambda text: [styling.code_lines(text[-100_000:], f"a.{end}") for end in ("py", "js", "c", "md")], ""),
    "markdown": (lambda text: styling.markdown_lines(text[:100_000] + "x", 100, dark=True), "```c\n"),
    "wrapping": (lambda text: styling.wrapped(styling.plain_lines(text[-100_000:]), 100), ""),
}


def seconds(read, text):
    """In a child, since a signal handler cannot stop every search."""

    def attempt():
        with suppress(CallError, Refusal):
            read(text)

    child = multiprocessing.get_context("fork").Process(target=attempt)
    began = time.perf_counter()
    child.start()
    child.join(PATIENCE)
    assert not child.exitcode
    child.kill()
    return time.perf_counter() - began


if __name__ == "__main__":
    for name in sys.argv[1:] or READERS:
        read, start, *own = READERS[name]
        worst, run = max((seconds(read, start + run * (SIZE // len(run)) + " x y"), run) for run in (*RUNS, *own))
        print(f"{name}: {'over ' * (worst >= PATIENCE)}{worst:.2f} s, on {run!r}", flush=True)
