"""The wheel, touch and scrolling keys in the viewer."""

import pytest
from page_support import make_outcome, save_review, wait_for_expression, wait_for_image


@pytest.fixture
def page(workdir, open_page):
    """Return a page whose viewer is open over a list that is long enough to scroll."""
    preview = make_outcome("").preview
    save_review(make_outcome(f"{index}.png", preview=preview) for index in range(60))
    page = open_page()
    page.click("button.name")
    wait_for_image(page)
    return page


def get_image_box(page):
    return page.locator("#after").bounding_box()


def get_image_pixel(page, x, y):
    """Return the coordinates in the 900 × 600 image of the viewport's point (`x`, `y`)."""
    box = get_image_box(page)
    return 900 * (x - box["x"]) / box["width"], 600 * (y - box["y"]) / box["height"]


def test_wheel_zooms_around_pointer(page):
    width = get_image_box(page)["width"]
    pixel = get_image_pixel(page, 300, 300)
    page.mouse.move(300, 300)
    page.mouse.wheel(0, -300)
    wait_for_expression(page, f"document.getElementById('after').width > {1.5 * width}")
    assert get_image_pixel(page, 300, 300) == pytest.approx(pixel, abs=2)
    page.mouse.wheel(0, 600)
    wait_for_expression(page, f"document.getElementById('after').width < {width}")
    assert page.evaluate("scrollY") == 0


@pytest.mark.parametrize(("key", "reverse_key"), [("Space", "Shift+Space"), ("PageDown", "PageUp")])
def test_scrolling_keys_pan_image(page, key, reverse_key):
    for _ in range(3):
        page.keyboard.press("+")
    top = get_image_box(page)["y"]
    page.keyboard.press(key)
    assert get_image_box(page)["y"] < top
    page.keyboard.press(reverse_key)
    assert get_image_box(page)["y"] == top
    assert page.evaluate("scrollY") == 0


def test_pinch_zooms_around_midpoint(page):
    session = page.context.new_cdp_session(page)

    def send_touches(event_type, *x_coordinates):
        points = [{"id": index, "x": x, "y": 300} for index, x in enumerate(x_coordinates)]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})

    width = get_image_box(page)["width"]
    pixel = get_image_pixel(page, 350, 300)
    send_touches("touchStart", 300, 400)
    send_touches("touchMove", 250, 450)
    send_touches("touchEnd")
    wait_for_expression(page, f"document.getElementById('after').width > {1.99 * width}")
    assert get_image_box(page)["width"] == pytest.approx(2 * width, abs=1)
    assert get_image_pixel(page, 350, 300) == pytest.approx(pixel, abs=2)


def test_dragging_moves_divider_or_image(page):
    def drag_mouse(start_x, end_x):
        page.mouse.move(start_x, 300)
        page.mouse.down()
        page.mouse.move(end_x, 300)
        page.mouse.up()

    left = get_image_box(page)["x"]
    drag_mouse(550, 281)
    assert (page.input_value("#slider"), get_image_box(page)["x"]) == ("25", left)
    drag_mouse(700, 740)
    assert page.input_value("#slider") == "25"
    assert get_image_box(page)["x"] == pytest.approx(left + 40, abs=1)
