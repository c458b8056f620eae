"""A store, a server and a session, wired as the command line wires them."""

import asyncio
import json
import subprocess
import time

from l2mac_tui.config.settings import Settings
from l2mac_tui.domains import load_domain
from l2mac_tui.environment.consent import Consent
from l2mac_tui.journal.events import Draft
from l2mac_tui.recording.signals import Notice
from l2mac_tui.session import launch, rollback
from l2mac_tui.store.records import blob_hash

KEY = "sk-not-a-real-key-0123456789"


async def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)


def wait_for(condition, seconds=60):
    """As `until`, for a test with no event loop."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


class Rig:
    def __init__(self, root, server):
        self.root = root
        self.server = server
        self.session = None
        self.signals = []
        self.asked = []
        self.answers = []

    @property
    def state(self):
        return self.session.state

    @property
    def events(self):
        return self.session._run.events

    @property
    def journal(self):
        return self.session._run.journal

    def record(self, *events):
        self.session._run.record(*events)

    @property
    def statuses(self):
        return [item.status for item in self.state.registry.instructions]

    @property
    def last(self):
        return self.server.requests[-1]

    @property
    def oks(self):
        return [ok for _, ok, _ in self.last.results]

    @property
    def texts(self):
        return [text for _, _, text in self.last.results]

    @property
    def finding(self):
        """Why the setup agent was called."""
        return self.journal.get(self.state.setup.began.finding)

    def spec(self, *names, task="The task.", domain="codebase", dirty=False, new=False, after=None, **settings):
        """`after` has the names of those that some instructions wait for."""
        waits = {name: tuple(f"i{names.index(other) + 1}" for other in each) for name, each in (after or {}).items()}
        program = tuple(Draft(f"Title {name}", f"Do <{name}>.", after=waits.get(name)) for name in names)
        chosen = Settings(checks=False, sandbox=False).changed({"base_url": self.server.url, **settings})
        return launch.RunSpec(self.root, task, load_domain(domain), chosen, program, dirty, new)

    async def _ask(self, permission, what):
        self.asked.append((permission, what))
        return self.answers.pop(0) if self.answers else "deny"

    def _adopt(self, session):
        self.session = session
        session.listen(self.signals.append)

    async def start(self, *names, **options):
        await self.close()
        self._adopt(await launch.start(self.spec(*names, **options), Consent(self._ask)))

    async def start_free(self, names, **options):
        """Instructions that wait for nothing unless `after` says so, with a lane for each."""
        after = dict.fromkeys(names, "") | options.pop("after", {})
        await self.start(*names, after=after, **{"parallel": len(names), **options})

    async def step(self, name, until="turn"):
        await self.session.go(until, next(i.id for i in self.state.registry.instructions if f"<{name}>" in i.text))
        assert not self.server.faults

    @property
    def lane_refs(self):
        return self.git("for-each-ref", "--format=%(refname:lstrip=-1)", "refs/l2mac/lanes").split()

    @property
    def subjects(self):
        return self.git("log", "--reverse", "--format=%s").split("\n")[1:]

    async def reopen(self, **changes):
        await self.close()
        self._adopt(await launch.reopen(self.root, Consent(self._ask), changes))

    async def close(self):
        if self.session:
            await self.session.close()
            self.session = None

    async def go(self, until="end", halt=None):
        await self.session.go(until)
        assert not self.server.faults
        assert (self.state.position.halt and self.state.position.halt.kind) == halt, self.state.position.halt

    async def run(self, *turns, names="a", halt=None, **options):
        self.server.plays(*turns)
        await self.start(*names, **options)
        await self.go(halt=halt)

    def point(self, commit):
        return self.session.history.point_of_commit(commit)

    async def roll_back(self, commit, **scope):
        await self.session.history.roll_back(self.point(commit), rollback.Scope(**scope))

    async def undo(self):
        await self.session.history.roll_back(self.session.history.before_last_rollback(), rollback.Scope())

    def git(self, *args, cwd=None):
        identity = ("-c", "user.name=Someone", "-c", "user.email=someone@example.com")
        return subprocess.check_output(["git", *identity, *args], cwd=cwd or self.root, text=True).strip()

    def commits(self, origin):
        return self.git("log", "--reverse", "--format=%H", f"--grep=^L2MAC-Origin: {origin}$").split()

    @property
    def notices(self):
        return "\n".join(signal.text for signal in self.signals if isinstance(signal, Notice))

    async def roll_back_all(self, **scope):
        history = self.session.history
        await history.roll_back(history.start_of(self.state.registry.instructions[0]), rollback.Scope(**scope))

    def commit(self, files, *message):
        """As the user."""
        self.put(files)
        self.git("add", "--", *files)
        self.git("commit", "-q", *(message or ("-m", "Mine")))

    def on_main(self, files):
        """Upstream moves on, while the work tree stays where it is."""
        self.git("worktree", "add", "-q", elsewhere := self.root.with_name(f"{self.root.name}-main"), "main")
        self.put(files, elsewhere)
        for command in (("add", "-A"), ("commit", "-q", "--allow-empty", "-m", "Upstream")):
            self.git(*command, cwd=elsewhere)
        self.git("worktree", "remove", elsewhere)

    def prune_run(self):
        """Deletes the run's branch, and has git forget its commits."""
        self.git("switch", "-q", "main")
        self.git("branch", "-qD", "l2mac/store")
        self.git("reflog", "expire", "--expire=now", "--all")
        self.git("gc", "-q", "--prune=now")

    def has_stored(self, data):
        """Whether these bytes are among git's objects."""
        return subprocess.run(["git", "cat-file", "-e", blob_hash(data)], cwd=self.root).returncode == 0

    def put(self, files, root=None):
        for name, content in files.items():
            path = (root or self.root) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def unpack(self, archive):
        """A stored run, whose archive holds the folder `store`."""
        subprocess.run(["tar", "--no-same-owner", "-xzf", archive, "-C", self.root.parent], check=True)

    def project(self, files, root=None):
        """An existing repository."""
        self.put(files, root)
        for command in (("init", "-qb", "main"), ("add", "-A"), ("commit", "-qm", "Earlier work")):
            self.git(*command, cwd=root)

    def files(self):
        paths = (path for path in self.root.rglob("*") if path.is_file() and ".git" not in path.parts)
        return {path.relative_to(self.root).as_posix(): path.read_bytes() for path in paths}

    def program_file(self, *names, **each):
        path = self.root.with_name("program.json")
        path.write_text(json.dumps([{"title": f"Title {name}", "text": f"Do <{name}>.", **each} for name in names]))
        return str(path)
