"""Seeded random sequences of detach, follow, take over, send, pause, kill and resume, among real processes."""

import os
import random
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise

import psutil

from l2mac_tui.session.stored import locate_run, read_state
from l2mac_tui.store.worktree.lock import holder_of
from tests.support import crashing
from tests.support.calls import ASK, complete, job_of, write
from tests.support.rig import wait_for
from tests.support.server import Turn

STEPS = {"detach": 1, "follow": 2, "take_over": 4, "leave": 2, "send": 6, "pause": 2, "kill": 2, "resume": 1, "wait": 1}
NAMES = "abcdefghijkl"
TURNS = 6  # of an instruction


class Sequence:
    def __init__(self, rig, seed):
        self.rig = rig
        self.random = random.Random(seed)
        self.tally = Counter()
        self.steps = []
        self.requests = defaultdict(list)  # for each instruction: the turn and the process of each request
        self.second_owners = []
        self.cut_off = set()  # the processes that were killed, or whose terminal closed
        self.sent = {}  # each message, and the process that sent it
        self.others = []
        self.screens = []
        self.is_ending = False
        self.folder = tempfile.TemporaryDirectory()  # a socket's path has to be short
        rig.server.model = self.model

    def model(self, seen):
        name = job_of(seen)
        turn = len(seen.messages) // 2
        self.requests[name].append((turn, self.sender_of(seen)))
        if self.is_ending or turn >= TURNS:
            return complete(f"Done at turn {turn}.")
        call = ASK if turn == 3 and name in "bfj" else write(f"{name}{turn}")
        return Turn([call], pace=0.05)

    def sender_of(self, seen):
        """Return the process that has made the request, or None if it has gone. Take note if it is not the owner.

        The owner is asked first, since a child that it has just forked has its connections for an instant too.
        """
        ports = (seen.client_port, self.rig.server.server_port)

        def is_it(connection):
            is_open = connection.status == psutil.CONN_ESTABLISHED
            return is_open and (connection.laddr.port, connection.raddr.port) == ports

        owner = self.owner
        with suppress(psutil.Error):
            if owner and any(map(is_it, psutil.Process(owner).net_connections("tcp4"))):
                return owner
        for connection in filter(is_it, psutil.net_connections("tcp4")):
            if connection.pid:
                self.second_owners.append((connection.pid, owner))
            return connection.pid
        return None

    @property
    def owner(self):
        holder = holder_of(self.rig.root / ".git/l2mac/lock")
        return holder and holder.pid

    def spawn(self, verb, *words):
        return crashing.spawn(verb, "-C", self.rig.root, *words)

    def tmux(self, *words):
        command = ["tmux", "-u", "-f", os.devnull, "-S", f"{self.folder.name}/socket", *words]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TERM": "xterm"}).stdout

    def play(self, length=10):
        program = self.rig.program_file(*NAMES, after=[])
        lanes = self.random.choice([1, 1, 2])
        flags = ("--no-checks", "--no-sandbox", "--parallel", lanes, "--detach")
        self.spawn("run", "The task.", "--program", program, *flags).join()
        try:
            for _ in range(length):
                if self.random.random() < 0.7:
                    self.let_it_work()
                self.steps.append(self.next_step())
                getattr(self, self.steps[-1])()
            self.end()
        finally:
            self.tmux("kill-server")
            self.kill()
            self.folder.cleanup()
        self.check()
        return self.tally + Counter(self.steps)

    def next_step(self):
        has_stopped = self.steps[-1:] in (["kill"], ["pause"])
        if has_stopped and self.random.random() < 0.7:
            return self.random.choice(["detach", "resume"])
        [step] = self.random.choices(list(STEPS), list(STEPS.values()))
        return step

    def let_it_work(self):
        """Wait until a request is in flight, if one is coming. The next step falls somewhere in that turn."""
        so_far = len(self.rig.server.requests)
        deadline = time.monotonic() + 5
        while len(self.rig.server.requests) == so_far and time.monotonic() < deadline:
            time.sleep(0.1)
            if not read_state(self.rig.root).running:
                break
        time.sleep(self.random.random() * 0.4)

    # The steps. Most do not wait for their effect, so that the next one races with it.

    def detach(self):
        self.spawn("resume", "--detach").join()

    def resume(self):
        self.others.append(self.spawn("resume", "--headless"))

    def pause(self):
        self.others.append(self.spawn("pause"))

    def wait(self):
        self.others.append(self.spawn("wait"))

    def send(self):
        text = f"MESSAGE-{len(self.sent)}."
        self.sent[text] = self.spawn("send", text)

    def kill(self):
        owner = self.owner
        if owner:
            self.cut_off.add(owner)
            with suppress(ProcessLookupError):
                os.kill(owner, signal.SIGKILL)

    def follow(self):
        command = shlex.join(["exec", sys.executable, "-m", "l2mac_tui", "-C", str(self.rig.root)])
        window = self.tmux("new-session", "-dP", "-F", "#{pane_id} #{pane_pid}", "-x", "120", "-y", "30", command)
        pane, pid = window.split()
        self.screens.append((pane, int(pid)))

        def is_open_or_gone():
            text = self.tmux("capture-pane", "-p", "-t", pane)
            return not text or "History" in text

        wait_for(is_open_or_gone)

    def press(self, *keys):
        """On any open screen. Return its pane and its process."""
        alive = [screen for screen in self.screens if self.tmux("capture-pane", "-p", "-t", screen[0])]
        if not alive:
            self.follow()
        pane, pid = self.random.choice(alive or self.screens[-1:])
        self.tmux("send-keys", "-t", pane, *keys)
        return pane, pid

    def take_over(self):
        pane, pid = self.press(*self.random.choice([["b", "b"], ["Space"], ["b"]]))
        if self.random.random() < 0.2:
            time.sleep(self.random.random())
            self.tmux("send-keys", "-t", pane, "Escape")
            return
        with suppress(AssertionError):  # it may be refused, or lose a race
            wait_for(lambda: self.owner == pid, 3)
            self.tally["screens that got the run"] += 1

    def leave(self):
        pane, pid = self.press("q", "l")
        if self.random.random() < 0.3:
            time.sleep(self.random.random())
            self.cut_off.add(pid)
            self.tmux("kill-pane", "-t", pane)

    def end(self):
        self.cut_off.update(pid for _, pid in self.screens)
        self.tmux("kill-server")
        self.is_ending = True
        for process in (*self.sent.values(), *self.others):
            process.join(90)
            assert process.exitcode in (0, 2, 3, 130, crashing.KILLED), self.steps
        for _ in range(10):
            self.spawn("wait").join(90)
            if read_state(self.rig.root).done:
                break
            self.spawn("resume", "--headless").join(90)
        wait_for(lambda: not locate_run(self.rig.root).owner())

    def check(self):
        state = read_state(self.rig.root)
        assert state.done, self.steps
        assert not self.second_owners, (self.second_owners, self.steps)
        assert not self.rig.server.faults, self.steps
        self.check_messages(state)
        self.check_requests(state)
        subjects = Counter(subject for subject in self.rig.subjects if subject.startswith("Write"))
        assert set(subjects.values()) <= {1}, self.steps
        assert self.rig.git("status", "--porcelain") == "", self.steps

    def check_messages(self, state):
        stored = Counter(note.text for note in state.notes)
        read = "\n".join(seen.words for seen in self.rig.server.requests)
        for text, process in self.sent.items():
            if process.exitcode == 0:
                self.tally["messages accepted"] += 1
                assert stored[text] == 1, (text, self.steps)
                assert text in read, (text, self.steps)
            elif process.exitcode == crashing.KILLED:  # it was the owner for a moment
                assert stored[text] <= 1, (text, self.steps)
            else:
                self.tally["messages refused"] += 1
                assert stored[text] == 0, (text, self.steps)

    def check_requests(self, state):
        """A request is made again only if its process was cut off before it could store the reply."""
        for name, requests in self.requests.items():
            self.tally["requests"] += len(requests)
            for (turn, sender), (next_turn, next_sender) in pairwise(requests):
                if next_turn <= turn:
                    self.tally["requests cut off and made again"] += 1
                    assert next_turn == turn, (name, requests, self.steps)
                    assert sender is None or sender in self.cut_off, (name, requests, self.steps)
                    assert sender is None or sender != next_sender, (name, requests, self.steps)
            agents = state.agents[f"i{NAMES.index(name) + 1}"]
            assert sum(agent.turns for agent in agents) == len({turn for turn, _ in requests}), (name, self.steps)
        senders = {sender for requests in self.requests.values() for _, sender in requests}
        self.tally["processes that made requests"] += len(senders - {None})
