"""The bare host as an environment. Its processes have all of the user's rights, and always have the network."""

from pathlib import Path

from l2mac_tui.environment.process import Finished
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.registries import user_settings
from l2mac_tui.environment.shell import base_variables, run_shell
from l2mac_tui.environment.store_paths import StorePaths


class Host:
    def __init__(self, store: StorePaths) -> None:
        self._store = store
        self.root = store.root_on_disk
        self.home = Path.home()

    async def open(self) -> None:
        user_settings.redact_logins()  # a process can read them here, so they must be cut out of what it prints

    async def run(self, command: Command) -> Finished:
        variables = user_settings.users_variables(with_logins=command.network)
        if command.network:
            variables["XDG_CONFIG_HOME"] = str(user_settings.config_home())
        if self._store.checkout:  # the hook in checkout_hooks/ leads imports from the one to the other
            variables["L2MAC_STORE"] = str(self._store.root)
            variables["L2MAC_CHECKOUT"] = str(self.root)
        resources = command.resources.over(base_variables(self.home, variables))
        return await run_shell(command, resources, self.root)

    def shows(self, path: Path) -> bool:
        return True

    async def close(self) -> None:
        """Nothing was set up."""
