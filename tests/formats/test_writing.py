"""Output formats, against independent decoders."""

import io
import math
import struct
import zlib

import numpy as np
import png
import pytest
from PIL import Image
from support import (
    generate_mutations,
    join_png_chunks,
    make_cutout,
    make_noise,
    normalize_rgba,
    read_with_pillow,
    run_tool,
)

import quantize
from quantize.formats.codecs.png.compress import apply_filters
from quantize.formats.read import read_image

# Version 1 of .qnt, as first released: 3 × 2 pixels in black, red and white.
QNT_1 = bytes.fromhex("514e54130200000030000002 106fc260 000000ff0000ffffff 1a40")


@pytest.mark.parametrize("effort", ["fast", "normal", "best"])
@pytest.mark.parametrize(("k", "depth"), [(1, 1), (2, 1), (3, 2), (12, 4), (17, 8), (256, 8)])
def test_png_has_the_smallest_depth_and_no_padding(bird, tmp_path, k, depth, effort):
    result = quantize.quantize(make_cutout(bird)[:, :125], k, effort=effort)
    result.save(tmp_path / "a.png")
    _, _, rows, info = png.Reader(bytes=(tmp_path / "a.png").read_bytes()).read()
    np.testing.assert_array_equal([list(row) for row in rows], result.indices)
    assert info["bitdepth"] == depth
    assert len(info["palette"]) == k
    assert (np.diff(result.palette[:, 3].astype(int)) >= 0).all()
    run_tool("pngcheck", tmp_path / "a.png")


@pytest.mark.parametrize("strategy", range(7))
@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_every_row_filter_round_trips(bird, strategy, channel_count):
    rows = make_cutout(bird)[:50, :37, :channel_count].reshape(50, -1)
    color_type = {1: 0, 3: 2, 4: 6}[channel_count]  # Grey, RGB or RGBA.
    header = struct.pack(">2I5B", 37, 50, 8, color_type, 0, 0, 0)
    filtered = apply_filters(rows, channel_count, strategy)
    data = join_png_chunks([(b"IHDR", header), (b"IDAT", zlib.compress(filtered))])
    assert Image.open(io.BytesIO(data)).tobytes() == rows.tobytes()


def test_best_effort_filters_rows_and_round_trips():
    ramp = (np.add.outer(np.arange(200) ** 2 // 7, np.arange(200) ** 2 // 5) % 256).astype(np.uint8)
    normal = quantize.quantize(ramp, 256, effort="normal").to_bytes()
    best = quantize.quantize(ramp, 256, effort="best").to_bytes()
    assert len(best) < len(normal) / 2
    np.testing.assert_array_equal(read_with_pillow(best, "L"), ramp)


@pytest.mark.parametrize(("k", "depth"), [(2, 1), (3, 4), (16, 4), (17, 8)])
def test_bmp_has_the_smallest_depth(bird, k, depth):
    bit_count_offset = 28
    assert quantize.quantize(bird, k).to_bytes("bmp")[bit_count_offset] == depth


@pytest.mark.parametrize("k", [1, 2, 16, 256])
def test_gif_passes_gifsicle(photo, k):
    result = quantize.quantize(np.vstack([photo, make_noise(90, 451, 3), np.zeros_like(photo)]), k)
    rewritten = run_tool("gifsicle", input=result.to_bytes("gif"))
    assert not rewritten.stderr
    np.testing.assert_array_equal(read_with_pillow(rewritten.stdout, "RGB"), result.to_array())


def test_palette_is_designed_for_formats_without_partial_alpha(bird):
    pixels = make_cutout(bird)
    gif = read_with_pillow(quantize.quantize(pixels, format="gif").to_bytes())
    np.testing.assert_array_equal(gif[..., 3], np.where(pixels[..., 3] >= 128, 255, 0))
    assert len(np.unique(normalize_rgba(gif).reshape(-1, 4), axis=0)) == 16
    assert (read_with_pillow(quantize.quantize(pixels, format="bmp").to_bytes())[0, 0] == 255).all()
    converted_alpha = read_with_pillow(quantize.quantize(pixels, 64).to_bytes("gif"))[..., 3]
    assert (converted_alpha[pixels[..., 3] < 40] == 0).all()
    assert (converted_alpha[pixels[..., 3] == 255] == 255).all()


def test_qnt_size_matches_compressed_bit_count(bird):
    assert len(quantize.quantize(bird).to_bytes("qnt")) == 16 + 8240
    for pixels, k in [(bird, 5), (bird[..., 0], 100), (make_cutout(bird), 33), (bird[:7, :3], 1)]:
        result = quantize.quantize(pixels, k)
        assert len(result.to_bytes("qnt")) == 16 + math.ceil(result.bits.compressed / 8)


def test_qnt_version_1_stays_readable():
    black, red, white = [0, 0, 0], [255, 0, 0], [255, 255, 255]
    pixels = np.array([[black, red, white], [white, red, black]], np.uint8)
    np.testing.assert_array_equal(read_image(QNT_1).pixels, pixels)
    assert quantize.quantize(pixels).to_bytes("qnt") == QNT_1


def test_damaged_qnt_is_rejected(bird):
    data = quantize.quantize(bird[:9, :9], 5).to_bytes("qnt")
    for mutated in generate_mutations(data, 2000):
        with pytest.raises(quantize.QuantizeError):
            read_image(mutated)
    # Indices beyond the palette, under a valid checksum.
    header = data[:12]
    body = data[16:-3] + b"\xff" * 3
    checksum = zlib.crc32(header + body).to_bytes(4)
    with pytest.raises(quantize.QuantizeError, match="no palette entry"):
        read_image(header + checksum + body)


def test_raw_output_and_c_header_contain_packed_indices(bird, tmp_path):
    result = quantize.quantize(bird[:, :125], 4)
    bits = np.unpackbits(np.frombuffer(result.to_bytes("bin"), np.uint8)).reshape(128, -1, 2)
    indices = 2 * bits[..., 0] + bits[..., 1]
    np.testing.assert_array_equal(indices[:, :125], result.indices)
    result.save(tmp_path / "2 birds*.h")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "2 birds*.h"\nint main(void) {\n'
        "fwrite(image_2_birds__palette, 3, IMAGE_2_BIRDS__COLORS, stdout);\n"
        "fwrite(image_2_birds__indices, 1, sizeof image_2_birds__indices, stdout); }"
    )
    run_tool("cc", "-Wall", "-Werror", "main.c", cwd=tmp_path)
    assert run_tool(str(tmp_path / "a.out")).stdout == result.palette.tobytes() + result.to_bytes(
        "bin"
    )


def test_result_save_writes_paths_and_streams_and_validates_them(bird, tmp_path):
    result = quantize.quantize(make_cutout(bird))
    path = tmp_path / "new" / "a.PNG"
    file = io.BytesIO()
    result.save(path)
    result.save(path)
    result.save(file)
    assert file.getvalue() == path.read_bytes()
    np.testing.assert_array_equal(result.to_pil().convert("RGBA"), result.to_array())
    np.testing.assert_array_equal(read_with_pillow(result._repr_png_()), result.to_array())
    with pytest.raises(FileExistsError):
        quantize.quantize(bird).save(path)
    quantize.quantize(bird, 2).save(path, force=True)
    assert len(Image.open(path).getpalette()) == 6
    with pytest.raises(quantize.QuantizeError, match="JPEG has no palette"):
        result.save(tmp_path / "a.jpg")
    with pytest.raises(quantize.QuantizeError, match="16,383"):
        quantize.quantize(make_noise(1, 20000), format="webp")
