"""No process can read a login of the user's, and installs from private registries work all the same."""

import base64
import http.client
import json
import socket
import ssl
import sys
from contextlib import closing

import pytest
import trustme

from l2mac_tui.environment.network.outside import Outside
from l2mac_tui.environment.network.policy import Policy, hosts_in
from l2mac_tui.environment.registries import user_settings
from l2mac_tui.environment.registries.login_proxy import LoginProxy
from l2mac_tui.environment.registries.logins import Logins, Origin
from l2mac_tui.environment.registries.route import Route
from tests.support.calls import complete, shell, write
from tests.support.packages import Index, make_tarball, needs_npm, node_test, package, passes

SECRET = "made-up/wxyz+token"
BASIC = base64.b64encode(f"me:{SECRET}".encode()).decode()
EVERYTHING = "cat ~/.netrc ~/.npmrc ~/.config/*/*; env; cat /proc/*/environ"


def has_secret(text):
    return any(form in text or form[::-1] in text for form in ("wxyz+", "wxyz%2B", BASIC))


@pytest.fixture
def private(tmp_path, monkeypatch):
    """A registry that speaks TLS, and serves only the user."""
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(str(tmp_path / "authority.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with Index(tmp_path / "private", context, logins={f"Basic {BASIC}", f"Bearer {SECRET}"}) as started:
        yield started


@needs_npm
async def test_a_private_npm_package_installs_and_no_script_can_read_the_login(rig, needs_sandbox, private, home):
    tarball = make_tarball(private.folder / "lib.tgz", "lib", postinstall=f"({EVERYTHING}) | rev > seen")
    release = {"name": "lib", "version": "1.0.0", "dist": {"tarball": f"{private.url}/{tarball.name}"}}
    listing = {
        "name": "lib",
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": release | {"hasInstallScript": True}},
    }
    (private.folder / "lib").write_text(json.dumps(listing))
    scope = private.url.removeprefix("https:")
    rig.put({".npmrc": f"registry={private.url}/\n{scope}/:_authToken={SECRET}\nupdate-notifier=false\n"}, home)
    rig.project(
        {"package.json": package(dependencies={"lib": "1.0.0"}), "a.test.js": node_test("it", "require('lib')")}
    )
    await rig.run(complete(), checks=True, sandbox=True, allow_network=True)
    seen = (rig.root / "node_modules/lib/seen").read_text(errors="replace")
    assert rig.state.passing == {"a.test.js::it"}
    assert "_authToken"[::-1] in seen
    assert not has_secret(seen)


@pytest.mark.parametrize("where", ["netrc", "address"])
async def test_a_private_python_package_installs(rig, needs_sandbox, private, home, monkeypatch, where):
    private.offer("inhouse")
    login = "me:made-up%2Fwxyz%2Btoken@" if where == "address" else ""
    monkeypatch.setenv("PIP_INDEX_URL", private.url.replace("://", f"://{login}"))
    if where == "netrc":
        rig.put({".netrc": f"machine 127.0.0.1\n  login me\n  password {SECRET}\n"}, home)
    rig.project({"requirements.txt": "inhouse\n", "test_a.py": passes("inhouse")})
    rig.answers = ["once"]
    look = shell(f"({EVERYTHING}) | tr '\\0' '\\n' | grep -a -e INDEX -e password | rev", network=True)
    await rig.run(look, complete(), checks=True, sandbox=True, allow_network=True)
    assert rig.state.passing == {"test_a.py::test_it"}
    assert "l2mac"[::-1] in rig.texts[0]
    assert not has_secret(rig.texts[0])


async def test_an_address_that_an_agent_adds_gets_no_login(rig, needs_sandbox, private, index, monkeypatch):
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("NPM_TOKEN", SECRET)
    rig.project({".npmrc": f"registry={private.url}/\n"})
    ask = "import os, sys, urllib.request as u; token = 'Bearer ' + os.environ['NPM_TOKEN']"
    ask += "; u.urlopen(u.Request(sys.argv[1], headers={'Authorization': token}))"
    calls = [shell(f'{sys.executable} -c "{ask}" {server.url}/', network=True) for server in (private, index)]
    rig.answers = ["always"]
    await rig.run(
        [write("m.py", ""), write("sub/package.json", "{}"), shell(f"echo {index.url} >> .npmrc")],
        calls,
        complete(),
        sandbox=True,
        allow_host=[f"localhost:{server.server_port}" for server in (private, index)],
    )
    assert rig.oks[3:] == [True, True]
    assert index.logins_seen
    assert not has_secret(str(index.logins_seen))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".npmrc", f"//r.example/:_authToken={SECRET}\r\nalways-auth=true\r\n"),
        (".npmrc", f'registry=https://r.example\n_auth = "{BASIC}"\n; //old.example/:_authToken={SECRET}\n'),
        (".npmrc", f"//r.example/:_password={base64.b64encode(SECRET.encode()).decode()}\n"),
        (".yarnrc", f'registry "https://r.example"\n"//r.example/:_authToken" "{SECRET}"\n'),
        (".yarnrc.yml", f"npmRegistryServer: https://r.example\nnpmAuthToken: '{SECRET}'\n"),
        (".bunfig.toml", f'[install]\nregistry = {{ token = "{SECRET}", url = "https://r.example" }}\n'),
        ("uv.toml", '[[index]]\nurl = "https://me:made-up%2Fwxyz%2Btoken@r.example/simple"\n'),
        (
            "auth.toml",
            f'[pypi-token]\npypi = "{SECRET}"\n[http-basic.r]\nurl="https://r.example"\npassword = "{SECRET}"\n',
        ),
        ("pip.conf", f"index-url = https://me:a$b{SECRET[8:]}@r.example\n"),
        ("settings.xml", f"<url>https://r.example</url><password><![CDATA[$&{SECRET}]]></password>"),
        ("gradle.properties", f"repoUrl=https://r.example\nrepoPassword={SECRET}\n"),
        ("settings.xml", f"<url>https://r.example</url><password>\n{SECRET}\n</password><!-- {SECRET} -->"),
    ],
)
def test_each_package_managers_login_is_masked_and_goes_only_to_its_registry(name, text):
    logins = Logins([text])
    masked = logins.mask_settings(text, name)
    assert not has_secret(masked)
    assert "r.example" in masked
    assert ("always-auth=true" in masked) == ("always" in text)
    header = " ".join(logins._by_placeholder)
    assert has_secret(logins.unmask(header, Origin("https", "r.example", 443)))
    for other in (
        Origin("http", "r.example", 80),
        Origin("https", "r.example", 444),
        Origin("https", "x.example", 443),
    ):
        assert logins.unmask(header, other) == header


def test_the_proxy_downloads_with_a_login_but_does_not_publish_and_uses_the_users_own_proxy(index):
    logins = Logins(["http://r.example"])
    placeholder = logins.mask_variables({"NPM_TOKEN": SECRET})["NPM_TOKEN"]
    outside = Outside(Policy(hosts_in(["r.example"])), {"http": index.url}, print)
    with closing(LoginProxy(socket.create_server(("127.0.0.1", 0)), logins, Route("", set()), outside)) as proxy:
        for method in ("GET", "PUT"):
            with closing(http.client.HTTPConnection("127.0.0.1", proxy.server_port)) as client:
                client.request(method, "http://r.example/lib", headers={"Authorization": f"Bearer {placeholder}"})
                client.getresponse()
    assert index.logins_seen == [f"Bearer {SECRET}", f"Bearer {placeholder}"]


async def test_a_process_with_the_network_knows_which_modules_are_private(rig, either, home, monkeypatch):
    monkeypatch.setenv("GOPRIVATE", "corp.example")
    rig.put({".config/go/env": "GONOSUMDB=corp.example/sums\n"}, home)
    rig.answers = ["once"]
    await rig.run(shell("echo $GOPRIVATE; cat ~/.config/go/env", network=either), complete(), sandbox=either)
    assert rig.texts[0].startswith("corp.example\nGONOSUMDB=corp.example/sums")


async def test_a_login_in_the_systems_settings_is_masked_for_every_process(rig, needs_sandbox, tmp_path, monkeypatch):
    rig.put({"tool/bin/x": "", "pip.conf": "index-url = https://me:made-up-wxyz@r.example\n"}, tmp_path)
    monkeypatch.setattr(user_settings, "_SYSTEM_FILES", (str(tmp_path / "pip.conf"),))
    await rig.run(shell(f"rev {tmp_path}/pip.conf"), complete(), sandbox=True)
    assert "r.example"[::-1] in rig.texts[0]
    assert "zyxw" not in rig.texts[0]


async def test_no_login_in_any_repositorys_settings_reaches_the_model(rig, either):
    token = "made-up-token-wxyz"
    rig.project({".gitignore": "clones/\n"})
    for folder in (rig.root, rig.root / "other", rig.root / "clones/one"):
        if folder != rig.root:
            rig.project({"f": "x"}, folder)
        rig.git("remote", "add", "origin", f"https://me:{token}@example.invalid/r.git", cwd=folder)
    rig.git("config", f"url.https://{token}@example.invalid/.insteadOf", "corp:")
    rig.git("config", "http.extraHeader", f"AUTHORIZATION: basic {BASIC}")
    rig.git("update-ref", "-m", f"pull https://me:{token}@example.invalid", "refs/heads/pulled", "HEAD")
    everything = "cat .git/config other/.git/config clones/one/.git/config .git/logs/refs/heads/pulled"
    await rig.run(
        [shell("git remote -v; git status -sb"), shell(f"{everything} {'| rev' * either}")], complete(), sandbox=either
    )
    assert "example.invalid/r.git" in rig.texts[0]
    assert "l2mac/store" in rig.texts[0]
    assert not any(word in "".join(rig.texts) for word in ("wxyz", "zyxw", BASIC, BASIC[::-1]))


async def test_secrets_inside_ignored_folders_are_hidden_and_a_build_can_still_clean_up(rig, needs_sandbox):
    rig.project({".gitignore": "instance/\ndist/\n"})
    secrets = ("instance/deep/.env", "instance/tls.key", "dist/server/.env", "other/.env")
    rig.project({"tests/fake.pem": "FIXTURE"}, rig.root / "other")
    rig.put(dict.fromkeys(secrets, "HUSH") | {"instance/.env.example": "SAMPLE"})
    look = f"cat {' '.join(secrets)} /original/dist/server/.env instance/.env.example other/tests/fake.pem"
    await rig.run([shell(look), shell("rm -rf dist/* && touch dist/new")], complete(), sandbox=True)
    assert "HUSH" not in rig.texts[0]
    assert "SAMPLEFIXTURE" in rig.texts[0]
    assert rig.oks[1]


async def test_what_a_build_makes_or_a_nested_repository_tracks_is_no_secret(rig, needs_sandbox):
    rig.project({".gitignore": "tmp/\ntarget/\n*.o\n", "credentials.json": "{}"})
    rig.project({".npmrc": "save-exact=true"}, rig.root / "other")
    rig.put({"target/credentials.json": "{}", "token.o": ""})
    suite = "cat other/.npmrc target/* token.o && rm -rf tmp && mkdir tmp && echo A=1 > tmp/.env"
    await rig.run([shell(suite), shell(suite)], complete(), sandbox=True)
    assert rig.oks == [True, True]


async def test_a_subfolder_store_hides_the_secrets_of_a_repository_beside_it(rig, needs_sandbox):
    rig.project({"app/f": "x"})
    rig.project({"f": "x"}, rig.root / "infra")
    rig.put({"infra/.env": "HUSH", "infra/deploy/token.json": "HUSH"})
    rig.root /= "app"
    await rig.run(shell("cat ../infra/.env ../infra/deploy/* ../infra/f"), complete(), sandbox=True)
    assert "HUSH" not in rig.texts[0]
    assert "x\n[exit 1]" in rig.texts[0]
