"""Build review pages from synthetic outcomes, and read their state in either browser."""

import os

import numpy as np
from firefox_driver import wait_until
from support import encode_with_pillow

from quantize.batch.outcome import Outcome
from quantize.batch.preview import Preview
from quantize.formats.header import OriginalFile
from quantize.review.collect import Review
from quantize.review.write import save_page


def make_outcome(name, score=80, preview=None, output_bytes=500):
    """Return the outcome of a written file of 1,000 bytes. The default preview is a still image."""
    if preview is None:
        image = OriginalFile("png", encode_with_pillow(np.zeros((600, 900, 3), np.uint8)))
        preview = Preview(image, image, is_animated=False, remarks=())
    sizes = {"input_bytes": 1000, "output_bytes": output_bytes}
    return Outcome(name, status="written", changed=True, score=score, preview=preview, **sizes)


def save_review(outcomes):
    """Write review.html in the working directory."""
    review = Review()
    for outcome in outcomes:
        review.add_outcome(outcome)
    save_page(review, "review.html", is_dry_run=False, config=None)


def get_listed_names(page):
    names = page.evaluate("[...document.querySelectorAll('.name')].map((name) => name.innerText)")
    return [os.path.basename(name) for name in names]


def wait_for_expression(page, expression):
    wait_until(lambda: page.evaluate(expression), expression)


def wait_for_image(page):
    wait_for_expression(page, "!!document.querySelector('dialog[open] #stage[aria-busy=false]')")
