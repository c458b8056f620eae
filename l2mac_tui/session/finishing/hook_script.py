"""Writes the shell script that runs one commit's hooks as `git commit` would, and leaves their result in files."""

import os
import shlex
from collections.abc import Collection
from pathlib import Path

from l2mac_tui.store.git.hooks import COMMIT_EVENTS, Hooks

# The script leaves these in the throwaway git folder.
MESSAGE_FILE = "COMMIT_EDITMSG"
EVENTS_FILE = "l2mac-events"  # a line for each hook that began
TREE_FILE = "l2mac-tree"
PACK_FILE = "l2mac-pack"  # the objects of that tree which the user's repository lacks

_SCRIPT = """
cd {top} && git_dir=$(git rev-parse --absolute-git-dir) || exit
export GIT_INDEX_FILE="$git_dir/index" GIT_EDITOR=:
unset CI  # many hooks do nothing where it is set
hooks={folder}
began() {{ echo "$1" >> "$git_dir/{events_file}"; }}
{functions}

# What differs from the commit already, such as a file in LFS, is no change of a hook's.
git update-index -q --refresh
git ls-files -z --modified | git update-index -z --skip-worktree --stdin
staged=$(git write-tree) || exit

pre_commit || {{
    status=$?
    git add --update && [ "$(git write-tree)" != "$staged" ] || exit $status
    echo "The hook changed files and failed, so it gets one more try."
    pre_commit || exit
}}
# As in git, what a later hook stages does not count.
tree=$(git write-tree) || exit
message=$(git rev-parse --git-path {message_file})
prepare_commit_msg "$message" message || exit
commit_msg "$message" || exit

printf '%s\\n' "$tree" "^$staged" | git pack-objects -q --revs --local --stdout > "$git_dir/{pack_file}" || exit
echo "$tree" > "$git_dir/{tree_file}"
"""


def hook_script(hooks: Hooks, top: Path, folder: Path, required: Collection[str]) -> str:
    """`folder` holds the hooks' programs. If it is relative, it starts in the git folder.

    Git skips a program that is missing. That of a `required` event fails instead, since only the sandbox can hide it.
    """
    quoted_folder = shlex.quote(str(folder))
    if not folder.is_absolute():
        quoted_folder = f'"$git_dir"/{quoted_folder}'
    functions = [_function_for(hooks, event, is_required=event in required) for event in COMMIT_EVENTS]
    return _SCRIPT.format(
        top=shlex.quote(str(top)),
        folder=quoted_folder,
        functions="\n".join(functions),
        message_file=MESSAGE_FILE,
        events_file=EVENTS_FILE,
        tree_file=TREE_FILE,
        pack_file=PACK_FILE,
    )


def _function_for(hooks: Hooks, event: str, *, is_required: bool) -> str:
    lines = [f"{event.replace('-', '_')}() {{"]
    for command in hooks.commands.get(event, []):
        with_arguments = shlex.quote(f'{with_users_home(command)} "$@"')
        lines.append(f'began {event}; sh -c {with_arguments} {event} "$@" || return')

    program = f'"$hooks/{event}"'
    if not is_required:
        lines.append(f"[ -f {program} ] && [ -x {program} ] || return 0")
    if hooks.is_husky:
        lines.append(f'[ -e "$hooks/../{event}" ] || return 0')
    lines.append(f'began {event}; {program} "$@"')
    return "\n".join([*lines, "}"])


def with_users_home(command: str) -> str:
    """Spell out a `~` that begins a command, since the sandbox has another home folder."""
    if command.startswith("~/"):
        return shlex.quote(os.fspath(Path.home())) + command.removeprefix("~")
    return command
