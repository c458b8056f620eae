"""Reads the rules for commit messages that a repository declares. They win over its history.

Settings that are programs, such as commitlint.config.js, are only searched as text and never run.
"""

import json
import re
from dataclasses import replace
from typing import NamedTuple

import yaml

from l2mac_tui.evaluator.projects.manifests import table
from l2mac_tui.session.finishing.style import TYPES, Style, learn_style
from l2mac_tui.store.git.past_commits import CommittedFiles, past_commits
from l2mac_tui.store.git.repository import Repository

_COMMITLINT_FILE = re.compile(r"\.commitlintrc(\.\w+)?|commitlint\.config\.\w+")
_COMMITIZEN_FILE = re.compile(r"\.?cz\.(toml|json|ya?ml)|pyproject\.toml")
_COMMITIZEN_SECTION = re.compile(r"""^\[tool\.commitizen\]|^\W*commitizen["']?:""", re.MULTILINE)
_OTHER_COMMITIZEN_RULES = re.compile(r"\bcz_(?!conventional)\w+")
# For each file, a pattern that shows that it asks for Conventional Commits.
_ASKS_FOR_TYPES = {
    "package.json": r"cz-conventional-changelog|cz-git",
    ".czrc": r"conventional|cz-git",
    ".pre-commit-config.yaml": r"(?m)^[^#\n]*id: *(conventional-pre-commit|commitizen)\s",
    ".gitlint": r"(?m)^contrib *=.*(contrib-title-conventional-commits|CT1)",
    "committed.toml": r"""(?m)^style *= *["']conventional""",
    "cog.toml": r"",
}
_GITLINT_SIGN_OFF = re.compile(r"^contrib *=.*(contrib-body-requires-signed-off-by|CC1)", re.MULTILINE)
_PRESET = re.compile(r"config-(conventional|angular)")
_PRESET_WIDTH = {"conventional": 100, "angular": 72}
_QUOTED = re.compile(r"""["'`]([^"'`\n]*)["'`]""")
_COMMENT = re.compile(r"(?:^|(?<=\s))//.*$", re.MULTILINE)


class _Rule(NamedTuple):
    """One of commitlint's rules."""

    is_on: bool
    is_always: bool  # as opposed to never
    words: list[str]
    number: int


def style_of(repository: Repository, commit: str) -> Style:
    """Return the repository's style, as its history and its files show it at this commit."""
    files = CommittedFiles(repository, commit)
    names = files.names_in("")
    commitlint = _commitlint_settings(files, names)
    type_rule = _rule(commitlint, "type-enum")
    has_type_rule = type_rule is not None and type_rule.is_on
    is_conventional = has_type_rule or bool(_PRESET.search(commitlint)) or _asks_for_types(files, names)

    style = learn_style(past_commits(repository, commit), is_conventional=is_conventional)
    if is_conventional and not style.case:
        style = replace(style, case="lower")
    if _asks_for_sign_off(files, names):
        style = replace(style, signed_off=True)
    return _with_rules(_with_preset(style, commitlint), commitlint)


def _asks_for_types(files: CommittedFiles, names: list[str]) -> bool:
    for name in filter(_COMMITIZEN_FILE.fullmatch, names):
        text = files.text(name)
        if _COMMITIZEN_SECTION.search(text):
            return not _OTHER_COMMITIZEN_RULES.search(text)
    return any(name in names and re.search(pattern, files.text(name)) for name, pattern in _ASKS_FOR_TYPES.items())


def _asks_for_sign_off(files: CommittedFiles, names: list[str]) -> bool:
    if ".gitlint" in names and _GITLINT_SIGN_OFF.search(files.text(".gitlint")):
        return True
    return ".github" in names and "dco.yml" in files.names_in(".github")


def _commitlint_settings(files: CommittedFiles, names: list[str]) -> str:
    """Return commitlint's settings as JavaScript or as JSON, in which rules look alike."""
    for name in filter(_COMMITLINT_FILE.fullmatch, names):
        text = files.text(name)
        if name.endswith((".yaml", ".yml", "rc")):
            return _yaml_as_json(text)
        return _COMMENT.sub("", text)
    if "package.json" not in names:
        return ""
    try:
        return json.dumps(table(json.loads(files.text("package.json")), "commitlint"))
    except (ValueError, RecursionError):
        return ""


def _yaml_as_json(text: str) -> str:
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            return text  # a few aliases can stand for gigabytes
        return json.dumps(yaml.safe_load(text), default=str)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError):
        return text


def _rule(settings: str, name: str) -> _Rule | None:
    found = re.search(rf"""["']{name}["']\s*:\s*\[\s*([\w.]+)([^\]]*)""", settings)
    if not found:
        return None
    level, rest = found.groups()
    when, *words = _QUOTED.findall(rest) or ["always"]
    number = re.search(r",\s*(\d{1,6})[\s,]*$", rest)
    is_on = level != "0" and not level.endswith("Disabled")
    return _Rule(is_on, when == "always", words, int(number[1]) if number else 0)


def _with_preset(style: Style, settings: str) -> Style:
    preset = _PRESET.search(settings)
    if not preset:
        return style
    types: tuple[str, ...] = TYPES
    if preset[1] == "angular":
        types = tuple(name for name in TYPES if name != "chore")
    case_rule = _rule(settings, "subject-case")
    if not case_rule:
        style = replace(style, case="strictly lower")
    body_width = style.body_width or _PRESET_WIDTH["conventional"]
    return replace(style, types=types, full_stop=False, subject_width=_PRESET_WIDTH[preset[1]], body_width=body_width)


def _with_rules(style: Style, settings: str) -> Style:
    for name in re.findall(r"""["']([a-z]+(?:-[a-z]+)+)["']\s*:""", settings):
        rule = _rule(settings, name)
        if rule and rule.is_on:
            style = _with_rule(style, name, rule)
    return style


def _with_rule(style: Style, name: str, rule: _Rule) -> Style:
    match name:
        case "type-enum" if rule.is_always and rule.words:
            return replace(style, types=tuple(rule.words))
        case "scope-enum" if rule.is_always and rule.words:
            return replace(style, allowed_scopes=tuple(rule.words))
        case "scope-empty" if rule.is_always:
            return replace(style, scope_use="never", allowed_scopes=())
        case "scope-empty" if style.scope_use != "ticket":
            return replace(style, scope_use="always")
        case "subject-case":
            return _with_case(style, rule)
        case "subject-full-stop":
            return replace(style, full_stop=rule.is_always)
        case "header-max-length":
            return replace(style, subject_width=rule.number)
        case "body-max-line-length" if rule.number:
            return replace(style, body_width=min(style.body_width or rule.number, rule.number))
        case "signed-off-by":
            return replace(style, signed_off=rule.is_always)
        case "trailer-exists" if "Signed-off-by:" in rule.words:
            return replace(style, signed_off=rule.is_always)
    return style


def _with_case(style: Style, rule: _Rule) -> Style:
    names_upper = any(word.startswith("sentence") for word in rule.words)
    names_lower = any(word.startswith("lower") for word in rule.words)
    if names_upper == names_lower:
        return style
    if names_upper == rule.is_always:
        return replace(style, case="upper")
    return replace(style, case="strictly lower")
