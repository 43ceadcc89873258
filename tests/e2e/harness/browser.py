"""The dashboard, in the system's Chromium."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from playwright.sync_api import Browser, Locator, expect, sync_playwright

from .policy import ADMIN_TOKEN
from .process import PATIENCE

expect.set_options(timeout=1000 * PATIENCE)


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is not installed"
    with sync_playwright() as playwright:
        # Chromium refuses to start its sandbox as root.
        yield playwright.chromium.launch(executable_path=program, chromium_sandbox=os.geteuid() != 0)


class Tab:
    """A tab with a profile of its own, which notes all that the page asks for and complains of."""

    def __init__(self, browser: Browser) -> None:
        self.page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
        self.page.set_default_timeout(1000 * PATIENCE)
        self._root = ""
        self._addresses: list[str] = []
        self._complaints: list[str] = []
        self.page.context.on("request", lambda request: self._addresses.append(request.url))
        self.page.on("pageerror", lambda error: self._complaints.append(str(error)))
        self.page.on("console", lambda message: self._complaints.append(message.text))

    def open(self, admin_url: str, token: str | None = ADMIN_TOKEN) -> None:
        self._root = f"{admin_url}/"
        self.page.goto(self._root + (f"#token={quote(token)}" if token else ""))
        expect(self.page.locator("h1")).to_be_visible()

    def go(self, *parts: str, title: str | None = None) -> None:
        """Waits until every panel of the page has loaded, and none may have failed."""
        self.page.goto(f"{self._root}#/" + "/".join(quote(part, safe="") for part in parts))
        expect(self.page.locator("h1")).to_have_text(title or parts[-1], ignore_case=True)
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)
        assert "Could not load" not in self.page.locator("main").inner_text()

    def card(self, title: str) -> Locator:
        return self.page.get_by_role("region", name=title, exact=True)

    def button(self, label: str) -> Locator:
        return self.page.locator("main").get_by_role("button", name=label, exact=True)

    def confirm(self, verb: str, **fields: str) -> None:
        """Fills in the dialog that is open, and submits it."""
        dialog = self.page.get_by_role("dialog")
        for name, value in fields.items():
            dialog.locator(f"input[name={name}]").fill(value)
        dialog.get_by_role("button", name=verb, exact=True).click()

    def check_and_close(self) -> None:
        self.page.context.close()
        assert self._addresses
        assert [address for address in self._addresses if not address.startswith(self._root)] == []
        assert [address for address in self._addresses if "token=" in address or ADMIN_TOKEN in address] == []
        # Chromium logs each answer with an error status. Anything else is the page's fault.
        assert [text for text in self._complaints if not text.startswith("Failed to load resource")] == []
