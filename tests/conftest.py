import gc
import os
from collections import Counter
from dataclasses import dataclass

import pytest
import trustme

from l2mac_tui import cli
from l2mac_tui.config import credentials
from l2mac_tui.environment import bubblewrap, supervisor
from l2mac_tui.environment.browser import installed
from l2mac_tui.environment.registries import user_settings
from l2mac_tui.evaluator.projects.python.venv import Venv
from l2mac_tui.llm import models
from l2mac_tui.machine import retries
from l2mac_tui.workspace import user_backups
from tests.support.packages import Index
from tests.support.rig import KEY, Rig
from tests.support.server import Server

PROVIDERS = ("ANTHROPIC_", "OPENAI_", "AZURE_", "OPENROUTER_", "GEMINI_", "GOOGLE_", "OLLAMA_", "AWS_", "CLOUD")


def pytest_xdist_auto_num_workers():
    """Tests spend much of their time waiting for a process or for the screen, so one worker a core leaves it idle."""
    return min(2 * (os.cpu_count() or 1), 16)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """A worker keeps every module and every test. To search those for garbage would only take time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_setup():
    gc.set_threshold(100_000)  # the command line and the screen each set their own, which would outlast their test


@pytest.fixture
def server():
    yield (started := Server())
    started.stop()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, server, one_authority):
    """No test sees the user's settings or key, and no client can reach anything but the loopback server."""
    for name in list(os.environ):
        if name.startswith(
            (*PROVIDERS, "L2MAC_", "XDG_", "GIT_", "PIP_", "UV_", "CONDA_", "VIRTUAL_ENV")
        ) or name.upper().endswith(("_PROXY", "NO_COLOR")):
            monkeypatch.delenv(name)
    for name in user_settings.CERTIFICATES:  # each start of Node would parse the whole bundle
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(one_authority))  # or each client would parse the system's bundle
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup"))
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / ".config"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(credentials, "_others", {})
    monkeypatch.setattr(credentials, "_entered", {})
    monkeypatch.setattr(credentials, "_every_entered", set())
    monkeypatch.setattr(credentials, "_out_of_history", {})
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    return folder


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """No client is even made for a provider's default address."""
    connect = models._connect
    strays = []

    def guarded(endpoint, result):
        if endpoint.is_default_address or not endpoint.address.startswith("http://127.0.0.1:"):
            strays.append(endpoint)
            result.set_exception(AssertionError(endpoint))
        else:
            connect(endpoint, result)

    monkeypatch.setattr(models, "_connect", guarded)
    yield
    assert not strays


@pytest.fixture(autouse=True)
def no_browser_unless_asked(request, monkeypatch):
    """Agents get the same tools on every machine."""
    if "browser" not in request.fixturenames:
        monkeypatch.setattr(installed, "program", lambda: None)


@pytest.fixture
def browser():
    if why := installed.why_unavailable():
        pytest.skip(why)
    return installed.program()


@pytest.fixture
async def rig(tmp_path, server):
    yield (made := Rig(tmp_path.resolve() / "store", server))
    await made.close()


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The default package index, as the user's pip has it."""
    with Index(tmp_path / "index") as started:
        monkeypatch.setenv("PIP_INDEX_URL", started.url)
        yield started


@pytest.fixture
def no_waits(monkeypatch):
    monkeypatch.setattr(retries, "WAITS", (0,) * len(retries.WAITS))


@pytest.fixture
def needs_sandbox():
    if why := bubblewrap.why_unavailable():
        pytest.skip(why)


@pytest.fixture(params=[False, True], ids=["bare", "sandboxed"])
def either(request):
    if request.param:
        request.getfixturevalue("needs_sandbox")
    return request.param


@pytest.fixture
def no_sandbox_here(monkeypatch):
    monkeypatch.setattr(bubblewrap, "why_unavailable", lambda: "bubblewrap is not installed")


@dataclass
class Ran:
    out: str
    err: str


@pytest.fixture
def command(tmp_path, server, capsys):
    """The command line, in this process. `command.rig` looks at its store."""

    def call(verb, *args, status=0):
        got = cli.main([verb, "-C", str(call.rig.root), *map(str, args)])
        ran = Ran(*capsys.readouterr())
        assert got == status, ran
        assert not server.faults
        return ran

    def run(*names, flags=(), status=0):
        checks = () if "--check" in flags else ("--no-checks",)
        program = ("--program", call.rig.program_file(*names))
        return call("run", "The task.", *program, "--headless", "--no-sandbox", *checks, *flags, status=status)

    call.rig = Rig(tmp_path.resolve() / "store", server)
    call.run = run
    return call


@pytest.fixture(autouse=True)
def no_garbage_collection_in_projects(monkeypatch):
    """A project's pytest lives for a moment, and would spend a third of that looking for garbage."""
    startup_line = Venv._startup_line
    # Even with the collector off, pytest calls it as it ends, and Python searches all that is not frozen as it exits.
    more = "import atexit, gc; gc.disable(); gc.collect = lambda *_: 0; atexit.register(gc.freeze)\n"
    monkeypatch.setattr(Venv, "_startup_line", lambda *arguments: startup_line(*arguments) + more)


@pytest.fixture
def seldom_watched(monkeypatch):
    """For tests that run many checks, and in which nobody saves a file or passes a limit while one runs.

    Each look at a running process takes a `git status`, or a read of the table of all processes.
    """
    monkeypatch.setattr(user_backups, "_LOOK_SECONDS", 5)
    monkeypatch.setattr(supervisor, "_WATCH_SECONDS", 5)


@pytest.fixture
def few_pythons(monkeypatch):
    """To learn that a version is missing, uv starts every Python that it finds, and pyenv may have a dozen."""
    monkeypatch.delenv("PYENV_ROOT", raising=False)
    folders = [folder for folder in os.get_exec_path() if "pyenv" not in folder]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slow cases that CI has no time for")


def pytest_collection_modifyitems(config, items):
    """Without --thorough, leave out the slowest cases, so that CI stays under ten minutes."""
    if config.getoption("--thorough"):
        return
    has_sandbox = not bubblewrap.why_unavailable()
    cases_so_far = Counter()
    kept, left_out = [], []
    for item in items:
        is_bare_twin = has_sandbox and hasattr(item, "callspec") and item.callspec.params.get("either") is False
        is_second_case = False
        if item.get_closest_marker("sweep") and not is_bare_twin:
            is_second_case = cases_so_far[item.function] % 2 == 1
            cases_so_far[item.function] += 1
        is_left_out = is_bare_twin or is_second_case or item.get_closest_marker("thorough")
        (left_out if is_left_out else kept).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


@pytest.fixture
def stride(request):
    """A long loop takes every second case, unless --thorough is given."""
    return 1 if request.config.getoption("--thorough") else 2


@pytest.fixture(scope="session")
def one_authority(tmp_path_factory):
    """A folder with one made-up certificate. With none at all, the installer of conda packages makes no client."""
    folder = tmp_path_factory.mktemp("authorities")
    trustme.CA().cert_pem.write_to_path(folder / "made-up.pem")
    return folder
