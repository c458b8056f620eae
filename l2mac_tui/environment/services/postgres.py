"""Postgres as a service. `initdb` takes seconds, so each new server gets a copy of an empty cluster from the cache."""

import asyncio
import secrets
import shlex
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from l2mac_tui.config.recipe import Service
from l2mac_tui.environment.programs import Programs
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.services.service import PlannedService, ServiceDown, database_command
from l2mac_tui.environment.store_paths import cache_of
from l2mac_tui.environment.supervisor import Supervisor
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import fingerprint

_SUPERUSER = "postgres"
_SET_UP_SECONDS = 120
_INITDB_OPTIONS = ("--username", _SUPERUSER, "--auth=trust", "--encoding=UTF8", "--no-sync", "--wal-segsize=1")
# The data goes with the environment, so nothing needs to reach the disk. The last two leave no file elsewhere.
_SETTINGS = (
    "fsync=off", "synchronous_commit=off", "full_page_writes=off", "listen_addresses=localhost",
    "unix_socket_directories=", "dynamic_shared_memory_type=mmap",
)  # fmt: skip


class Postgres(PlannedService):
    usual_port = 5432
    main_variable = "DATABASE_URL"

    def __init__(self, name: str, keys: Service, port: int, supervisor: Supervisor) -> None:
        super().__init__(name, keys, port, supervisor)
        self._user = keys.user or _SUPERUSER
        self._database = keys.database or self._user
        # In the sandbox any password will do. On the bare host, other users of the machine can reach the port.
        self._checks_password = not supervisor.environment.is_private
        self._password = keys.password or _SUPERUSER
        if self._checks_password and not keys.password:
            self._password = secrets.token_hex(8)
        self._data = Path()

    @property
    def address(self) -> str:
        return f"postgresql://{self._user}:{quote(self._password, safe='')}@127.0.0.1:{self.port}/{self._database}"

    def variables(self) -> dict[str, str]:
        return {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(self.port),
            "PGUSER": self._user,
            "PGPASSWORD": self._password,
            "PGDATABASE": self._database,
        }

    async def command(self, like: Command, programs: Programs) -> Command:
        server = self._program("postgres", programs).resolve()
        self._data = Path(tempfile.mkdtemp(dir=self.supervisor.environment.folder, prefix="postgres-"))
        version = (server, server.stat().st_mtime_ns, self._user, self._database)
        empty = cache_of(like.store.root) / "postgres" / fingerprint(repr(version))
        if empty.exists():
            await asyncio.to_thread(shutil.copytree, empty, self._data, dirs_exist_ok=True)
        else:
            await self._create_cluster(like, server, programs)
            await asyncio.to_thread(_keep_copy, self._data, empty)

        steps = []
        if self._checks_password:
            (self._data / "pg_hba.conf").write_text("host all all all scram-sha-256\n")
            password = self._password.replace("'", "''")
            script = self._data / "password.sql"  # every user of the machine can read a command line
            script.write_text(f"""ALTER ROLE "{self._user}" PASSWORD '{password}'\n""")
            steps.append(f"{self._single_user(server)} < {shlex.quote(str(script))}")
        words = [str(server), "-D", str(self._data), "-p", str(self.port)]
        for setting in _SETTINGS:
            words += ["-c", setting]
        steps.append(f"exec {shlex.join(words)}")
        return database_command(like, " && ".join(steps), server, programs, self._data)

    async def _create_cluster(self, like: Command, server: Path, programs: Programs) -> None:
        initdb = shlex.join([str(server.with_name("initdb")), *_INITDB_OPTIONS, str(self._data)])
        statements = []
        if self._user != _SUPERUSER:
            statements.append(f'CREATE ROLE "{self._user}" SUPERUSER CREATEDB CREATEROLE LOGIN')
        if self._database != _SUPERUSER:
            statements.append(f'CREATE DATABASE "{self._database}" OWNER "{self._user}"')
        script = f"{initdb} && printf '%s\\n' {shlex.join(statements)} | {self._single_user(server)}"
        command = database_command(like, script, server, programs, self._data)
        finished = await self.supervisor.run(command, _SET_UP_SECONDS, lambda _: None)
        if not finished.ok:
            raise ServiceDown(self.name, f"initdb failed ({finished.ending})", finished.output)

    def _single_user(self, server: Path) -> str:
        """Return a shell command that runs the statements in its input, while the server is not running."""
        words = [str(server), "--single", "-F", "-c", "exit_on_error=on", "-D", str(self._data), _SUPERUSER]
        return f"{shlex.join(words)} >/dev/null"

    async def is_ready(self) -> bool:
        # The port answers a moment before the server takes clients.
        return b"\nready" in disk.bytes_at(self._data, "postmaster.pid")


def _keep_copy(cluster: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch, suppress(OSError):  # another lane may be first
        shutil.copytree(cluster, f"{scratch}/copy")
        Path(scratch, "copy").rename(target)
