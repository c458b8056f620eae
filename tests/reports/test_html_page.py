"""The HTML report, also as a real browser shows it."""

import base64

import pytest

from l2mac_tui.journal import events as ev
from l2mac_tui.recording.pictures import load, put_pictures
from l2mac_tui.reports import html_page
from l2mac_tui.session.html_report import save_html_report
from tests.support.calls import ASK, complete, plan, write
from tests.support.pictures import BLUE, picture, picture_from
from tests.support.site import Site


def hostile(where, url):
    return f'{where}</p></title></details>"><img src="{url}/x" onerror="document.title=1"><script>alert(1)</script>'


async def test_the_page_shows_everything_as_text_and_loads_nothing(rig, browser, tmp_path):
    from playwright.async_api import async_playwright

    with Site() as site:
        texts = {
            name: hostile(name, site.url) for name in ("need", "title", "line", "summary", "saw", "shows", "fault")
        }
        program = plan({"title": texts["title"], "text": "{{ 7 * 7 }}\u202e", "covers": ["R1", "R2"]})
        work = [write("<b>.txt", f"{texts['line']}{'x' * 300}\n"), complete(texts["summary"])]
        await rig.run(program, work, names="", task=f"# Shop\n- [ ] {texts['need']}\n- [ ] Pay")
        shots = put_pictures(rig.journal, [load("screenshot-1", picture(1280, 720, BLUE), remark=texts["shows"])])
        judged = {"R1": ev.Verdict("works", texts["saw"], shots), "R2": ev.Verdict("fails", "No.", shots)}
        fault = ev.Fault(texts["fault"], "Steps.", ("R2",), ("R2",))
        rig.record(ev.ReviewAsked(False), ev.BatchBegan(("R1", "R2")), ev.Reviewed(judged, (fault,)))
        file = tmp_path / "report.html"
        save_html_report(rig.session.stored, file)

        async with async_playwright() as playwright:
            switches = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"]
            chromium = await playwright.chromium.launch(executable_path=browser, args=switches)
            page = await chromium.new_page(viewport={"width": 375, "height": 667})
            requests, messages = [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: messages.append(message.text))
            await page.goto(file.as_uri())
            await page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
            shown = await page.inner_text("body")
            elements = await page.locator("script, img").count()
            width = await page.evaluate("document.documentElement.scrollWidth")
            thumbnail = await page.locator("#requirements svg").last.screenshot()
            await chromium.close()

    assert [name for name, text in texts.items() if text not in shown] == []
    for words in ("Finished, with 1 concern", "1 of 2", "<b>.txt", "{{ 7 * 7 }}\ufffd", "estimated cost", "at work"):
        assert words in shown
    assert not elements
    assert not site.asked
    assert not messages
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
    assert width == 375
    assert picture_from(base64.b64encode(thumbnail)).getpixel((50, 50))[:3] == BLUE
    assert file.read_text().count("base64,") == 1


def test_a_report_replaces_only_an_earlier_report(command, tmp_path):
    command.rig.server.plays([write("a"), complete()])
    command.run("a")
    for _ in range(2):
        assert "Saved the report" in command("report", "--html", tmp_path / "r.html").out
    mine = tmp_path / "index.html"
    mine.write_text("Mine")
    assert "is not an earlier report" in command("report", "--html", mine, status=2).err
    assert "is not a file" in command("report", "--html", tmp_path, status=2).err
    assert "Cannot write" in command("report", "--html", mine / "r.html", status=2).err
    assert mine.read_text() == "Mine"


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_halted_run_says_so_and_what_its_diff_lacks(command, tmp_path, monkeypatch, is_pruned):
    monkeypatch.setattr(html_page, "_MOST_LINES_OF_A_FILE", 2)
    command.rig.project({"README": ""})
    command.rig.server.plays(write("a", "1\n2\n3\n4\n5\n"), ASK)
    command.run("a", status=3)
    if is_pruned:
        command.rig.prune_run()
    command("report", "--html", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "Stopped before the end. What now?" in page
    assert ("3 more lines are left out" in page) != is_pruned
    assert ("no longer in the repository" in page) == is_pruned
