"""What an agent or the user waits for with pictures, pages and the browser: python -m tests.benchmarks.seeing

The figures are medians of five, apart from the browser's start, in the sandbox. A click waits 0.6 s for late effects.
"""

import asyncio
import statistics
import time
from functools import partial
from itertools import pairwise

from l2mac_tui.environment.network.download import Downloaded
from l2mac_tui.pictures import encode
from l2mac_tui.tools.web_pages import as_markdown
from tests.benchmarks.common import bench
from tests.support.calls import background, browse, complete
from tests.support.pictures import noise, picture, saved

PAGE = '<button onclick="this.textContent += 1" aria-label=Add>0</button>'
SECTION = '<h2 id="a">Heading</h2><p>Some <b>words</b> of text, and <a href="/b">a link</a> to more of them.</p>' * 10


def seconds(work):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return f"{statistics.median(times):.2f} s"


async def measure_browser(rig):
    rig.project({"index.html": PAGE})
    clicks = [browse(("click", "Add", str(number))) for number in range(5)]
    screenshots = [browse(("screenshot", "", str(number))) for number in range(5)]
    serve = background("python3 -m http.server 8123")
    await rig.run(serve, browse(("open", "localhost:8123")), *clicks, *screenshots, complete(), sandbox=True)
    assert all(rig.oks)
    await rig.close()
    _, opening, *turns = (later.time - earlier.time for earlier, later in pairwise(rig.server.requests))
    print(f"a turn that starts the browser and opens a page: {opening:.2f} s")
    print(f"one with a click: {statistics.median(turns[:5]):.2f} s")
    print(f"one with a screenshot: {statistics.median(turns[5:]):.2f} s")


if __name__ == "__main__":
    print("a PNG of 2880x1800:", seconds(partial(encode, picture(2880, 1800))))
    print("a JPEG of 4000x3000:", seconds(partial(encode, saved(noise(4000, 3000), "JPEG"))))
    page = Downloaded("http://localhost/", "text/html", None, (SECTION * 500).encode())
    print("a page of 0.5 MB:", seconds(partial(as_markdown, page)))
    with bench() as rig:
        asyncio.run(measure_browser(rig))
