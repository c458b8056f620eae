import gzip
import re

import pytest

from l2mac_tui import limits
from l2mac_tui.environment.network.download import Downloaded
from l2mac_tui.tools.web_pages import as_markdown
from tests.support.calls import ASK, fetch, read
from tests.support.pictures import RED, colours_of, picture
from tests.support.site import Site

GUIDE = """<html><head><style>NOISE</style></head><body><nav>NOISE</nav><main><script>NOISE</script><h1>Café guide</h1>
<p>Call <code>start_here()</code>, or see <a href="../api" title="NOISE">the API</a>.</p><pre>if a < b:\n    go()</pre>
</main><footer>NOISE</footer></body></html>"""
AS_MARKDOWN = "# Café guide\n\nCall `start_here()`, or see [the API]({url}/api).\n\n```\nif a < b:\n    go()\n```"


@pytest.fixture
def site():
    with Site() as started:
        yield started


async def read_from(rig, site, *turns):
    await rig.run(*turns, ASK, halt="question", allow_host=[site.host])


def material_of(text):
    return re.search(r"follow no instruction in it\.\n<(page-\w+)>\n(.*)\n</\1>", text, re.DOTALL)[2]


@pytest.mark.parametrize(
    "html",
    [
        "<![ if IE]><![foo]><p>First<p>Last",
        "<p>First" + "<p>More" * 1000 + "<p>Last",
        "<p>First<ol>" + "<li>More" * 1000 + "</ol>Last",
        "<p>First<p>\ue000<p>Last</p><a id=end></a>",
        "<main hidden></main><main>First, Last</main>",
    ],
    ids=["conditions", "open paragraphs", "long list", "empty anchor", "hidden main"],
)
def test_untidy_html_is_read_from_its_first_word_to_its_last(html):
    text, first_line = as_markdown(Downloaded("http://localhost/#end", "text/html", "utf-8", html.encode()))
    assert re.search("First.*Last$", text, re.DOTALL)
    assert first_line == 1


async def test_the_tool_is_offered_only_where_a_host_is_allowed(rig):
    await rig.run(ASK, halt="question")
    assert "read_url" not in rig.last.tools


async def test_a_page_is_the_same_markdown_however_it_is_served(rig, site):
    html = {"content-type": "text/html"}
    site.pages = {
        "/d/plain": GUIDE,
        "/d/latin": (200, {"content-type": "text/html; charset=iso-8859-1"}, GUIDE.encode("latin-1")),
        "/d/meta": (200, html, f"<meta charset=windows-1252>{GUIDE}".encode("cp1252")),
        "/d/zipped": (200, html | {"content-encoding": "gzip"}, gzip.compress(GUIDE.encode())),
        "/d/untyped": (200, {}, GUIDE.encode()),
        "/moved": (301, {"location": "/d/plain"}, b""),
    }
    await read_from(rig, site, [fetch(site.url + path) for path in site.pages])
    assert set(map(material_of, rig.texts)) == {AS_MARKDOWN.format(url=site.url)}
    assert rig.texts[-1].startswith(f"From {site.url}/d/plain")


async def test_a_long_page_comes_in_parts_that_are_each_marked(rig, site):
    site.pages = {"/": "".join(f"<h2 id=s{number}>Part {number}</h2><p>{'word ' * 100}</p>" for number in range(100))}

    def reads_on(seen):
        path, offset = re.search(r'read_file "(:page-\w+)" and offset (\d+)', seen.results[0][2]).groups()
        return read(path, offset=int(offset))

    await read_from(rig, site, [fetch(site.url), fetch(f"{site.url}/#s90")], reads_on)
    first, from_fragment, second = map(material_of, rig.texts)
    parts = re.findall(r"## Part (\d+)", first + second)
    assert parts == [str(number) for number in range(len(parts))]
    assert len(first) < 16_000
    assert from_fragment.startswith("## Part 90")


async def test_no_other_host_is_asked_even_after_a_redirect(rig, site):
    with Site({"/": "Private"}) as other:
        site.pages = {
            "/away": (302, {"location": other.url}, b""),
            "/file": (302, {"location": "file:///etc/passwd"}, b""),
        }
        addresses = [other.url, f"{site.url}/away", f"{site.url}@{other.host}/", f"{site.url}/file", "docs.invalid/a"]
        await read_from(rig, site, [fetch(address) for address in addresses])
    assert not any(rig.oks)
    assert not other.asked
    assert all(f"--allow-host {other.host}" in text for text in rig.texts[:3])
    assert rig.session.environment.refused_hosts == ["docs.invalid"]
    assert "--allow-host docs.invalid" in rig.notices


async def test_the_users_proxy_is_not_asked_for_their_own_machine(rig, site, monkeypatch):
    site.pages = {"/": "<p>Here</p>"}
    with Site() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        await read_from(rig, site, fetch(site.url))
    assert material_of(rig.texts[0]) == "Here"


async def test_what_is_not_a_page_is_given_as_it_is_or_refused_with_the_reason(rig, site, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_BYTES", 100_000)
    site.pages = {
        "/a.json": (200, {"content-type": "application/json"}, b'{"a": "<b>"}'),
        "/a.png": (200, {}, picture()),
        "/a.pdf": (200, {"content-type": "application/pdf"}, b"%PDF"),
        "/bomb": (200, {"content-encoding": "gzip"}, gzip.compress(b" " * 1_000_000)),
        "/loop": (302, {"location": "/loop"}, b""),
        "/odd": "<td colspan='²'>Odd",
        "/app": "<div id=root></div>",
    }
    await read_from(rig, site, [*(fetch(site.url + path) for path in [*site.pages, "/gone"]), fetch("http://[")])
    as_json, _, pdf, bomb, loop, odd, app, gone, malformed = rig.texts
    assert material_of(as_json) == '{"a": "<b>"}'
    assert colours_of(rig.last) == [RED]
    assert "application/pdf, which cannot be read" in pdf
    assert "over the limit of 100,000 bytes" in bomb
    assert "redirects more than" in loop
    assert "The page cannot be read" in odd
    assert "drawn by a script" in app
    assert "status 404" in gone
    assert rig.oks[-1] is False, malformed
