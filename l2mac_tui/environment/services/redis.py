"""Redis as a service. It keeps nothing on disk."""

import shlex

from l2mac_tui.environment.programs import Programs
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.services.service import PlannedService, database_command


class Redis(PlannedService):
    usual_port = 6379
    main_variable = "REDIS_URL"

    @property
    def address(self) -> str:
        return f"redis://127.0.0.1:{self.port}/0"

    async def command(self, like: Command, programs: Programs) -> Command:
        server = self._program("redis-server", programs)
        words = [str(server), "--port", str(self.port), "--bind", "127.0.0.1", "--save", "", "--appendonly", "no"]
        return database_command(like, f"exec {shlex.join(words)}", server, programs)
