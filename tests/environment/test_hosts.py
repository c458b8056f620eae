"""The network as a list of hosts. Every server here is on loopback, and names are made to lead there."""

import socket

import pytest

from l2mac_tui.config.hosts import HostAndPort
from l2mac_tui.config.settings import Settings
from l2mac_tui.environment.network import policy
from l2mac_tui.environment.network.outside import Outside
from l2mac_tui.environment.network.policy import Policy, hosts_in
from l2mac_tui.errors import Refusal
from tests.support.applications import free_port, get
from tests.support.calls import ASK, complete, shell
from tests.support.packages import Index


@pytest.fixture
def site(tmp_path):
    with Index(tmp_path / "site") as started:
        (started.folder / "index.html").write_text("SERVED")
        yield started


@pytest.fixture(autouse=True)
def every_name_is_loopback(monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **options: real("127.0.0.1", *rest, **options))


async def test_only_the_named_hosts_and_ports_can_be_reached(rig, needs_sandbox, site, index):
    port = site.server_port
    allowed = [f"localhost:{port}", f"*.api.test:{port}", f"192.0.2.7:{port}"]
    reachable = [get(port), get(port, "eu.api.test"), get(port, "192.0.2.7")]
    closed = [get(index.server_port), get(index.server_port, "eu.api.test"), get(port, "other.test")]
    await rig.run([*map(shell, reachable + closed)], complete(), sandbox=True, allow_host=allowed)
    assert rig.oks == [True] * 3 + [False] * 3
    assert all("SERVED" in text for text in rig.texts[:3])
    assert not index.asked
    assert f"Commands reach no host but localhost:{port}" in rig.last.system


async def test_a_refused_host_is_named_and_can_be_allowed_while_the_agent_works(rig, needs_sandbox):
    look_up = shell("getent hosts api.test")
    await rig.run(shell("getent hosts api.test || true"), ASK, sandbox=True, halt="question")
    assert "The sandbox refused api.test. --allow-host api.test allows that." in rig.texts[0]
    assert "--allow-host api.test" in rig.notices
    assert rig.session.environment.refused_hosts == ["api.test"]

    rig.session.environment.allow_host("api.test")
    rig.server.plays(look_up, complete())
    await rig.go()
    assert rig.oks[-1]
    assert not rig.session.environment.refused_hosts


async def test_an_allowed_host_that_is_down_is_not_blamed_on_the_sandbox(rig, needs_sandbox):
    port = free_port()
    await rig.run(shell(get(port)), complete(), sandbox=True, allow_host=f"localhost:{port}")
    assert f"allows localhost:{port}, but this machine could not connect there" in rig.texts[0]


async def test_a_recipe_can_only_ask_for_a_host_or_a_variable(rig, needs_sandbox, site, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "HUSH")
    host = f"localhost:{site.server_port}"
    rig.project({"l2mac.toml": f'allow_host = ["{host}"]\n[env]\nCOPY = "$SHOP_TOKEN"\nGEMS = "$HOME/gems"\n'})
    await rig.run([shell(get(site.server_port)), shell("echo $COPY ${GEMS#$HOME}")], complete(), sandbox=True)
    assert not site.asked
    assert rig.texts[1].startswith("$SHOP_TOKEN /gems")
    assert f"--allow-host {host}" in rig.notices
    assert "--env SHOP_TOKEN" in rig.notices
    assert rig.session.environment.refused_hosts == [host]


@pytest.mark.parametrize("has_login", [False, True])
async def test_an_install_reaches_the_indexes_and_none_of_the_users_services(
    rig, needs_sandbox, site, index, tmp_path, monkeypatch, has_login
):
    if has_login:  # then it goes through the login proxy
        monkeypatch.setenv("NPM_TOKEN", "made-up-token-4711")
    with Index(tmp_path / "public") as public:
        monkeypatch.setattr(policy, "_INDEXES", (f"packages.test:{public.server_port}",))
        addresses = [
            index.url,
            f"http://packages.test:{public.server_port}",
            site.url,
            f"http://in-the-project.test:{site.server_port}",
        ]
        tries = "".join(f"curl -sf {address}/ > /dev/null; " for address in addresses)
        named = "".join(f"--extra-index-url {address}\n" for address in addresses[2:])
        rig.project({"l2mac.toml": f'install = ["{tries}true"]\n', "docs/requirements.txt": named})
        await rig.run(shell(get(index.server_port)), complete(), sandbox=True, allow_network=True)
    assert index.asked
    assert public.asked
    assert not site.asked
    assert rig.oks == [False]


def test_a_host_that_the_user_has_not_named_must_have_a_public_address(site):
    refused = []
    wide = Policy(if_public=hosts_in([f"inside.test:{site.server_port}"]), any_public=True)
    outside = Outside(wide, {}, refused.append)
    hosts = [HostAndPort("inside.test", site.server_port), HostAndPort("localhost", site.server_port)]
    for host in hosts:
        with pytest.raises(PermissionError, match=f"--allow-host {host}"):
            outside.tunnel(*host)
    assert refused == hosts
    assert not site.logins_seen


@pytest.mark.parametrize(
    ("address", "is_public"),
    [
        ("10.1.2.3", False),
        ("169.254.1.1", False),
        ("100.64.0.1", False),
        ("::ffff:127.0.0.1", False),
        ("fe80::1%lo", False),
        ("1.2.3.4", True),
    ],
)
def test_which_addresses_are_public(address, is_public):
    assert policy.is_public(address) == is_public


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("https://a.test/v1", "no scheme"),
        ("localhost", "one port"),
        ("a.test:70000", "65535"),
        ("*", "HOST"),
        ("", "HOST"),
    ],
)
def test_a_host_that_cannot_be_read_is_refused_by_its_flag(typed, why):
    with pytest.raises(Refusal, match=f"--allow-host: .*{why}"):
        Settings().changed({"allow_host": [typed]})
