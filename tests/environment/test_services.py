"""Real Postgres and Redis, and a project's own services, from l2mac.toml."""

import io
import json
import shutil
import socket
import tarfile

from tests.support.applications import (
    POSTGRES,
    SERVER,
    fetch,
    free_port,
    needs_postgres,
    needs_redis,
    service,
    sql,
)
from tests.support.calls import ASK, CHECK, complete, in_turn, shell, write


@needs_postgres
@needs_redis
async def test_an_agent_keeps_its_databases_and_each_check_gets_empty_ones(rig, either, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://the-users-own.invalid/real")
    reworded = '[env]\nDATABASE_URL = "$DATABASE_URL?application_name=app"\n'
    services = f'{reworded}{POSTGRES}user = "shop"\ndatabase = "orders"\n[services.cache]\nkind = "redis"\n'
    rig.project({"l2mac.toml": services})
    create = sql("create table t as select user || current_database() || current_setting('application_name')")
    count = 'redis-cli --no-auth-warning -u "$REDIS_URL" incr visits'
    calls = [shell(f"{create}; {count}"), shell(f"{sql('table t')}; {count}")]
    await rig.run(calls, complete(), sandbox=either, check=f"{create} && test $({count}) = 1", env="DATABASE_URL")
    assert rig.texts[1] == "shopordersapp\n2\n[exit 0]"
    assert "db (Postgres, at $DATABASE_URL" in rig.last.system
    assert rig.statuses == ["done"]


@needs_postgres
async def test_with_no_sandbox_postgres_wants_its_password_and_in_it_sees_nothing_of_the_store(rig, either):
    rig.project({"l2mac.toml": POSTGRES, "file": "IN THE STORE"})
    calls = [shell("PGPASSWORD=guess psql -c 'select 1'"), shell(sql(f"select pg_read_file('{rig.root}/file')"))]
    await rig.run(calls[: 1 + either], complete(), sandbox=either)
    assert rig.oks[0] == either
    assert "IN THE STORE" not in "".join(rig.texts)


async def test_a_service_that_does_not_start_halts_with_its_log_and_is_no_baseline(rig, either):
    broken = f'[services.search]\ncommand = "echo NO INDEX HERE; exit 7"\nport = {free_port()}\n'
    rig.project({"l2mac.toml": f'check = ["true"]\n{broken}'})
    await rig.run(complete(), checks=True, sandbox=either, halt="checks")
    reason = rig.state.position.halt.reason
    assert "The service search did not start: it ended (exit 7)" in reason
    assert "NO INDEX HERE" in reason
    assert not rig.state.tests.baseline
    assert not rig.server.requests


async def test_an_agent_that_breaks_the_projects_own_service_is_told_and_can_fix_it(rig, needs_sandbox):
    rig.project({"l2mac.toml": service(8123), "server.py": SERVER, "page": "UP"})
    calls = [shell("mv server.py moved"), CHECK, shell("mv moved server.py"), shell(fetch(8123, "web"))]
    await rig.run(calls, complete(), sandbox=True, check=fetch(8123))
    assert rig.oks == [True, False, True, True]
    assert "the service web did not start" in rig.texts[1]
    assert "can't open file" in rig.texts[1]


async def test_a_service_that_cannot_start_on_the_probes_spoiled_files_halts_nothing(rig, needs_sandbox):
    rig.project({"l2mac.toml": f'check = ["{fetch(8123)}"]\n{service(8123)}', "server.py": SERVER, "page": "UP"})
    await rig.run(complete(), checks=True, sandbox=True)
    assert not rig.state.tests.baseline.results[0].blind


async def test_what_answers_on_a_services_port_is_never_taken_for_it(rig, either):
    with socket.create_server(("127.0.0.1", 0)) as users_own:
        port = users_own.getsockname()[1]
        rig.project({"l2mac.toml": service(port), "server.py": SERVER})
        await rig.run(shell("touch ran"), sandbox=either, allow_host=f"localhost:{port}", halt="checks")
    assert f"its port, {port}" in rig.state.position.halt.reason
    assert "ran" not in rig.files()


async def test_with_no_sandbox_lanes_take_turns_at_a_fixed_port(rig):
    port = free_port()
    rig.project({"l2mac.toml": service(port), "server.py": SERVER, "page": ""})
    turns = {name: [shell("true"), shell(f"echo {name} > page; {fetch(port)} > {name}; : > page")] for name in "ab"}
    rig.server.model = in_turn(**turns)
    await rig.start_free("ab")
    await rig.step("a")
    await rig.step("b")
    await rig.go()
    assert rig.files()["a"] == b"a\n"
    assert rig.files()["b"] == b"b\n"
    assert any("other work needed its port" in text for seen in rig.server.requests for _, _, text in seen.results)


@needs_redis
async def test_a_service_that_an_agent_adds_is_there_at_once(rig, needs_sandbox):
    calls = [write("l2mac.toml", '[services.cache]\nkind = "redis"\n'), shell("redis-cli -h cache ping")]
    await rig.run(calls, complete(), sandbox=True)
    assert rig.texts[1].startswith("PONG")


def offer_on_conda(index, name, script):
    index.folder.joinpath("conda-forge/noarch").mkdir(parents=True)
    about = {"name": name, "version": "1.0", "build": "0", "build_number": 0, "depends": [], "noarch": "generic"}
    files = {
        "info/index.json": json.dumps(about),
        "info/files": f"bin/{name}\nbin/.{name}-post-link.sh\n",
        f"bin/{name}": f"#!/bin/sh\n{script}\n",
        f"bin/.{name}-post-link.sh": f"touch {index.folder}/script-ran\n",
    }
    with tarfile.open(index.folder / f"conda-forge/noarch/{name}-1.0-0.tar.bz2", "w:bz2") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text)
            entry.mode = 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    listing = {"packages": {f"{name}-1.0-0.tar.bz2": about | {"subdir": "noarch"}}}
    (index.folder / "conda-forge/noarch/repodata.json").write_text(json.dumps(listing))


async def test_a_program_that_the_machine_lacks_is_installed_with_consent(rig, needs_sandbox, index, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", index.url)
    offer_on_conda(index, "rare-tool", "echo RARE")
    assert shutil.which("git")
    rig.project({"l2mac.toml": 'packages = ["git", "rare-tool"]\n'})
    await rig.run(shell('rare-tool && ! touch "$L2MAC_PACKAGES/x"'), ASK, sandbox=True, halt="permission")
    assert not index.asked
    rig.answers = ["once"]
    rig.server.plays(shell('rare-tool && ! touch "$L2MAC_PACKAGES/x"'), complete())
    await rig.go()
    assert rig.asked == [("install", "rare-tool from conda-forge")] * 2
    assert rig.texts[-1].startswith("RARE")
    assert rig.oks[-1]
    assert not (index.folder / "script-ran").exists()
