"""Conversion of CICP colour spaces to sRGB, compared with screenshots from Chromium."""

import base64
import shutil

import numpy as np
import pytest
from profiles import DISPLAY_P3
from support import encode_with_pillow, insert_png_chunks, make_noise, read_with_pillow, run_tool

import quantize

GREY_RAMP = np.repeat(np.arange(0, 256, 2, dtype=np.uint8), 3).reshape(1, 128, 3)
PIXELS = np.concatenate([GREY_RAMP, make_noise(1, 128, 3)])
# PQ (16) and HLG (18) are excluded, because the tone mapping differs from Chromium's.
SDR_TRANSFERS = [*range(16), 17, 19]


@pytest.fixture(scope="module")
def page():
    run_tool("chromium", "--version")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 128, "height": 2})


def assert_gif_matches_chromium(page, data, media_type="image/png", tolerance=1):
    url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
    page.set_content(f'<body style="margin: 0"><img style="display: block" src="{url}">')
    expected = read_with_pillow(page.screenshot(), "RGB").astype(int)
    actual = read_with_pillow(quantize.quantize(data, 256, format="gif").to_bytes(), "RGB")
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def encode_png(primaries, transfer, **settings):
    return insert_png_chunks(
        encode_with_pillow(PIXELS, **settings), (b"cICP", bytes([primaries, transfer, 0, 1]))
    )


@pytest.mark.parametrize("transfer", SDR_TRANSFERS)
def test_png_transfer_matches_chromium(page, transfer):
    assert_gif_matches_chromium(page, encode_png(1, transfer))


@pytest.mark.parametrize("primaries", [*range(14), 22])
def test_png_primaries_match_chromium(page, primaries):
    assert_gif_matches_chromium(page, encode_png(primaries, 13))


def test_unsupported_cicp_falls_back_to_profile_or_gamma(page):
    assert_gif_matches_chromium(page, encode_png(9, 2, icc_profile=DISPLAY_P3), tolerance=2)
    linear_gamma = b"gAMA", (100_000).to_bytes(4)
    assert_gif_matches_chromium(page, insert_png_chunks(encode_png(2, 13), linear_gamma))


@pytest.mark.parametrize("transfer", [1, 4, 6, 7, 13, 14, 15])
def test_avif_transfer_matches_chromium(page, transfer):
    data = bytearray(encode_with_pillow(PIXELS, "AVIF", quality=100, subsampling="4:4:4"))
    data[data.index(b"nclx") + 7] = transfer
    assert_gif_matches_chromium(page, bytes(data), "image/avif", tolerance=2)


@pytest.mark.parametrize("code", [2, 7])
def test_png_output_accepts_cicp_code(code):
    result = quantize.quantize(encode_png(code, code), palette="web-safe")
    assert read_with_pillow(result.to_bytes("png"), "RGB").shape == PIXELS.shape
