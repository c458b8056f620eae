"""The bare host as an environment. Its processes have all of the user's rights, and always have the network."""

import os
import socket
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from l2mac_tui.environment.keeper import Keeper
from l2mac_tui.environment.network.policy import MissedHosts
from l2mac_tui.environment.process import NOBODY, Outputs, Process
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.registries import user_settings
from l2mac_tui.environment.shell import base_variables, shell_for


class Host:
    is_private = False

    def __init__(self) -> None:
        # This is not in the cache, since a database that root starts runs as another user, who could not reach that.
        self._keeper = Keeper(Path(tempfile.gettempdir()))
        self.folder = self._keeper.folder
        self.tmp = self.folder / "tmp"
        self.tmp_inside = self.tmp

    async def open(self) -> None:
        user_settings.redact_logins()  # a process can read them here, so they must be cut out of what it prints
        self._keeper.start()
        self.tmp.mkdir(0o700)

    async def start(self, command: Command, outputs: Outputs) -> Process:
        store = command.store
        has_network = command.reach != "named"
        variables = user_settings.users_variables(with_logins=has_network)
        if has_network:
            variables["XDG_CONFIG_HOME"] = str(user_settings.config_home())
        if store.checkout:  # the hook in checkout_hooks/ leads imports from the one to the other
            variables["L2MAC_STORE"] = str(store.root)
            variables["L2MAC_CHECKOUT"] = str(store.checkout)
        resources = command.resources.over(base_variables(Path.home(), variables))
        argv, variables = shell_for(command, resources)

        folder = store.root_on_disk / command.folder
        user = None
        if command.kind != "project":
            folder = self.folder
        if command.kind == "database" and os.geteuid() == 0:
            user = NOBODY
            self._give_to_nobody(resources.writable)
        process = Process(self._keeper.tag, is_confined=False)
        await process.start(argv, folder, variables, outputs, user)
        return process

    def _give_to_nobody(self, folders: Iterable[Path]) -> None:
        self.folder.chmod(0o711)
        for folder in folders:
            for path in (folder, *folder.rglob("*")):
                os.chown(path, NOBODY, NOBODY, follow_symlinks=False)

    def allow_hosts_of(self, command: Command) -> None:
        """They reach every host."""

    def new_socket(self, family: int) -> socket.socket:
        return socket.socket(family)

    def listening_ports(self, processes: Iterable[psutil.Process]) -> set[int]:
        ports = set()
        for process in processes:
            with suppress(psutil.Error):
                connections = process.net_connections("tcp")
                ports |= {each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN}
        return ports

    def take_missed_hosts(self) -> MissedHosts:
        return MissedHosts()

    async def close(self) -> None:
        await self._keeper.close()
