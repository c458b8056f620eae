"""Connecting to a provider leaves the process that calls us as it was."""

import subprocess
import sys

import pytest

CONNECT = """
import gc, logging, os, signal, sys, warnings
import asyncio
from concurrent.futures import Future


def process_state():
    return {
        "logging": (logging.root.level, list(logging.root.handlers)),
        "variables": dict(os.environ),
        "warnings": list(warnings.filters),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
    }


gc.unfreeze()  # some versions of Python start with frozen objects
if sys.argv[3] == "off":
    gc.disable()
before = process_state()

from l2mac_tui.config.endpoints import endpoint_of
from l2mac_tui.config.settings import Settings
from l2mac_tui.llm import models, price_list

settings = Settings(model=sys.argv[1], base_url=sys.argv[2])
endpoint = endpoint_of(settings.provider, settings)
models._connect(endpoint, connection := Future())
asyncio.run(connection.result().close())
price_list.look_up(endpoint, "m")

after = process_state()
print([name for name in before if before[name] != after[name]])
"""


@pytest.mark.parametrize(("model", "collector"), [("m", "on"), ("openai:m", "off")])
@pytest.mark.thorough
def test_connecting_changes_no_global_setting(server, model, collector):
    ran = subprocess.run([sys.executable, "-c", CONNECT, model, server.url, collector], capture_output=True, text=True)
    assert ran.stdout.strip() == "[]", ran.stderr
