"""Animations in the viewer, in Chromium and Firefox."""

import time

import pytest
from firefox_driver import wait_until
from page_support import make_outcome, save_review, wait_for_expression, wait_for_image
from PIL import Image
from support import encode_with_pillow

from quantize.batch.preview import Preview
from quantize.formats.header import OriginalFile

# It reads a copy, because Chromium logs a warning for repeated reads from one canvas.
READ_RED_LEVELS = """["before-frame", "after-frame"].map((id) => {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.drawImage(document.getElementById(id), 0, 0);
  return context.getImageData(0, 0, 1, 1).data[0];
})"""


def encode_frames(format_name, durations_by_level, size=32):
    """Return an animation of solid frames, each identified by its red level."""
    first, *rest = (Image.new("RGB", (size, size), (level, 0, 0)) for level in durations_by_level)
    options = {"duration": list(durations_by_level.values()), "loop": 0, "lossless": True}
    data = encode_with_pillow(first, format_name, save_all=True, append_images=rest, **options)
    return OriginalFile(format_name, data)


def save_animation_review(before_format="webp"):
    """Write a page with a still image, and an animation whose result has merged two frames."""
    before = encode_frames(before_format, {10: 33, 20: 34, 30: 33, 40: 100})
    after = encode_frames("gif", {11: 30, 21: 70, 41: 100})
    animation = make_outcome("animation.gif", 80, Preview(before, after, True, ()))
    save_review([make_outcome("still.png", 70), animation])


def wait_for_levels(page, expected):
    wait_until(lambda: page.evaluate(READ_RED_LEVELS) == expected, f"the frames {expected}")


def step_frame(page, key):
    """Press `key`, and return the red levels of the frames that the paused player then shows."""
    previous_time = page.inner_text("#time")
    page.keyboard.press(key)
    wait_until(lambda: page.inner_text("#time") != previous_time, "the next frame")
    return page.evaluate(READ_RED_LEVELS)


def pause_player(page, key):
    page.keyboard.press(key)
    wait_for_expression(page, "document.getElementById('play').textContent === 'Play'")


def test_keys_work_after_focused_button_is_hidden(workdir, open_in_each_browser):
    save_animation_review()
    page = open_in_each_browser()
    page.click("button.name")
    wait_for_image(page)
    page.click("[data-action=flipImages]")
    page.keyboard.press("n")
    wait_for_image(page)
    wait_for_expression(page, "document.activeElement.id === 'stage'")
    page.keyboard.press("p")
    assert page.inner_text("#title") == "still.png"


@pytest.mark.parametrize("before_format", ["webp", "png"])
def test_sides_step_together_by_time(workdir, open_in_each_browser, before_format):
    save_animation_review(before_format)
    page = open_in_each_browser(fragment="#file=animation.gif")
    wait_for_image(page)
    pause_player(page, "k")
    pairs = [[10, 11], [20, 21], [30, 21], [40, 41]]
    start = pairs.index(page.evaluate(READ_RED_LEVELS))
    # Five steps in each direction cross the end of the loop.
    for offset in range(1, 6):
        assert step_frame(page, ".") == pairs[(start + offset) % 4]
    for offset in reversed(range(5)):
        assert step_frame(page, ",") == pairs[(start + offset) % 4]


def test_long_animation_steps_backward_with_bounded_cache(workdir, open_in_each_browser):
    # The cache holds four of these six frames.
    levels = range(10, 70, 10)
    image = encode_frames("gif", dict.fromkeys(levels, 50), size=2000)
    save_review([make_outcome("long.gif", preview=Preview(image, image, True, ()))])
    record_frames = """
      window.decodedFrames = [];
      window.ImageDecoder &&= class extends ImageDecoder {
        async decode(options) {
          const result = await super.decode(options);
          decodedFrames.push(result.image);
          return result;
        }
      };"""
    page = open_in_each_browser(init_script=record_frames)
    wait_for_image(page)
    pause_player(page, "k")
    start = levels.index(page.evaluate(READ_RED_LEVELS)[0])
    for offset in range(1, 8):
        assert step_frame(page, ",") == [levels[(start - offset) % 6]] * 2
        # A closed frame has no format.
        assert 2 <= page.evaluate("decodedFrames.filter((frame) => frame.format).length") <= 8


def test_space_pauses_and_resumes(workdir, open_in_each_browser):
    save_animation_review()
    page = open_in_each_browser(fragment="#file=animation.gif")
    wait_for_image(page)
    wait_for_levels(page, [40, 41])
    pause_player(page, "Space")
    levels = page.evaluate(READ_RED_LEVELS)
    for _ in range(5):  # This spans more than one loop of 200 ms.
        time.sleep(0.05)
        assert page.evaluate(READ_RED_LEVELS) == levels
    page.keyboard.press("Space")
    wait_until(lambda: page.evaluate(READ_RED_LEVELS) != levels, "playback")


def test_decoders_are_closed_with_their_file(workdir, open_in_each_browser):
    save_animation_review()
    count_decoders = """
      window.decoderCount = 0;
      window.ImageDecoder &&= class extends ImageDecoder {
        constructor(options) { super(options); window.decoderCount++; }
        close() { super.close(); window.decoderCount--; }
      };"""
    page = open_in_each_browser(fragment="#file=animation.gif", init_script=count_decoders)
    wait_for_image(page)
    assert page.evaluate("decoderCount") == 2
    for key, expected_count in [("p", 0), ("n", 2), ("Escape", 0)]:
        page.keyboard.press(key)
        wait_for_expression(page, f"decoderCount === {expected_count}")


@pytest.mark.parametrize(
    "init_script",
    [
        "delete window.ImageDecoder;",
        "if (window.ImageDecoder) ImageDecoder.prototype.decode = () => Promise.reject();",
    ],
    ids=["missing", "failing"],
)
def test_images_play_without_image_decoder(workdir, open_in_each_browser, init_script):
    save_animation_review()
    page = open_in_each_browser(fragment="#file=animation.gif", init_script=init_script)
    wait_for_image(page)
    assert "cannot pause" in page.inner_text("#remarks")
    is_visible = "document.getElementById({!r}).checkVisibility({{visibilityProperty: true}})"
    visibilities = [page.evaluate(is_visible.format(id)) for id in ("before", "after", "play")]
    assert visibilities == [True, True, False]
    first = page.screenshot()
    wait_until(lambda: page.screenshot() != first, "playback")
