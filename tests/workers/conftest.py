import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    failures = []
    with browser.new_context() as context:
        opened = context.new_page()
        opened.on("pageerror", lambda error: failures.append(error))
        opened.on("console", lambda message: "Content Security" in message.text and failures.append(message.text))
        yield opened
    assert not failures
