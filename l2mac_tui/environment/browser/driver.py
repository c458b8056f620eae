"""Drives the browser, as a process of its own inside an agent's environment. It imports nothing of ours.

Its output is a socket. It reads a list of steps from there as a line of JSON, and answers as `client.Seen` says.
"""

import base64
import json
import os
import re
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

if __name__ == "__main__":
    sys.path.append(sys.argv[1])

from playwright.sync_api import (
    BrowserContext,
    ConsoleMessage,
    Dialog,
    Error,
    FloatRect,
    Locator,
    Page,
    Request,
    Response,
    sync_playwright,
)

_ACTION_MS = 3000
_LOADING_MS = 30_000  # a development server compiles a page when it is first asked for
_QUIET_SECONDS = 0.15
_DELAYED_EFFECT_SECONDS = 0.6
_LONGEST_SETTLING_SECONDS = 3
_INPUTS = ("click", "type", "select", "press")
_POLL_MS = 30
_PHONE_WIDTH = 500
_TALLEST_SCREENSHOT = 1568
_LONGEST_TYPED_TEXT = 200  # a longer one is pasted
_LONGEST_MESSAGE = 20_000  # the other end shortens them, once it has cut out the secrets
_MOST_MESSAGES = 12
_NAMED_SIZES = {"phone": "375x667", "mobile": "375x667", "tablet": "768x1024", "desktop": "1280x720"}
_REFERENCE = re.compile(r"\[?(?:ref=)?((?:f\d+)?e\d+)\]?|.*\[ref=((?:f\d+)?e\d+)\].*")
_ROLE_AND_NAME = re.compile(r'''([a-z]+) "(.*)"''')
_NAME_AND_POSITION = re.compile(r"(.+) #([1-9]\d{0,2})")
_LINK = re.compile(r"^( *- /url: )(.*)$", re.MULTILINE)
_CLICKABLE_ROLES = ("button", "link", "checkbox", "radio", "tab", "menuitem", "option", "switch")
_TYPED_KINDS = ("", "text", "search", "email", "password", "tel", "url")
_NOISE = re.compile(r" \[cursor=pointer\]| \[active\]")
# Chromium calls these by itself, as with the fields of each form. They would be taken for hosts that a page needs.
_ITS_OWN_HOSTS = (
    "update.googleapis.com", "content-autofill.googleapis.com", "passwordsleakcheck-pa.googleapis.com",
    "optimizationguide-pa.googleapis.com", "safebrowsing.googleapis.com", "clientservices.googleapis.com",
    "android.clients.google.com", "clients2.google.com", "mtalk.google.com", "*.gvt1.com",
)  # fmt: skip
_SWITCHES = ["--host-resolver-rules=" + ", ".join(f"MAP {host} ~NOTFOUND" for host in _ITS_OWN_HOSTS)]

# With only a loopback interface, the browser says that it is offline, and some libraries then send no request.
_ALWAYS_ONLINE = 'Object.defineProperty(Navigator.prototype, "onLine", { get: () => true });'
_LAYOUT = """() => {
  const width = document.documentElement.clientWidth;
  const name = (e) => e.localName + (e.id ? "#" + e.id : e.classList.length ? "." + e.classList[0] : "");
  const sticksOut = (e) => e.getBoundingClientRect().right > width + 1;
  const outermost = [...document.querySelectorAll("body *")].filter((e) => sticksOut(e) && !sticksOut(e.parentElement));
  return {
    width, pageWidth: document.documentElement.scrollWidth, pageHeight: document.documentElement.scrollHeight,
    top: scrollY, wide: outermost.slice(0, 3).map(name), hasViewport: !!document.querySelector("meta[name=viewport]"),
  };
}"""
_READABLE_TEXT = """() => [
  document.documentElement.innerText,
  ...[...document.querySelectorAll("input:not([type=password], [type=hidden]), textarea")].map((e) => e.value),
].join("\\n")"""


class StepFailed(Exception):
    pass


class Driver:
    def __init__(self, context: BrowserContext) -> None:
        self._context = context
        self._loading: set[Request] = set()
        self._last_activity = 0.0
        self._window = (1280, 720)
        self._prompts_answer = ""
        self._notes: list[str] = []
        self._errors: Counter[str] = Counter()
        self._failed_requests: Counter[str] = Counter()
        self._screenshots: list[dict[str, str]] = []
        context.set_default_timeout(_ACTION_MS)
        context.set_default_navigation_timeout(_LOADING_MS)
        context.add_init_script(_ALWAYS_ONLINE)
        context.on("page", self._on_page)
        context.on("console", self._on_console)
        context.on("dialog", self._on_dialog)
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_request_ended)
        context.on("requestfailed", self._on_request_failed)

    @property
    def _page(self) -> Page:
        """Return the newest tab, as a user would see it. One that a download has opened stays blank."""
        tabs = self._context.pages or [self._context.new_page()]
        page = next((tab for tab in reversed(tabs) if tab.url != "about:blank"), tabs[0])
        width, height = self._window
        if page.viewport_size != {"width": width, "height": height}:
            page.set_viewport_size({"width": width, "height": height})
        return page

    @property
    def _has_page(self) -> bool:
        return not self._page.url.startswith(("about:", "chrome-error:"))

    def answer(self, steps: list[dict[str, str]]) -> dict[str, Any]:
        failure = self._take(steps)
        heading = "No page is open."
        outline = ""
        try:
            if self._has_page:
                heading = self._heading()
                outline = self._outline()
        except Error as error:
            self._notes.append(f"The page cannot be read: {_reason(error)}")
        answer = {
            "failure": failure,
            "notes": self._notes[-_MOST_MESSAGES:],
            "url": self._page.url,
            "heading": heading,
            "outline": outline,
            "errors": _listed(self._errors),
            "failed_requests": _listed(self._failed_requests),
            "screenshots": self._screenshots,
        }
        self._notes = []
        self._errors.clear()
        self._failed_requests.clear()
        self._screenshots = []
        return answer

    def _take(self, steps: list[dict[str, str]]) -> str:
        """Take the steps until one fails. Return why it did."""
        actions: dict[str, Callable[[str, str], None]] = {
            "open": self._open,
            "click": self._click,
            "type": self._type,
            "select": self._select,
            "press": self._press,
            "resize": self._resize,
            "screenshot": self._screenshot,
        }
        for number, step in enumerate(steps, 1):
            action = step["action"]
            try:
                if action not in ("open", "resize") and not self._has_page:
                    raise StepFailed("no page is open")
                actions[action](step["target"].strip(), step["text"])
                # What a user does last may take effect after a delay, as a search does while they type.
                is_last_input = action in _INPUTS and not any(later["action"] in _INPUTS for later in steps[number:])
                if is_last_input:
                    self._settle(_DELAYED_EFFECT_SECONDS)
                elif action not in ("type", "screenshot"):
                    self._settle()
            except (StepFailed, Error) as error:
                with suppress(Error):
                    self._settle()
                return (
                    f"Step {number} ({action} {step['target'][:_LONGEST_MESSAGE]}".strip()
                    + f") failed: {_reason(error)}."
                )
        return ""

    def _settle(self, least_seconds: float = _QUIET_SECONDS) -> None:
        """Wait until the page has stopped loading things. A request that stays open is waited for only once."""
        self._last_activity = time.monotonic() + least_seconds - _QUIET_SECONDS
        deadline = time.monotonic() + _LONGEST_SETTLING_SECONDS
        while self._loading or time.monotonic() < self._last_activity + _QUIET_SECONDS:
            is_navigating = any(request.is_navigation_request() for request in self._loading)
            if time.monotonic() > deadline + is_navigating * _LOADING_MS / 1000:
                self._notes += [
                    f"Still waiting for {request.method} {request.url[:_LONGEST_MESSAGE]}" for request in self._loading
                ]
                self._loading.clear()
                return
            self._pause()

    def _pause(self) -> None:
        with suppress(Error):  # the tab may have closed itself
            self._page.wait_for_timeout(_POLL_MS)

    # The actions

    def _open(self, target: str, text: str) -> None:
        address = target or text.strip()
        if address.startswith(("/", "?", "#")) and self._page.url.startswith("http"):
            address = urljoin(self._page.url, address)
        elif re.match(r"localhost\b|[\w.-]+:\d+(/|$)", address):
            address = f"http://{address}"
        if not address.lower().startswith(("http://", "https://")):
            raise StepFailed("give an address such as http://localhost:8000/. Files must be served")
        self._page.goto(address)

    def _click(self, target: str, text: str) -> None:
        self._prompts_answer = text if target else ""
        self._find(target or text, for_typing=False).click(no_wait_after=True)

    def _type(self, target: str, text: str) -> None:
        """Replace a field's text. Keys are pressed one by one where that can matter to the page."""
        if not target:
            self._page.keyboard.type(text)
            return
        field = self._find(target, for_typing=True)
        kind = (field.get_attribute("type") or "").lower()
        if kind in _TYPED_KINDS and "\n" not in text and len(text) <= _LONGEST_TYPED_TEXT:
            field.clear()
            self._page.keyboard.type(text)
        else:
            field.fill(text)

    def _select(self, target: str, text: str) -> None:
        self._find(target, for_typing=True).select_option(text)

    def _press(self, target: str, text: str) -> None:
        key = "+".join(_key_name(part) for part in (text or target).split("+"))
        if target and text:
            self._find(target, for_typing=True).focus()
        self._page.keyboard.press(key)

    def _resize(self, target: str, text: str) -> None:
        wanted = (text or target).strip().lower()
        numbers = [int(number) for number in re.findall(r"\d+", _NAMED_SIZES.get(wanted, wanted))]
        if len(numbers) == 1:
            numbers.append(self._window[1])
        if len(numbers) != 2 or not all(100 <= number <= 4000 for number in numbers):
            raise StepFailed("give a size such as 375x667, from 100 to 4000 each way")
        width, height = numbers
        self._window = (width, height)

    def _screenshot(self, target: str, text: str) -> None:
        """Show one element, or else the page from where it is scrolled to, as far as a model can make it out."""
        page = self._page
        width, _ = self._window
        shows = page.url[:_LONGEST_MESSAGE]
        if target and target.lower() not in ("page", "full", "full page"):
            shows += f", in a window {width} wide"
            png = self._find(target, for_typing=False).screenshot(animations="disabled")
        else:
            layout = page.evaluate(_LAYOUT)
            below = layout["pageHeight"] - layout["top"]
            clip: FloatRect = {"x": 0, "y": layout["top"], "width": width, "height": min(below, _TALLEST_SCREENSHOT)}
            png = page.screenshot(full_page=True, clip=clip, animations="disabled", timeout=_LOADING_MS)
            if below > _TALLEST_SCREENSHOT:
                shows += "; the page goes on below"
        readable = [page.aria_snapshot(mode="ai")]  # this also has what is in frames and shadow roots
        readable.append(page.evaluate(_READABLE_TEXT))
        self._screenshots.append({"png": base64.b64encode(png).decode(), "shows": shows, "text": "\n".join(readable)})

    # Finding an element

    def _find(self, target: str, *, for_typing: bool) -> Locator:
        """Return the one visible element that the target means. It may still be on its way."""
        if not target:
            raise StepFailed("it needs a target")
        deadline = time.monotonic() + _ACTION_MS / 1000
        while time.monotonic() < deadline:
            for candidate in self._candidates(target, for_typing=for_typing):
                matches = _count(candidate)
                if matches == 1:
                    return candidate
                if matches:
                    raise StepFailed(
                        f"{matches} elements have that name. Give a ref, or a position as in '{target} #1'"
                    )
            if _REFERENCE.fullmatch(target):
                raise StepFailed("the page no longer has that ref. Take one from the outline below, or give a name")
            self._pause()
        raise StepFailed("nothing that is visible has that name")

    def _candidates(self, target: str, *, for_typing: bool) -> list[Locator]:
        """Return the ways to read a target, the likeliest first."""
        page: Any = self._page  # a role that comes from the model is any text
        reference = _REFERENCE.fullmatch(target)
        if reference:
            return [page.locator(f"aria-ref={reference[1] or reference[2]}")]
        candidates = []
        as_in_outline = _ROLE_AND_NAME.fullmatch(target)
        if as_in_outline:
            candidates.append(page.get_by_role(as_in_outline[1], name=as_in_outline[2], exact=True))
        for exact in (True, False):
            fields = page.get_by_label(target, exact=exact).or_(page.get_by_placeholder(target, exact=exact))
            for role in ("textbox", "combobox"):
                fields = fields.or_(page.get_by_role(role, name=target, exact=exact))
            if for_typing:
                candidates.append(fields.and_(page.locator("input, textarea, select, [contenteditable], [role]")))
                continue
            candidates += [page.get_by_role(role, name=target, exact=exact) for role in _CLICKABLE_ROLES]
            candidates += [fields, page.get_by_text(target, exact=exact)]
        visible = [candidate.filter(visible=True) for candidate in candidates]
        numbered = _NAME_AND_POSITION.fullmatch(target)  # "Order #2" is first taken for a whole name
        if numbered:
            visible += [each.nth(int(numbered[2]) - 1) for each in self._candidates(numbered[1], for_typing=for_typing)]
        return visible

    # What is reported

    def _outline(self) -> str:
        outline = _NOISE.sub("", self._page.aria_snapshot(mode="ai"))
        url = self._page.url
        site = urljoin(url, "/").removesuffix("/")

        def as_path(link: re.Match[str]) -> str:
            """Playwright gives addresses relative to the page, so a link to the page itself would look broken."""
            with suppress(ValueError):
                address = urljoin(url, link[2].strip('"'))
                if address.startswith(f"{site}/") and not link[2].startswith('"#'):
                    return link[1] + address.removeprefix(site)
            return link[0]

        return _LINK.sub(as_path, outline) or "[The page is blank.]"

    def _heading(self) -> str:
        page = self._page
        width, height = self._window
        heading = f"{page.title()[:_LONGEST_MESSAGE]} ({page.url[:_LONGEST_MESSAGE]}, {width}x{height})".strip()
        layout = page.evaluate(_LAYOUT)
        if layout["pageWidth"] > layout["width"] + 1:
            heading += f"\nThe page is {layout['pageWidth']} px wide, so it scrolls sideways."
            if layout["wide"]:
                heading += f" These stick out: {', '.join(layout['wide'])[:_LONGEST_MESSAGE]}."
        if width <= _PHONE_WIDTH and not layout["hasViewport"]:
            heading += "\nIt has no viewport meta tag, so a real phone would show it zoomed out."
        return heading

    def _on_page(self, page: Page) -> None:
        if len(self._context.pages) > 1:
            self._notes.append("A new tab has opened.")
        page.on("pageerror", lambda error: self._errors.update([_script_error(error)]))
        page.on(
            "download", lambda download: self._notes.append(f"It offered a download: {download.suggested_filename}")
        )

    def _on_console(self, message: ConsoleMessage) -> None:
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self._errors[message.text[:_LONGEST_MESSAGE]] += 1

    def _on_dialog(self, dialog: Dialog) -> None:
        self._notes.append(f"Accepted a dialog ({dialog.type}): {dialog.message[:_LONGEST_MESSAGE]}")
        with suppress(Error):
            dialog.accept(self._prompts_answer or dialog.default_value)

    def _on_request(self, request: Request) -> None:
        if request.resource_type not in ("eventsource", "websocket", "media"):
            self._loading.add(request)

    def _on_request_ended(self, request: Request) -> None:
        self._loading.discard(request)
        self._last_activity = max(self._last_activity, time.monotonic())

    def _on_response(self, response: Response) -> None:
        if response.status >= 400:
            self._note_failure(response.request, str(response.status))

    def _on_request_failed(self, request: Request) -> None:
        self._on_request_ended(request)
        if request.failure != "net::ERR_ABORTED":  # the page itself has gone on to something else
            self._note_failure(request, request.failure or "failed")

    def _note_failure(self, request: Request, why: str) -> None:
        if not request.url.endswith("/favicon.ico"):
            self._failed_requests[f"{request.method} {request.url[:_LONGEST_MESSAGE]}: {why}"] += 1


def _count(locator: Locator) -> int:
    try:
        return locator.count()
    except Error:  # the page is being replaced, or the ref is of one that has gone
        return 0


def _key_name(name: str) -> str:
    usual = {"ctrl": "Control", "esc": "Escape", "return": "Enter", "down": "ArrowDown", "up": "ArrowUp"}
    name = name.strip() or name
    if len(name) <= 1:
        return name
    return usual.get(name.lower(), name[0].upper() + name[1:])


def _script_error(error: Error) -> str:
    text = f"Uncaught {error.name or 'error'}: {error.message}"
    places = [line.strip() for line in (error.stack or "").split("\n") if line.strip().startswith("at ")]
    return " ".join([text, *places[:1]])[:_LONGEST_MESSAGE]


def _reason(error: Exception) -> str:
    """Return the first line of an error and, from Playwright's log, what it was waiting for."""
    first, *log = str(error).split("\n")
    reason = re.sub(r"^\w+\.\w+: (Error: )?", "", first)
    obstacles = [line for line in log if re.search("intercepts|element is (not|outside)|did not find", line)]
    if obstacles:
        reason = obstacles[-1].strip(" -")
    return reason.rstrip(".")[:_LONGEST_MESSAGE]


def _listed(messages: Counter[str]) -> list[str]:
    lines = [text if times == 1 else f"{text} ({times} times)" for text, times in messages.items()]
    if len(lines) <= _MOST_MESSAGES:
        return lines
    return [*lines[:_MOST_MESSAGES], f"… and {len(lines) - _MOST_MESSAGES} more"]


def main(program: str) -> None:
    channel = socket.socket(fileno=os.dup(1)).makefile("rw", encoding="utf-8", errors="replace")
    # Playwright's own process would inherit the socket, and make it one that does not block.
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=program, args=_SWITCHES)
            driver = Driver(browser.new_context(accept_downloads=False))
            while request := channel.readline():
                answer = driver.answer(json.loads(request))
                print(json.dumps(answer, ensure_ascii=False), file=channel, flush=True)
    except Exception as error:
        print(error, file=channel, flush=True)


if __name__ == "__main__":
    main(sys.argv[2])
