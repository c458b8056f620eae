"""Confines the paths that an agent names."""

import os
import re
from pathlib import Path

from l2mac_tui.errors import CallError
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree.disk import is_too_deep

# Also the spellings that mean .git on some file system; git refuses them everywhere.
_GIT_FOLDER = re.compile(r"(^|[/\\])(\.git|git~1)[ .]*($|[/\\:])", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_RUN_BY_OTHERS = (
    ".envrc", ".husky/*", ".githooks/*", ".pre-commit-config.yaml", "lefthook.yml", ".github/workflows/*",
    ".gitlab-ci.yml", ".circleci/*", ".ci/*", "Jenkinsfile", ".vscode/tasks.json", ".vscode/settings.json",
    ".devcontainer/*", ".gitmodules", ".gitattributes", "hooks/pre-*", "hooks/post-*",
)  # fmt: skip
_RUN_BY_OTHER_TOOLS = re.compile(rf"(^|/)({'|'.join(map(re.escape, _RUN_BY_OTHERS))})\Z".replace(r"\*", "[^/]*"))


def is_git_internal(path: str) -> bool:
    return bool(_GIT_FOLDER.search(_INVISIBLE.sub("", path)))


def is_run_by_other_tools(path: str) -> bool:
    return bool(_RUN_BY_OTHER_TOOLS.search(path))


def respelled(name: str) -> str:
    """For a name that no file has. Raises CallError for one that no agent can have meant to create."""
    name = name.strip().replace("\\", "/")
    if re.search(r"[\x00-\x1f]", name):
        raise CallError(f"{name!r} holds a control character, as a backslash in JSON gives. Separate folders with /.")
    if re.match(r"~/|[A-Za-z]:/", name):
        raise CallError(f"{name} is outside the file store. Use a relative path.")
    return name


def confine(repository: Repository, name: str, *, writing: bool, follow: bool = True) -> str:
    """The path, relative to the store, that `name` really leads to. Only reading may leave the store."""
    root = repository.root
    try:
        given = root / name
        place = given.resolve() if follow and given.name != ".." else given.parent.resolve() / given.name
        place = Path(os.path.normpath(place))
    except (OSError, ValueError, RuntimeError) as error:
        raise CallError(f"{name!r} is not a usable path: {error}.") from error
    if not place.is_relative_to(root if writing else repository.top):
        if place.parent == Path("/tmp").resolve():
            raise CallError(f"{name} is outside the file store. Only a command can use /tmp.")
        example = name.lstrip("/") if os.path.lexists(root / name.lstrip("/")) and name[:1] == "/" else Path(name).name
        raise CallError(f"{name} is outside the file store. Use a relative path, such as {example or 'a.txt'}.")
    inside = place.relative_to(repository.top)
    if is_too_deep(str(inside)):
        raise CallError("That path is too deep in folders. Use a shorter one.")
    if is_git_internal(name) or is_git_internal(inside.as_posix()) or place.is_relative_to(repository.common_dir):
        raise CallError(f"{name} is inside git's own data, which is off limits. Every write is committed for you.")
    if any(os.path.lexists(repository.top / folder / ".git") for folder in (inside, *inside.parents)[:-1]):
        raise CallError(f"{name} is inside a nested repository, which is left alone.")
    return os.path.relpath(place, root)
