"""The review page's filter, address and history, in Chromium and Firefox."""

import unicodedata

import pytest
from firefox_driver import wait_until
from page_support import (
    get_listed_names,
    make_outcome,
    save_review,
    wait_for_expression,
    wait_for_image,
)

from quantize.batch.outcome import Outcome

# It has the characters that delimit a fragment's parameters, and markup.
SPECIAL_NAME = "cat #2 & 100%+é=<b>.png"
SORT_BY_NAME = "[data-sort=name] button"


@pytest.fixture
def review_page(workdir):
    names = ["cat 1.png", SPECIAL_NAME, "dog.png"]
    save_review([*map(make_outcome, names), Outcome("kept.png", status="kept")])


def wait_for_file(page, name):
    wait_until(lambda: page.inner_text("#title") == name, name)
    wait_for_image(page)


def wait_for_list(page):
    wait_for_expression(page, "!document.querySelector('dialog').open")
    wait_for_expression(page, "!location.hash.includes('file=')")


def select_status(page, status):
    page.type("#status", status)
    wait_for_expression(page, f"document.getElementById('status').value === {status!r}")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cat.png", " cat "),
        (unicodedata.normalize("NFD", "café.png"), "CAFÉ"),
        ("café.png", unicodedata.normalize("NFD", "café")),
    ],
    ids=["spaces", "nfd-name", "nfd-filter"],
)
def test_filter_ignores_outer_spaces_and_normalization(workdir, open_in_each_browser, name, text):
    save_review([make_outcome(name), make_outcome("dog.png")])
    page = open_in_each_browser()
    page.type("#search", text)
    assert get_listed_names(page) == [name]


def test_address_restores_file_sort_and_filter(review_page, open_in_each_browser):
    page = open_in_each_browser()
    page.type("#search", "cat")
    select_status(page, "written")
    page.click(SORT_BY_NAME)
    page.click(SORT_BY_NAME)
    page.click("button.name")
    wait_for_file(page, "cat 1.png")
    page.keyboard.press("n")
    wait_for_file(page, SPECIAL_NAME)
    fragment = page.evaluate("location.hash")

    def check_restored(page):
        wait_for_file(page, SPECIAL_NAME)
        page.go_back()
        wait_for_list(page)
        assert get_listed_names(page) == ["cat 1.png", SPECIAL_NAME]
        assert page.evaluate("document.getElementById('search').value") == "cat"
        assert page.evaluate("document.getElementById('status').value") == "written"
        assert page.inner_text("[aria-sort=descending]").strip() == "File"

    assert fragment
    page.reload()
    check_restored(page)
    check_restored(open_in_each_browser(fragment=fragment))


def test_back_closes_viewer_and_forward_reopens_it(review_page, open_in_each_browser):
    page = open_in_each_browser()
    page.click("button.name")
    wait_for_file(page, "cat 1.png")
    assert "file=" in page.evaluate("location.hash")
    page.keyboard.press("n")
    page.go_back()
    wait_for_list(page)
    page.go_forward()
    wait_for_file(page, SPECIAL_NAME)
    history_length = page.evaluate("history.length")
    page.keyboard.press("Escape")
    wait_for_list(page)
    page.click("button.name")
    wait_for_file(page, "cat 1.png")
    assert page.evaluate("history.length") == history_length


def test_status_control_matches_rows_after_back_and_forward(review_page, open_in_each_browser):
    page = open_in_each_browser()
    url = page.evaluate("location.href")
    page.goto("about:blank")
    page.goto(url)
    select_status(page, "kept")
    page.go_back()
    wait_for_expression(page, "location.href === 'about:blank'")
    page.go_forward()
    wait_for_expression(page, "!!document.querySelector('.name')")
    assert page.evaluate("document.getElementById('status').value") == "kept"
    assert get_listed_names(page) == ["kept.png"]


def test_unknown_address_values_are_ignored(review_page, open_in_each_browser):
    page = open_in_each_browser(fragment='#file=gone.png&sort="]&status=gone&filter=cat')
    assert get_listed_names(page) == ["cat 1.png", SPECIAL_NAME]
    assert page.evaluate("location.hash") == "#filter=cat"
    page.evaluate("location.hash = 'file=dog.png'")
    wait_for_file(page, "dog.png")


def test_viewer_shows_position_and_list_follows(workdir, open_in_each_browser):
    preview = make_outcome("").preview
    save_review(make_outcome(f"{number}.png", preview=preview) for number in range(1, 211))
    # The list renders 200 rows at first, so the next file has no row yet.
    page = open_in_each_browser(fragment="#file=200.png")
    assert page.inner_text("#position") == "200 of 210"
    page.keyboard.press("n")
    wait_for_file(page, "201.png")
    assert page.inner_text("#position") == "201 of 210"
    page.keyboard.press("Escape")
    wait_for_list(page)
    wait_for_expression(page, "document.activeElement.textContent === '201.png'")
    assert 0 <= page.evaluate("document.activeElement.getBoundingClientRect().top") < 750
