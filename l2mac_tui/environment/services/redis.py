"""Redis as a service. It keeps nothing on disk."""

import secrets
import shlex
import tempfile
from functools import cached_property
from pathlib import Path

from l2mac_tui.environment.programs import Programs
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.services.service import PlannedService, database_command


class Redis(PlannedService):
    usual_port = 6379
    main_variable = "REDIS_URL"

    @cached_property
    def _password(self) -> str:
        """On the bare host, other users of the machine can reach the port. A client with a fixed port reads no URL."""
        if self.supervisor.environment.is_private or self.keys.port:
            return ""
        return secrets.token_hex(8)

    @property
    def address(self) -> str:
        if self._password:
            return f"redis://default:{self._password}@127.0.0.1:{self.port}/0"
        return f"redis://127.0.0.1:{self.port}/0"

    async def command(self, like: Command, programs: Programs) -> Command:
        server = self._program("redis-server", programs)
        data = Path(tempfile.mkdtemp(dir=self.supervisor.environment.folder, prefix="redis-"))
        settings = data / "redis.conf"  # every user of the machine can read a command line
        settings.write_text(f'port {self.port}\nbind 127.0.0.1\nsave ""\nrequirepass "{self._password}"\n')
        script = f"cd {shlex.quote(str(data))} && exec {shlex.join([str(server), str(settings)])}"
        return database_command(like, script, server, programs, data)
