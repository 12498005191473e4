"""User-supplied strings reach the review page as text, never as markup."""

import html
import json
import re

import pytest

from quantize.batch.outcome import Outcome
from quantize.review.collect import Review
from quantize.review.write import save_page

MARKUP = '</script></code><!--<b title="x">it\'s &amp; bold</b>'


def render_page(directory, outcome, config=None):
    review = Review()
    review.add_outcome(outcome)
    path = directory / "review.html"
    save_page(review, str(path), is_dry_run=False, config=config)
    return path.read_text("utf-8")


def test_config_path_is_escaped(tmp_path):
    page = render_page(tmp_path, Outcome("a.png"), config=MARKUP)
    assert MARKUP not in page
    [escaped_path] = re.findall(r"Settings from <code>([^<]*)</code>", page)
    assert html.unescape(escaped_path) == MARKUP


@pytest.mark.parametrize(
    ("outcome", "key"),
    [
        (Outcome(MARKUP), "name"),
        (Outcome("a.png", error=MARKUP), "reason"),
        (Outcome("a.png", status="skipped", note=MARKUP), "reason"),
    ],
    ids=["input", "error", "note"],
)
def test_outcome_string_cannot_close_the_json_element(tmp_path, outcome, key):
    page = render_page(tmp_path, outcome)
    assert MARKUP not in page
    [records] = re.findall(r'id="files">([^<]*)</script>', page)
    assert json.loads(records)[0][key] == MARKUP
