"""The numbers and notices at the top of the review page."""

import itertools
import re
import shutil

from page_support import get_listed_names, make_outcome, save_review
from support import encode_with_pillow

from quantize.batch.preview import Preview
from quantize.formats.header import OriginalFile
from quantize.review.collect import Review


def make_sized_outcome(score, byte_count):
    """Return an outcome whose preview is padded to `byte_count` bytes."""
    image = make_outcome("").preview.before
    padded = OriginalFile("png", image.data.ljust(byte_count // 2, b"\0"))
    return make_outcome(f"{score}.png", score, Preview(padded, padded, False, ()))


def get_totals(page):
    labels = page.locator(".totals dt").all_inner_texts()
    return dict(zip(labels, page.locator(".totals dd").all_inner_texts(), strict=True))


def get_color(page, selector):
    return page.eval_on_selector(selector, "element => getComputedStyle(element).color")


def test_retained_previews_are_the_lowest_ranked_in_any_run_order(monkeypatch):
    monkeypatch.setattr("quantize.review.collect.MAX_PREVIEW_BYTES", 100_000)
    sizes = {10: 40_000, 20: 40_000, 30: 40_000, 40: 10_000, 50: 10_000}
    for outcomes in itertools.permutations(itertools.starmap(make_sized_outcome, sizes.items())):
        review = Review()
        for outcome in outcomes:
            review.add_outcome(outcome)
        assert [row.rank for row in review.list_rows() if row.outcome.preview] == [10, 20]


def test_notice_accounts_for_oversized_previews(workdir, open_page, monkeypatch):
    monkeypatch.setattr("quantize.review.collect.MAX_PREVIEW_BYTES", 100_000)
    monkeypatch.setattr("quantize.review.collect.MAX_SINGLE_PREVIEW_BYTES", 200_000)
    sizes = {10: 300_000, 20: 60_000, 30: 60_000, 40: 10_000}
    save_review(itertools.starmap(make_sized_outcome, sizes.items()))
    page = open_page()
    assert len(get_listed_names(page)) == 4
    assert page.locator("button.name").all_inner_texts() == ["20.png"]
    assert "1 result is too large" in page.inner_text("header")
    assert "only the worst 1 of 3 other results" in page.inner_text("header")


def test_dry_run_counts_match_terminal_summary(cli, workdir, bird, open_page):
    (workdir / "assets").mkdir()
    shutil.copy("bird.png", "assets/bird.png")
    (workdir / "assets/small.jpg").write_bytes(encode_with_pillow(bird, "JPEG", quality=20))
    output = cli("assets -o out/ --quality 70 --check --compare review.html", 1).out
    assert "1 would change" in output
    assert "1 kept" in output
    [(saved_bytes, percentage)] = re.findall(r"bytes, ([\d,]+) saved \((\d+%)\)", output)
    totals = get_totals(open_page())
    assert (totals["Would change"], totals["Kept"]) == ("1", "1")
    assert totals["Saved"] == f"{int(saved_bytes.replace(',', '')) / 1000:.1f} kB {percentage}"


def test_growth_is_marked_in_row_and_totals(workdir, open_page):
    save_review([make_outcome("grown.png", output_bytes=2280)] * 2)
    page = open_page()
    totals = get_totals(page)
    assert "Saved" not in totals
    assert totals["Grew by"] == "2.6 kB 128%"
    assert page.inner_text("tbody .bad") == "+128%\nlarger"
    assert get_color(page, "tbody .bad") == get_color(page, "dd.bad") != get_color(page, "h1")


def test_grown_file_is_counted_despite_overall_saving(workdir, open_page):
    save_review([make_outcome("grown.png", output_bytes=1100), make_outcome("shrunk.png")])
    page = open_page()
    totals = get_totals(page)
    assert (totals["Saved"], totals["Files that grew"]) == ("400 Bytes 20%", "1")
    assert page.locator("tbody .bad").count() == 1
