"""Draw the README's image of the review page. It needs Playwright and Chromium."""

import contextlib
import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import quantize
from quantize.cli import main as run_command

ROOT = Path(__file__).resolve().parents[1]
WIDTH = 820
HEIGHT = 520
GAP = 12


def capture_screenshots(page_path: Path) -> list[Image.Image]:
    """Return images of the page's list, and of its first file."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.goto(page_path.as_uri())
        screenshots = [page.screenshot()]
        page.click("button.name >> nth=0")
        page.wait_for_selector("#stage[aria-busy=false]")
        screenshots.append(page.screenshot())
    return [Image.open(io.BytesIO(screenshot)) for screenshot in screenshots]


def main() -> None:
    """Review a copy of the sample images, and save the two views side by side."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        shutil.copytree(ROOT / "images", "assets", ignore=shutil.ignore_patterns("*-k*", "*.md"))
        run_command(["assets", "--in-place", "--quality", "70", "--check", "--compare", "r.html"])
        screenshots = capture_screenshots(Path("r.html").resolve())
    sheet = Image.new("RGB", (2 * WIDTH + GAP, HEIGHT), "white")
    for index, screenshot in enumerate(screenshots):
        sheet.paste(screenshot, (index * (WIDTH + GAP), 0))
    quantize.quantize(sheet, quality="80-88").save(ROOT / "docs/img/review.png", force=True)


if __name__ == "__main__":
    main()
