"""What an environment for a project's processes must offer. `Sandbox` and `Host` are the two."""

import socket
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import psutil

from l2mac_tui.environment.network.policy import MissedHosts, Reach
from l2mac_tui.environment.process import Outputs, Process
from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.store_paths import StorePaths


@dataclass(frozen=True)
class Command:
    text: str  # for the shell
    store: StorePaths
    resources: Resources
    folder: str = ""  # inside the store
    # The project's and the user's variables. Unlike the resources', they never reach bubblewrap itself.
    variables: Mapping[str, str] = field(default_factory=dict)
    recipes_variables: Mapping[str, str] = field(default_factory=dict)  # these win, and may name the others
    hosts: Collection[str] = ()  # those that the user has allowed
    reach: Reach = "named"
    service_names: Collection[str] = ()  # in the sandbox, each is a name for the loopback address
    # Only a project's process sees the store. A database must also not run as root, and is never frozen.
    kind: Literal["project", "database", "browser"] = "project"
    is_agents: bool = False  # an agent chose it, so all of the team's deny rules hold for it


class Environment(Protocol):
    """The processes of one environment share a network and a folder for temporary files."""

    is_private: bool  # it has a network of its own, in which every port is free
    folder: Path  # it goes with the environment
    tmp: Path  # where the temporary files are on disk
    tmp_inside: Path  # where a process sees them

    async def open(self) -> None:
        """Start what commands need. `close` must follow, also if this fails."""

    async def start(self, command: Command, outputs: Outputs) -> Process:
        """Start a command."""

    def allow_hosts_of(self, command: Command) -> None:
        """Let the processes that are running reach the hosts that the user has allowed by now."""

    def new_socket(self, family: int) -> socket.socket:
        """Return a TCP socket in the network that the processes have."""

    def listening_ports(self, processes: Iterable[psutil.Process]) -> set[int]:
        """Return the ports on which these processes listen."""

    def take_missed_hosts(self) -> MissedHosts:
        """Return the hosts that processes have failed to reach since the last call."""

    async def close(self) -> None:
        """Remove all that `open` and the commands have left. Their processes have been stopped."""
