"""Under `max_size`, an animation's frame rate and scale are reduced before its quality."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import decode_frames, write_video

import quantize
from quantize.figures.compare import _find_most_detailed_frame
from quantize.formats.catalog import FORMATS
from quantize.image.source import StillImage
from quantize.keywords import make_options
from quantize.methods.choose import choose_method
from quantize.methods.inter_frame.encoder import FrameEncoder
from quantize.pipeline.fitting import fit
from quantize.pipeline.fitting.plan import FittingPlanner
from quantize.pipeline.fitting.size_model import SizeModel

SECONDS = 2
FPS = 15


@pytest.fixture
def footage(workdir, photo):
    """Write a pan across a soft photograph, 400 pixels wide, and return its name."""
    wide = np.asarray(Image.fromarray(photo).resize((900, 600), Image.Resampling.BICUBIC))
    frames = [wide[150:374, 5 * index :][:, :400] for index in range(SECONDS * FPS)]
    write_video("film.mp4", frames, "-pix_fmt", "yuv420p", rate=FPS)
    return "film.mp4"


@pytest.fixture
def screen_recording(workdir):
    """Write a page of small text that scrolls, 400 pixels wide, and return its name."""
    rng = np.random.default_rng(0)
    page = Image.new("RGB", (400, 600), "white")
    for top in range(0, 600, 14):
        line = "".join(rng.choice(list("abcdefghiklmnoprstu    "), 70))
        ImageDraw.Draw(page).text((8, top), line, "black")
    frames = [np.asarray(page)[9 * index :][:224] for index in range(SECONDS * FPS)]
    write_video("screen.mkv", frames, "-c:v", "ffv1", rate=FPS)
    return "screen.mkv"


def run_fitting(cli, name, options):
    """Run the command, assert that the duration is preserved, and return the report."""
    report = json.loads(cli(f"{name} -o out.gif --force --json {options}").out)
    with open("out.gif", "rb") as file:
        assert sum(duration for _, duration in decode_frames(file.read())) == 1000 * SECONDS
    assert report["duration"] == 1000 * SECONDS
    return report


@pytest.mark.parametrize("max_size", [200_000, 300_000])
def test_footage_is_downscaled_and_keeps_frame_rate(cli, footage, max_size):
    report = run_fitting(cli, footage, f"--max-size {max_size}")
    assert 0.85 * max_size <= report["output_bytes"] <= max_size
    assert report["score"] >= 55
    assert report["frames"] == SECONDS * FPS
    assert report["width"] < 400


def test_screen_recording_keeps_resolution(cli, screen_recording):
    max_size = run_fitting(cli, screen_recording, "")["output_bytes"] // 3
    report = run_fitting(cli, screen_recording, f"--max-size {max_size}")
    assert 0.85 * max_size <= report["output_bytes"] <= max_size
    assert report["score"] >= 60
    assert report["width"] == 400


@pytest.mark.parametrize("bias", [0.5, 2])
def test_second_plan_compensates_for_size_model_bias(cli, footage, monkeypatch, bias):
    predict_size = SizeModel.predict_size
    select_plan = FittingPlanner.select_plan
    scales = []

    def record_plan(planner):
        plan = select_plan(planner)
        scales.append(plan.scale)
        return plan

    monkeypatch.setattr(
        SizeModel, "predict_size", lambda *arguments: bias * predict_size(*arguments)
    )
    monkeypatch.setattr(FittingPlanner, "select_plan", record_plan)
    run_fitting(cli, footage, f"--max-size 200kB --fps {FPS}")
    # An overestimate makes the first scale too small, and an underestimate makes it too large.
    assert np.sign(scales[1] - scales[0]) == np.sign(bias - 1)


def test_explicit_size_and_fps_are_preserved(cli, footage, screen_recording):
    report = run_fitting(cli, footage, "--max-size 150kB --fill 400x224")
    assert report["width"] == 400
    assert report["frames"] < SECONDS * FPS
    max_size = run_fitting(cli, screen_recording, "")["output_bytes"] * 2 // 3
    report = run_fitting(cli, screen_recording, f"--max-size {max_size} --fps {FPS}")
    assert report["width"] < 400
    assert report["frames"] == SECONDS * FPS
    assert run_fitting(cli, footage, "--max-size 5MB --fit 200x200")["width"] == 200


def test_default_max_size_applies_without_note(cli, footage, monkeypatch):
    monkeypatch.setattr("quantize.options.video.MAX_VIDEO_BYTES", 150_000)
    report = run_fitting(cli, footage, "")
    assert 0.85 * 150_000 <= report["output_bytes"] <= 150_000
    assert report["note"] is None


def test_gif_is_not_downscaled_in_place(cli, footage):
    cli(f"{footage} -o a.gif -k 128")
    assert run_fitting(cli, "a.gif", "--max-size 200kB")["width"] < 400
    cli("a.gif --in-place --max-size 200kB")
    assert Image.open("a.gif").size == (400, 224)
    cli("a.gif --in-place --max-size 200kB --check")


def test_infeasible_max_size_raises_before_decoding(footage, monkeypatch):
    monkeypatch.delattr("quantize.pipeline.clip.Clip.decode_animation")
    with pytest.raises(quantize.QuantizeError, match=r"watchable.*--start and --end"):
        quantize.quantize(footage, max_size=3000)


def test_long_video_is_sampled_in_segments(cli, footage, monkeypatch):
    for name, value in {
        "MAX_DECODED_PIXELS": 1,
        "MIN_SEGMENT_SECONDS": 0.3,
        "SEGMENT_COUNT": 3,
    }.items():
        monkeypatch.setattr(f"quantize.pipeline.fitting.sampling.{name}", value)
    monkeypatch.setattr("quantize.pipeline.fitting.fit.ACCEPT_ANY_PLAN_COUNT", 1)
    report = run_fitting(cli, footage, "--max-size 200kB")
    assert 60 <= report["score"] <= 75


def test_figure_shows_most_detailed_frame(bird):
    frames = [(bird * brightness).astype(np.uint8) for brightness in (0, 0.5, 1, 0.2)]
    source, indexed = _find_most_detailed_frame(quantize.quantize(frames, 64)._pipeline_result)
    np.testing.assert_array_equal(source.pixels, bird)
    assert indexed.to_pixels().mean() == pytest.approx(bird.mean(), abs=3)


@pytest.mark.parametrize("format", ["gif", "png"])
def test_band_split_leaves_no_seam_at_high_lambda(format, monkeypatch):
    y, x = np.mgrid[:600, :560]
    sky = StillImage(np.dstack([60 + y / 7 + x / 20, 100 + y / 8, 220 - x / 10]).astype(np.uint8))
    method = choose_method(sky, make_options({"tune": "visual"}), FORMATS[format])
    banded = method.quantize_source(200).first_frame.to_pixels()
    for module in ("inter_frame.regions", "rate_distortion.lz77"):
        monkeypatch.setattr(
            f"quantize.methods.{module}.split_into_bands", lambda height, *_: [(0, height)]
        )
    np.testing.assert_array_equal(banded, method.quantize_source(200).first_frame.to_pixels())


def test_frame_rate_drops_before_quality_at_min_scale(cli, footage):
    report = run_fitting(cli, footage, "--max-size 30kB")
    assert report["score"] >= 55
    assert report["frames"] < 10


def test_clip_far_below_max_size_is_decoded_once_without_a_plan(cli, footage, monkeypatch):
    monkeypatch.delattr(fit, "FittingPlanner")
    monkeypatch.delattr("quantize.pipeline.fitting.sampling._sample_video")
    assert run_fitting(cli, footage, "")["score"] >= 70


def test_clip_that_exceeds_its_predicted_size_is_planned(cli, footage, monkeypatch):
    monkeypatch.setattr("quantize.pipeline.fitting.size_model.PRIOR_BYTES_PER_ACTIVITY", 0.01)
    report = run_fitting(cli, footage, "--quality 70 --max-size 200kB")
    assert 0.85 * 200_000 <= report["output_bytes"] <= 200_000


def test_unplanned_attempt_stops_once_it_exceeds_max_size(footage, monkeypatch):
    encode_frame = FrameEncoder.encode_frame
    encoded_frames = []

    def record_frame(encoder, frame):
        encoded_frames.append(frame)
        return encode_frame(encoder, frame)

    monkeypatch.setattr(FrameEncoder, "encode_frame", record_frame)
    monkeypatch.setattr(fit, "_is_likely_to_fit", lambda *_: True)
    monkeypatch.delattr(fit, "SizeEstimator")
    with pytest.raises(NameError, match="SizeEstimator"):  # Planning starts with it.
        quantize.quantize(footage, format="gif", quality=70, max_size=150_000, jobs=1)
    assert 0 < len(encoded_frames) < SECONDS * FPS / 2


def test_animation_report_leads_with_size_rate_and_bytes(cli, footage, workdir):
    report = cli(f"{footage} -o out.gif").out
    size = (workdir / "out.gif").stat().st_size
    assert report.startswith(f"{footage}: 400 × 224 pixels, 15 frames a second, {size:,} bytes\n")
    assert "bits" not in report
    assert "colours" not in report


def test_max_pixels_applies_to_the_planned_size(cli, footage):
    full_pixel_count = 400 * 224 * SECONDS * FPS
    options = f"--quality 70 --max-size 100kB --max-pixels {full_pixel_count * 3 // 4}"
    assert run_fitting(cli, footage, options)["output_bytes"] <= 100_000
