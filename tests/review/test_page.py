"""The review page, opened from disk in Chromium."""

import base64
import os
import re
import shutil

import numpy as np
import pytest
from page_support import get_listed_names, wait_for_image
from PIL import Image
from support import (
    encode_with_pillow,
    make_cutout,
    normalize_rgba,
    read_with_pillow,
    snapshot_directory,
    write_video,
)

from quantize.batch.outcome import Outcome
from quantize.review.collect import Review
from quantize.review.write import save_page


@pytest.fixture
def assets(workdir, photo, bird):
    """Write a directory with two images, a damaged one and a JPEG."""
    directory = workdir / "assets"
    directory.mkdir()
    (directory / "cat.png").write_bytes(encode_with_pillow(photo))
    (directory / "disc.png").write_bytes(encode_with_pillow(make_cutout(bird // 4)))
    (directory / "broken.png").write_bytes(encode_with_pillow(bird)[:200])
    (directory / "photo.jpg").write_bytes(encode_with_pillow(bird, "JPEG"))
    return directory


def extract_images(path):
    """Return the image files embedded in the page at `path`, keyed by element id."""
    matches = re.findall(r'id="(\w+-\d+)">data:[^,]+,([^<]+)', path.read_text("utf-8"))
    return {name: base64.b64decode(text) for name, text in matches}


def capture_stage_center(page):
    screenshot = read_with_pillow(page.locator("#stage").screenshot(), "RGB")
    row, column = np.array(screenshot.shape[:2]) // 2
    return screenshot[row - 100 : row + 100, column + 20 : column + 220]


def test_list_is_ordered_by_rank_and_supports_sort_and_filter(cli, assets, open_page):
    cli("assets --in-place -k 16 --compare review.html", 1)
    page = open_page()
    assert get_listed_names(page) == ["broken.png", "cat.png", "disc.png", "photo.jpg"]
    assert "damaged" in page.inner_text("tbody")
    assert "cannot hold a palette" in page.inner_text("tbody")
    page.click("text=After >> nth=1")
    assert get_listed_names(page)[:2] == ["disc.png", "cat.png"]
    page.fill("#search", "CAT")
    assert get_listed_names(page) == ["cat.png"]
    page.fill("#search", "")
    page.select_option("#status", "skipped")
    assert get_listed_names(page) == ["photo.jpg"]


def test_dry_run_writes_no_image_and_embeds_actual_output(cli, assets, workdir):
    (assets / "broken.png").unlink()
    originals = snapshot_directory(assets)
    command = "assets --in-place --quality 70 --compare review.html"
    cli(f"{command} --check", 1)
    assert snapshot_directory(assets) == originals
    previewed = extract_images(workdir / "review.html")
    cli(command)
    assert extract_images(workdir / "review.html") == previewed
    assert originals["cat.png"] in previewed.values()
    assert (assets / "cat.png").read_bytes() in previewed.values()
    # The disc hides noise under its transparent pixels, which the page leaves out.
    np.testing.assert_array_equal(
        read_with_pillow(previewed["before-1"]),
        normalize_rgba(read_with_pillow(originals["disc.png"])),
    )
    np.testing.assert_array_equal(
        read_with_pillow(previewed["after-1"]),
        normalize_rgba(read_with_pillow(assets / "disc.png")),
    )


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "TIFF"])
def test_page_omits_private_metadata(cli, workdir, bird, format):
    exif = Image.Exif()
    exif[0x013B] = "SECRET"
    exif[0x0112] = 6
    (workdir / "a.img").write_bytes(encode_with_pillow(bird[:64], format, exif=exif))
    cli("a.img -o b.png -k 200 --metadata keep --compare review.html")
    images = extract_images(workdir / "review.html")
    assert len(images) == 2
    assert not any(b"SECRET" in data for data in images.values())


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "TIFF"])
def test_before_and_after_have_same_orientation(cli, workdir, bird, open_page, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    (workdir / "a.img").write_bytes(encode_with_pillow(bird[:64], format, exif=exif))
    cli("a.img -o b.png --compare review.html")
    page = open_page()
    wait_for_image(page)
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert widths == [64, 64]


def test_viewer_opens_at_max_error_and_handles_keys(cli, workdir, open_page):
    pixels = np.full((600, 900, 3), 250, np.uint8)
    pixels[:, :100] = 0
    pixels[500:508, 800:840] = 255, 160, 160
    (workdir / "a.png").write_bytes(encode_with_pillow(pixels))
    cli("a.png bird.png -o out/ --palette bw --compare review.html")
    page = open_page()
    page.fill("#search", "a.png")
    page.locator("button.name").press("Enter")
    wait_for_image(page)
    assert page.locator("#palette span").count() == 2
    page.keyboard.press("f")
    assert (capture_stage_center(page) == 255).all()
    page.keyboard.press("f")
    # Only nearest-neighbour zoom renders exactly the source's two colours.
    colors = np.unique(capture_stage_center(page).reshape(-1, 3), axis=0)
    assert colors.tolist() == [[250, 250, 250], [255, 160, 160]]
    page.keyboard.press("e")
    assert (capture_stage_center(page) == 255).all(axis=2).any()
    page.keyboard.press("+")
    assert page.inner_text("#zoom") == "800%"
    page.keyboard.press("b")
    assert page.inner_text("#background") == "light"
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.textContent") == "a.png"


def test_video_plays_side_by_side(cli, scenes, open_page):
    write_video("a.mp4", scenes, rate=10)
    cli("a.mp4 --compare review.html")
    page = open_page()
    wait_for_image(page)
    before, after = (page.locator(name).bounding_box() for name in ("#before", "#after"))
    assert before["x"] + before["width"] <= after["x"]
    first = page.screenshot()
    assert any(page.screenshot() != first for _ in range(20))


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids these characters")
def test_file_names_are_escaped_and_fit_narrow_viewport(cli, open_page):
    name = "<img src=x onerror=console.log(1)>{{7*7}}<!--<script>&amp;" + "w" * 90 + ".png"
    shutil.copy("bird.png", name)
    cli([name, "bird.png", "-o", "out/", "--compare", "review.html"])
    page = open_page(width=360)
    assert name in get_listed_names(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.click("button.name >> nth=0")
    wait_for_image(page)
    assert page.evaluate("document.querySelector('dialog').scrollWidth") <= 360


def test_page_limits_previews_and_rows_and_shows_notice(cli, assets, open_page, monkeypatch):
    monkeypatch.setattr("quantize.review.collect.MAX_PREVIEWS", 1)
    monkeypatch.setattr("quantize.review.collect.MAX_ROWS", 3)
    cli("assets -o out/ -k 16 --exclude photo.jpg --compare review.html bird.png", 1)
    page = open_page()
    assert page.locator("button.name").all_inner_texts() == ["bird.png"]
    assert "only the worst 1 of 3" in page.inner_text("header")
    assert "Only the worst 3 files" in page.inner_text("header")


def test_non_review_file_is_not_replaced_without_force(cli, workdir):
    (workdir / "index.html").write_text("mine")
    assert "--force" in cli("bird.png --compare index.html", 2).err
    assert not (workdir / "bird-k16.png").exists()


def test_files_are_ranked_by_their_nearest_limit(workdir, open_page):
    review = Review()
    for name, score, quality, limit in [
        ("low-score.png", 83, 83, "score"),
        ("shifted.png", 90, 80.5, "colour shift"),
        ("spotted.png", 88, 85, "local error"),
    ]:
        outcome = Outcome(
            name, status="written", score=score, quality=quality, limiting_condition=limit
        )
        review.add_outcome(outcome)
    save_page(review, "review.html", False, "")
    page = open_page()
    assert get_listed_names(page) == ["shifted.png", "low-score.png", "spotted.png"]
    assert "80.5\ncolour shift" in page.inner_text("tbody tr >> nth=0")
