"""Made-up packages, environments and indexes, so that installs are real and still need no internet."""

import base64
import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from l2mac_tui.journal.events import Checked
from l2mac_tui.reports.concerns import concerns_of

needs_npm = pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")


def package(scripts=None, **more):
    return json.dumps({"name": "p", "version": "1.0.0", "scripts": scripts or {"test": "node --test"}, **more})


def node_test(name, holds="true"):
    return f"require('node:test')('{name}', () => require('node:assert').ok({holds}));\n"


def passes(module=None, name="it"):
    """A test file, which needs `module`."""
    return (f"import {module}\n\n\n" if module else "") + f"def test_{name}():\n    assert 1 + 1 == 2\n"


def results_of(rig):
    return {result.name: result for result in rig.state.position.checked.results}


def rounds(rig):
    return [event for event in rig.events if isinstance(event, Checked)]


def executable(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def make_wheel(folder, name, version="1.0"):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    digests = {path: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for path, text in files.items()}
    record = "".join(f"{path},sha256={digest.decode().rstrip('=')},\n" for path, digest in digests.items())
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in {**files, f"{info}/RECORD": record}.items():
            archive.writestr(path, text)


def make_tarball(path, name, **scripts):
    """An npm package."""
    files = {"package.json": json.dumps({"name": name, "version": "1.0.0", "scripts": scripts}), "index.js": ""}
    with tarfile.open(path, "w:gz") as archive:
        for file, text in files.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return path


def make_venv(folder, *names):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (site,) = folder.glob("lib/python*/site-packages")
    for name in names:
        (site / f"{name}.py").write_text("VERSION = 'theirs'\n")
        (info := site / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\n")
        (info / "RECORD").write_text(f"{name}.py,,\n")
    return site


class Index(ThreadingHTTPServer):
    """A package index on loopback, which notes the names that it is asked for."""

    daemon_threads = True

    def __init__(self, folder, tls=None, logins=None):
        folder.mkdir()
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=folder))
        self.folder, self.url, self.asked = folder, f"http://127.0.0.1:{self.server_port}", set()
        self.logins = logins
        self.logins_seen = []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
            self.url = self.url.replace("http:", "https:")
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def offer(self, *names, version="1.0"):
        for name in names:
            make_wheel(self.folder / name, name, version)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(SimpleHTTPRequestHandler):
    def parse_request(self):
        if not super().parse_request():
            return False
        self.server.logins_seen.append(login := self.headers.get("authorization"))
        if self.server.logins and login not in self.server.logins:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="packages"')
            self.end_headers()
            return False
        return True

    def log_request(self, *_):
        self.server.asked.add(self.path.split("/")[1])

    def log_message(self, *_):
        pass


def concerns(rig):
    return {concern.kind: concern.text for concern in concerns_of(rig.state)}
