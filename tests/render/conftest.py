"""Browser and external program fixtures. A missing program skips the test, unless EVALREPORT_REQUIRE_TOOLS is set."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from selenium import webdriver


@pytest.fixture(scope="session")
def find_program():
    """A function that returns a program's path, from EVALREPORT_<NAME> or from PATH."""

    def find_executable(name):
        variable = f"EVALREPORT_{name.upper().replace('-', '_')}"
        if path := os.environ.get(variable) or shutil.which(name):
            return path
        skip_or_fail = pytest.fail if os.environ.get("EVALREPORT_REQUIRE_TOOLS") else pytest.skip
        return skip_or_fail(f"put {name} on the PATH, or set {variable} to its path")

    return find_executable


@pytest.fixture(scope="module")
def browser(find_program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=find_program("chromium"), args=["--disable-background-networking"]
        )


@pytest.fixture
def open_page(browser):
    """A factory of Chromium pages. The test fails if a page logs an error or makes an external request."""
    problems, contexts = [], []

    def block_external_request(route):
        problems.append(f"requested {route.request.url}")
        route.abort()

    def create_page(**options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.route(re.compile(r"^(?!http://127\.0\.0\.1:)https?:"), block_external_request)
        page.on("pageerror", lambda error: problems.append(f"{page.url}: {error}"))
        page.on("dialog", lambda dialog: problems.append("a dialog opened") or dialog.dismiss())
        page.on(
            "console",
            lambda message: message.type == "error" and problems.append(f"{message.location['url']}: {message.text}"),
        )
        return page

    yield create_page
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture(scope="module")
def firefox(find_program):
    """A Selenium driver of headless Firefox, 1280 pixels wide."""
    options = webdriver.FirefoxOptions()
    options.binary_location = str(Path(find_program("firefox")).resolve())
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(find_program("geckodriver"))) as driver:
        driver.set_window_size(1280, 900)
        yield driver
