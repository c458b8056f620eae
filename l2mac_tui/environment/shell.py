"""Prepares a command's shell, with only the variables that it may have. Both environments use this."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from string import Template

from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.resources import Resources

_ALWAYS = ("PATH", "LANG", "LC_ALL", "TZ", "JAVA_HOME", "GOROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_VERSION")
_HELD = "L2MAC_HELD_"
# NO_COLOR or a dumb terminal would fail a project's tests of its colours. These are taken out of the output instead.
_UNATTENDED = {
    "CI": "1",
    "TERM": "xterm",
    "PAGER": "cat",
    "GIT_OPTIONAL_LOCKS": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",  # a same-length edit within one second would be hidden by its stale bytecode
    "npm_config_update_notifier": "false",
}


def base_variables(home: Path, more: Mapping[str, str]) -> Resources:
    """Return the few variables of ours that every process gets."""
    inherited = {name: value for name, value in os.environ.items() if name.upper() in _ALWAYS}
    return Resources(variables={"LANG": "C.UTF-8", **more, **inherited, "HOME": str(home), **_UNATTENDED})


def shell_for(command: Command, resources: Resources) -> tuple[list[str], dict[str, str]]:
    """Return the command line and the variables that run the command, with these resources in place of its own."""
    argv = [shutil.which("bash") or "/bin/sh", "-c", command.text]
    variables = dict(resources.variables)
    variables["PATH"] = os.pathsep.join([*map(str, resources.path), os.environ.get("PATH", os.defpath)])

    held = dict(command.variables)
    for name, value in command.recipes_variables.items():
        held[name] = Template(value).safe_substitute(variables | held)
    # These get their real names only inside the sandbox: LD_PRELOAD must not reach bubblewrap itself.
    exports = ""
    for name, value in held.items():
        variables[_HELD + name] = value
        exports += f'export {name}="${_HELD}{name}"; unset {_HELD}{name}; '
    if exports:
        argv = ["/bin/sh", "-c", f'{exports}exec "$@"', "sh", *argv]
    return argv, variables
