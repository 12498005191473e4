"""Fixtures that open the review page in a browser."""

import shutil

import pytest
from firefox_driver import FirefoxPage, launch_firefox
from support import run_tool


@pytest.fixture(scope="module")
def browser():
    run_tool("chromium", "--version")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_page(browser, workdir):
    """Yield a function that opens review.html. The page must log no error and fetch nothing."""
    context = browser.new_context(offline=True)
    errors = []

    def open_review(width=1100, fragment="", init_script=""):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 750})
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        page.add_init_script(init_script)
        page.goto((workdir / "review.html").as_uri() + fragment)
        return page

    yield open_review
    context.close()
    assert not errors


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    name = "firefox-esr" if shutil.which("firefox-esr") else "firefox"
    run_tool(name, "--version")
    with launch_firefox(name, tmp_path_factory.mktemp("firefox")) as session:
        yield session


@pytest.fixture
def open_firefox_page(firefox, workdir):
    """Yield the equivalent of `open_page` for Firefox."""
    pages = []
    firefox.messages.clear()

    def open_review(width=1100, fragment="", init_script=""):
        page = FirefoxPage(firefox)
        pages.append(page)
        page.set_viewport_size({"width": width, "height": 750})
        page.add_init_script(init_script)
        page.goto((workdir / "review.html").as_uri() + fragment)
        return page

    yield open_review
    for page in pages:
        page.close()
    assert not firefox.messages


@pytest.fixture(params=["open_page", "open_firefox_page"], ids=["chromium", "firefox"])
def open_in_each_browser(request):
    """Return the function that opens review.html, once for each browser."""
    return request.getfixturevalue(request.param)
