"""A report open in Chromium."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def find_chromium():
    names = os.environ.get("PARACOUNT_BROWSER", "chromium"), "chromium-browser", "google-chrome"
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET)


def opened(browser, folder):
    return watched(browser, (folder / "report.html").as_uri())


@contextmanager
def watched(browser, address):
    """The page. Leaving the block asserts that it logged no error, opened no dialog and asked nothing of others."""
    trouble = []
    with browser.new_context(viewport={"width": 1300, "height": 900}, offline=address.startswith("file:")) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error.stack))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith((address, "data:", "blob:")) or trouble.append(sent.url))
        page.goto(address)
        yield page
    assert trouble == [], trouble


def click_point(page, figure, x, y):
    """With the mouse, at a place given in the figure's own units."""
    page.locator(figure).scroll_into_view_if_needed()
    left, top = page.locator(figure).evaluate(
        """(host, [x, y]) => {
            const box = host.getBoundingClientRect(), {xaxis, yaxis} = host._fullLayout;
            return [box.left + xaxis._offset + xaxis.d2p(x), box.top + yaxis._offset + yaxis.d2p(y)];
        }""",
        [x, y],
    )
    page.mouse.move(left, top)
    page.locator(f"{figure} .hovertext").first.wait_for()
    page.mouse.click(left, top)
