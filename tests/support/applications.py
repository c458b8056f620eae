"""Servers, databases and clients for tests of environments."""

import shutil
import socket
import sys

import psutil
import pytest

from l2mac_tui.environment.programs import Programs

needs_postgres = pytest.mark.skipif(not Programs().which("postgres"), reason="needs Postgres")
needs_redis = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs Redis")
POSTGRES = '[services.db]\nkind = "postgres"\n'
PYTHON = f"{sys._base_executable} -IS"  # the sandbox shows it, and it starts quickly

# It answers each connection with the file `page`, and logs that.
SERVER = """import socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("LISTENING", flush=True)
while True:
    with listener.accept()[0] as client:
        client.sendall(open("page", "rb").read())
        print("ASKED", flush=True)
"""


def serve(port):
    return f"{PYTHON} server.py {port}"


def service(port):
    return f'[services.web]\ncommand = "{serve(port)}"\nport = {port}\n'


def fetch(port, host="127.0.0.1"):
    """Shell words that print what a port sends."""
    return f"cat </dev/tcp/{host}/{port}"


def get(port, host="127.0.0.1"):
    """Shell words that ask a web server for its first page."""
    return f"exec 5<>/dev/tcp/{host}/{port} && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&5 && cat <&5"


def sql(statement):
    return f'psql "$DATABASE_URL" -Atc "{statement}"'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return trial.getsockname()[1]


def running(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if marker in " ".join(p.info["cmdline"] or [])]


def environment_folders(home):
    return list(home.glob(".cache/l2mac-tui/*/environments/*"))
