"""An original that must be kept is never published or rewritten as an unverified copy."""

import json
from pathlib import Path

import pytest
from PIL import Image
from support import (
    encode_with_pillow,
    insert_png_chunks,
    make_noise,
    read_with_pillow,
    snapshot_directory,
)

from quantize.formats.catalog import load_codec

# The result scores below the minimum, and the input is within the limit, so the input is kept.
KEEP_COMMAND = "a.png --in-place --max-size 1MB -k 2 --json"


@pytest.fixture
def original(workdir, bird):
    """Write a.png with a private text chunk, and return its bytes."""
    data = insert_png_chunks(
        encode_with_pillow(bird[:48, :48], compress_level=1), (b"tEXt", b"Author\0SECRET")
    )
    Path("a.png").write_bytes(data)
    return data


def test_kept_original_is_stripped_only_on_request(cli, original):
    assert json.loads(cli(KEEP_COMMAND).out)["status"] == "kept"
    assert Path("a.png").read_bytes() == original
    cli(f"{KEEP_COMMAND} --metadata strip")
    assert Path("a.png").read_bytes() == encode_with_pillow(
        read_with_pillow(original, "RGB"), compress_level=1
    )


@pytest.mark.parametrize("fault", ["pixels", "truncation", "growth"])
def test_faulty_stripped_copy_does_not_replace_the_input(cli, original, monkeypatch, fault):
    copies = {
        "pixels": encode_with_pillow(read_with_pillow(original, "RGB") // 2),
        "truncation": original[:-200],
        "growth": original + bytes(100),
    }
    monkeypatch.setattr(load_codec("png"), "strip_metadata", lambda data: copies[fault])
    assert "cannot be removed safely" in cli(f"{KEEP_COMMAND} --metadata strip", 1).out
    assert Path("a.png").read_bytes() == original


def test_stripped_copy_with_a_missing_frame_does_not_replace_the_input(cli, monkeypatch):
    first_frame, *later_frames = (
        Image.fromarray(make_noise(16, 16, seed=seed) // 64 * 85) for seed in range(3)
    )
    settings = {"save_all": True, "duration": 100}
    Path("a.gif").write_bytes(
        encode_with_pillow(first_frame, "GIF", append_images=later_frames, **settings)
    )
    shortened = encode_with_pillow(first_frame, "GIF", append_images=later_frames[:1], **settings)
    monkeypatch.setattr(load_codec("gif"), "strip_metadata", lambda data: shortened)
    cli("a.gif --in-place -k 4 --metadata strip")
    with Image.open("a.gif") as image:
        assert image.n_frames == 3


def test_cropped_avif_is_not_copied_when_the_quality_is_unreachable(cli, data_directory):
    # The locked colours make the result miss its quality, which normally selects the original.
    cli("cropped-clap.avif -o out/ --quality 95 -k 2 --lock 000,fff --metadata keep")
    assert list(snapshot_directory("out")) == ["cropped-clap.png"]
