"""Commit messages follow what a repository's history shows and what its files declare."""

from contextlib import closing

import pytest

from l2mac_tui.session.finishing.declared_style import style_of
from l2mac_tui.session.finishing.messages import Change, Wording
from l2mac_tui.session.finishing.style import learn_style
from l2mac_tui.session.finishing.ticket import read_ticket
from l2mac_tui.store.git.past_commits import PastCommit
from l2mac_tui.store.git.repository import Repository

ANN = "Ann <ann@example.com>"
CART = Change("Add a discount", "Done.", ["src/cart/total.py", "tests/test_total.py"])
TYPED = {
    "feat(basket): add totals": "src/cart/total.py",
    "fix(login): trim names": "src/login.py",
    "docs: typo": "a.md",
}
AREAS = {"basket: add totals": "src/cart/total.py", "login: trim names": "src/login.py", "docs: fix a typo": "a.md"}
FOLDERS = {"net/dns: cache": "net/dns/a.go", "cmd/up: add a flag": "cmd/up/a.go", "net/ip: tidy": "net/ip/a.go"}
KEYS = ["[SHOP-1] Add totals", "[SHOP-2] Trim names", "[SHOP-3] Fix a typo"]
NUMBERS = ["#1: add totals", "#2: trim names", "#3: fix a typo"]
BUG = "title:\tThe cart crashes\nstate:\tOPEN\nlabels:\tbug\nnumber:\t12\n--\nSee #7."


def message(history, change=CART, task="Give a discount.", branch="", body="", author=ANN):
    paths = history if isinstance(history, dict) else dict.fromkeys(history, "other")
    style = learn_style([PastCommit("Bob", subject, body, (path,)) for subject, path in paths.items()])
    return Wording(style, read_ticket(task, branch)).message(change, author)


@pytest.mark.parametrize(
    ("history", "options", "expected"),
    [
        (TYPED, {}, "feat(basket): add a discount"),
        (TYPED, {"task": BUG}, "fix(basket): add a discount"),
        (TYPED, {"change": Change("Fix API calls.", "", ["new.py"])}, "fix: fix API calls"),
        (TYPED, {"change": Change("README for carts", "", ["README.md"])}, "docs: README for carts"),
        (TYPED, {"change": Change("perf(db)!: Drop it", "", ["db.py"])}, "perf(db)!: drop it"),
        (AREAS, {}, "basket: add a discount"),
        (AREAS, {"change": Change("Send mail", "", ["src/mail/send.py"])}, "mail: send mail"),
        (FOLDERS, {"change": Change("Send mail", "", ["net/smtp/a.go"])}, "net/smtp: send mail"),
        (KEYS, {"task": "Give a discount, as SHOP-41 asks."}, "[SHOP-41] Add a discount"),
        (KEYS, {"task": "Like SHOP-9.", "branch": "ann/shop-42-discount"}, "[SHOP-42] Add a discount"),
        (KEYS, {"task": "PAY-7: Give a discount"}, "[PAY-7] Add a discount"),
        (KEYS, {"task": "UTF-8 names need SHA-256.", "branch": "fix-2"}, "Add a discount"),
        (KEYS, {"task": "SHOP-4", "change": Change("SHOP-4: add it")}, "[SHOP-4] Add it"),
        (NUMBERS, {"task": BUG}, "#12: add a discount"),
        (NUMBERS, {"task": "Use the colour #123 for 5 buttons."}, "add a discount"),
        (["feat(AB-1): One", "fix(AB-2): Two", "fix(AB-3): Three"], {"branch": "AB-9"}, "feat(AB-9): Add a discount"),
        (["feat(AB-1): One", "fix(AB-2): Two", "fix(AB-3): Three"], {}, "feat: Add a discount"),
        (["add totals.", "trim names.", "fix a typo."], {}, "add a discount."),
    ],
)
def test_the_subject_follows_the_history_and_invents_no_ticket(history, options, expected):
    assert message(history, **options).partition("\n")[0] == expected


@pytest.mark.parametrize("history", [[], ["feat: one", "fix: two"], ["feat: one", "Two", "wip.", "Four.", "a: Five"]])
def test_with_no_clear_style_the_subject_stays_and_the_body_is_wrapped(history):
    full_line = " ".join(["word"] * 14)
    assert message(history, Change("Add it.", f"{full_line} end", ["a"])) == f"Add it.\n\n{full_line}\nend\n"


def test_the_body_is_wrapped_and_only_a_known_author_signs_off():
    body = f"{'word ' * 13}word\nand more.\n\nSigned-off-by: Bob <bob@example.com>\n"
    change = Change("Add it", f"- {'long ' * 20}end\n```\n{'code ' * 20}\n```")
    lines = message(KEYS, change, body=body).split("\n")
    assert lines[2:6] == [f"- {'long ' * 13}long", f"  {'long ' * 6}end", "```", "code " * 20]
    assert lines[-3:] == ["", f"Signed-off-by: {ANN}", ""]
    assert "Signed" not in message(KEYS, change, body=body, author="")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("package.json", '{"commitlint": {"extends": ["@commitlint/config-conventional"]}}', "feat: `API` for totals"),
        ("pyproject.toml", "[tool.commitizen]\n", "feat: API for totals"),
        ("pyproject.toml", '[tool.commitizen]\nname = "cz_jira"\n', "API for totals"),
        (".commitlintrc.yml", "rules:\n  type-enum: [2, always, [Feature]]\n", "Feature: API for totals"),
        (".commitlintrc", "{ not: [settings", "API for totals"),
        (
            "commitlint.config.js",
            "export default {rules: {\n// 'subject-full-stop': [2, 'always'],\n'type-enum': [2, 'always', ['new']],\n"
            "'scope-enum': [2, 'always', ['cart', 'login']], 'header-max-length': [2, 'always', 22]}}",
            "new(cart): API for…",
        ),
    ],
)
def test_what_a_repository_declares_holds_with_no_history(rig, name, text, expected):
    rig.project({name: text})
    with closing(Repository.find(rig.root)) as repository:
        wording = Wording(style_of(repository, "main"), read_ticket("", ""))
    assert wording.message(CART._replace(title="API for totals"), ANN).partition("\n")[0] == expected
