"""Confines the paths that an agent names."""

import os
import re
from pathlib import Path

from l2mac_tui.errors import CallError
from l2mac_tui.globs import unescaped
from l2mac_tui.store.git.repository import Repository
from l2mac_tui.store.worktree.disk import is_too_deep

# This also matches the spellings that mean .git on some file system; git refuses them everywhere.
_GIT_FOLDER = re.compile(r"(^|[/\\])(\.git|git~1)[ .]*($|[/\\:])", re.IGNORECASE)
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_RUN_BY_OTHER_TOOLS = (
    ".envrc", ".husky/*", ".githooks/*", ".pre-commit-config.yaml", "lefthook.yml", ".github/workflows/*",
    ".gitlab-ci.yml", ".circleci/*", ".ci/*", "Jenkinsfile", ".vscode/tasks.json", ".vscode/settings.json",
    ".devcontainer/*", ".gitmodules", ".gitattributes", "hooks/pre-*", "hooks/post-*", ".mcp.json", "mcp.json",
    ".claude/settings*.json", ".claude/hooks/*", ".cursor/hooks.json",
)  # fmt: skip


def _ending_in_any(globs: tuple[str, ...]) -> re.Pattern[str]:
    """Match paths as `PurePath.match` would, but quickly enough to ask about every file of a store."""
    alternatives = "|".join(re.escape(glob).replace(r"\*", "[^/]*") for glob in globs)
    return re.compile(rf"(^|/)({alternatives})\Z")


_RUN_BY_OTHER_TOOLS_PATTERN = _ending_in_any(_RUN_BY_OTHER_TOOLS)


def is_git_internal(path: str) -> bool:
    visible = _INVISIBLE.sub("", path)
    return bool(_GIT_FOLDER.search(visible))


def is_run_by_other_tools(path: str) -> bool:
    return bool(_RUN_BY_OTHER_TOOLS_PATTERN.search(path))


def respelled(name: str) -> str:
    """Normalise a name that no file has. Raise CallError for one that no agent can have meant to create."""
    name = unescaped(name.strip()).replace("\\", "/")
    if re.search(r"[\x00-\x1f]", name):
        raise CallError(f"{name!r} holds a control character, as a backslash in JSON gives. Separate folders with /.")
    if re.match(r"~/|[A-Za-z]:/", name):
        raise CallError(f"{name} is outside the file store. Use a relative path.")
    return name


def confine(repository: Repository, name: str, *, writing: bool, follow: bool = True) -> str:
    """Return the path, relative to the store, that `name` really leads to. Only reading may leave the store."""
    real_path = _resolve(repository.root, name, follow=follow)
    allowed_folder = repository.root if writing else repository.top
    if not real_path.is_relative_to(allowed_folder):
        raise _outside_the_store(repository.root, name, real_path)

    from_top = real_path.relative_to(repository.top)
    if is_too_deep(str(from_top)):
        raise CallError("That path is too deep in folders. Use a shorter one.")
    if is_git_internal(name) or is_git_internal(from_top.as_posix()) or real_path.is_relative_to(repository.common_dir):
        raise CallError(f"{name} is inside git's own data, which is off limits. Every write is committed for you.")
    below_top = (from_top, *from_top.parents)[:-1]
    if any(os.path.lexists(repository.top / folder / ".git") for folder in below_top):
        raise CallError(f"{name} is inside a nested repository, which is left alone.")
    return os.path.relpath(real_path, repository.root)


def _resolve(root: Path, name: str, *, follow: bool) -> Path:
    """Resolve the links in a path. Without `follow`, a link at its very end stays."""
    try:
        given = root / name
        if follow and given.name != "..":
            return Path(os.path.normpath(given.resolve()))
        return Path(os.path.normpath(given.parent.resolve() / given.name))
    except (OSError, ValueError, RuntimeError) as error:
        raise CallError(f"{name!r} is not a usable path: {error}.") from error


def _outside_the_store(root: Path, name: str, real_path: Path) -> CallError:
    if real_path.parent == Path("/tmp").resolve():
        return CallError(f"{name} is outside the file store. Only a command can use /tmp.")
    example = Path(name).name
    if name.startswith("/") and os.path.lexists(root / name.lstrip("/")):
        example = name.lstrip("/")
    return CallError(f"{name} is outside the file store. Use a relative path, such as {example or 'a.txt'}.")
