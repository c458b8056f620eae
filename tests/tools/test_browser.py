"""A scripted model uses real pages in Chromium. Each test starts a browser, so each does much in it."""

import json
import re
import sys

import psutil
import pytest

from l2mac_tui.environment.browser import installed
from tests.support.calls import ASK, background, browse, complete, plan, read, shell, step, verdicts, write
from tests.support.pictures import BLUE, colours_of
from tests.support.site import Site

SERVE = background("python3 -m http.server 8123")
HOME = ("open", "localhost:8123")
FORM = """<!doctype html><title>Shop</title><body style="background: blue">
<form onsubmit="event.preventDefault(); save()">
<label>Item <input id=item onkeyup="keys.textContent++"></label> <input id=day type=date aria-label=Day>
<select id=size aria-label=Size><option>Small<option value=l>Large</select> <button>Add</button></form>
<a href=/second.html target=_blank>Add more</a> <p id=out></p> <p id=keys>0</p>
<button onclick="missing()">Delete</button>
<button onclick="confirm('Sure?') && setTimeout(() => out.textContent = 'Gone', 300)">Delete</button>
<button disabled>Pay</button><div id=banner style="width: 900px">Wide</div>
<script>async function save() {
  const answer = await fetch("/api/items"); console.error("Saving gave " + answer.status);
  out.textContent = ["Added", item.value, day.value, size.value, navigator.onLine].join(" ");
}</script>"""


def chromiums():
    return [process for process in psutil.Process().children(recursive=True) if "chrom" in process.name()]


async def test_an_agent_fills_in_a_page_and_hears_what_went_wrong(rig, browser, needs_sandbox):
    rows = "".join(f"<li>Row {number}</li>" for number in range(400))
    rig.project({"index.html": FORM, "second.html": f"<title>Second</title><ul>{rows}</ul>"})
    fill_in = [HOME, ("type", "Item", "milk"), ("type", "Day", "2030-01-31"), ("select", "Size", "Large")]
    first = [browse(HOME), SERVE, browse(*fill_in, ("click", "Add")), browse(("click", "Delete"), "screenshot")]

    def by_reference(seen):
        broken, _ = re.findall(r'button "Delete" \[ref=(\w+)\]', seen.results[2][2])
        return [
            browse(("click", broken), ("click", "Delete #2")),
            browse(("resize", "375x667"), "screenshot", ("click", "e9999")),
            browse(("press", "Item", "enter")),
            browse(("open", "file:///etc/passwd")),
            browse(("click", "Add more")),
        ]

    def reads_on(seen):
        path, offset = re.search(r'read_file "(\S+)" and offset (\d+)', seen.results[-1][2]).groups()
        return read(path, offset=int(offset))

    await rig.run(first, by_reference, reads_on, complete(), sandbox=True)
    too_early, _, added, ambiguous, deleted, on_phone, pressed, local_file, long_page, rest = rig.texts
    assert "Nothing listens there" in too_early
    assert "- /url: /second.html\n" in added
    assert "Added milk 2030-01-31 l true" in added
    assert re.search(r'paragraph \S+: "[45]"', added)  # the page has seen each key
    assert "Console errors:\n- Saving gave 404\nFailed requests:\n- GET http://localhost:8123/api/items: 404\n" in added
    assert "Step 1 (click Delete) failed: 2 elements have that name" in ambiguous
    assert ambiguous.endswith("[The outline is exactly as it was last time.]")
    assert "Uncaught ReferenceError: missing is not defined" in deleted
    assert "Accepted a dialog (confirm): Sure?" in deleted
    assert ": Gone" in deleted
    assert "Saving gave" not in deleted
    assert on_phone.startswith("Error: Step 3 (click e9999) failed: the page no longer has that ref")
    assert "scrolls sideways. These stick out: div#banner" in on_phone
    assert "no viewport meta tag" in on_phone
    assert [picture.size for picture in rig.last.pictures] == [(375, 667)]
    assert colours_of(rig.last) == [BLUE]
    assert "Saving gave 404" in pressed
    assert "Files must be served" in local_file
    assert long_page.startswith("Second (http://localhost:8123/second.html, 375x667)")
    assert "Row 399" not in long_page
    assert "Row 399" in rest
    assert not rig.session.environment.refused_hosts  # Chromium has called no server of its own
    assert rig.git("status", "--short", "--ignored") == ""
    await rig.close()
    assert not chromiums()


async def test_the_browser_reaches_only_what_is_allowed_and_shows_no_secret(rig, browser, needs_sandbox, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-1234567890abcdef")
    monkeypatch.setenv("SHOP_NAME", "My Little Shop")
    monkeypatch.setenv("SHOP_PASSWORD", 'pass"word\\1 2')
    pages = {
        "/": f"""<p>The key is tok-1234567890abcdef</p><h1>pass"word\\1 2</h1>
            <img src="/{"x" * 455}tok-1234567890abcdef">""",
        "/home": "<h1>My Little Shop</h1>",
    }
    with Site(pages) as allowed, Site({"/": "Private"}) as other:
        calls = [browse(("open", allowed.url), "screenshot", ("open", "/home"), "screenshot", ("open", "/"))]
        calls.append(browse(("open", other.url)))
        calls.append(browse(("open", "http://cdn.example.test/")))
        settings = {"sandbox": True, "allow_host": [allowed.host], "env": ["SHOP_TOKEN", "SHOP_NAME", "SHOP_PASSWORD"]}
        await rig.run(calls, ASK, browse(("open", other.url)), complete(), halt="question", **settings)
        assert not other.asked
        assert rig.session.environment.refused_hosts == ["cdn.example.test"]
        rig.session.environment.allow_host(other.host)
        await rig.go()
    assert "The key is [SHOP_TOKEN]" in rig.texts[0]
    assert "left out, since the page shows a secret" in rig.texts[0]
    assert 'heading "[SHOP_PASSWORD]"' in rig.texts[0]
    assert "tok-" not in rig.texts[0]
    assert len(rig.last.pictures) == 1
    assert "Private" in rig.texts[-1]


@pytest.mark.thorough
async def test_with_no_sandbox_what_a_server_writes_is_committed_and_a_stuck_page_is_closed(rig, browser):
    server = """import http.server as h, pathlib
class Handler(h.SimpleHTTPRequestHandler):
    def do_GET(self):
        pathlib.Path("visited.txt").touch()
        super().do_GET()
server = h.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port)
server.serve_forever()"""
    rig.project({"serve.py": server, "index.html": '<button onclick="while (true);">Spin</button>'})

    def opens(seen):
        return browse(("open", f"localhost:{seen.results[0][2].split()[0]}"))

    rig.server.plays(background(f"{sys.executable} serve.py"), opens, ASK, browse(("click", "Spin")), complete())
    await rig.start("a")
    await rig.go(halt="question")
    assert rig.subjects == ["Use the browser"]
    assert {process.status() for process in chromiums()} <= {psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE}
    rig.session.change_settings({"command_timeout": 1})
    await rig.go()
    assert "gave no answer in 1 s, so the browser was closed" in rig.texts[-1]
    await rig.close()
    assert not chromiums()


@pytest.mark.thorough
async def test_a_reviewer_keeps_screenshots_as_evidence(rig, browser, needs_sandbox):
    def judged(*names):
        name, arguments = verdicts(R1="works")
        arguments["verdicts"][0]["screenshots"] = list(names)
        return name, arguments

    turns = [
        [write("index.html", FORM), complete()],
        [shell("echo '<p>Mine</p>' >> index.html"), SERVE, browse(HOME, "screenshot", ("screenshot", "Add"))],
        judged("screenshot-7"),
        judged(),
        browse(("resize", "", "375x667"), "screenshot"),
        judged("screenshot-1", "screenshot-3"),
    ]
    await rig.run(*turns, task="- [ ] A shop", review=True, sandbox=True)
    assert "click through each requirement" in rig.last.system
    assert "Mine" in rig.texts[2]
    assert "Your screenshots are: screenshot-1" in rig.texts[3]
    assert "no verdict has a screenshot" in rig.texts[4]
    assert "no screenshot at a phone's width" in rig.texts[4]
    await rig.reopen()
    assert [picture.width for picture in rig.state.review.verdicts["R1"].screenshots] == [1280, 375]
    assert rig.files() == {"index.html": FORM.encode()}


@pytest.mark.parametrize("parallel", [1, 2])
async def test_rules_and_all_tools_stay_under_2000_tokens(rig, browser, parallel):
    settings = {"context_window": 8192, "allow_host": ["example.com"], "parallel": parallel}
    await rig.run(plan(step("a")), ASK, names="", halt="question", **settings)
    assert {"use_browser", "read_url"} <= set(rig.last.tools)
    assert len(json.dumps([rig.last.body["system"], rig.last.body["tools"]], separators=(",", ":"))) < 2000 * 3.5


async def test_a_missing_browser_is_not_offered(rig):
    await rig.run([write("a"), complete()], verdicts(task="works"), review=True)
    assert "apt install chromium" in installed.why_unavailable()
    for seen in rig.server.requests:
        assert "browser" not in json.dumps(seen.body)
        assert "screenshot" not in json.dumps(seen.body)
