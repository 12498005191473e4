"""Batch runs: input discovery, resuming, shared palettes and executors."""

import contextlib
import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest
import tifffile
from PIL import Image
from support import COMMAND, ROOT, encode_with_pillow, make_cutout, posix_only, snapshot_directory

import quantize
from quantize.batch import memory_limit


@pytest.fixture
def input_tree(workdir, bird):
    """Add a directory `in` with three images, one of them in a subdirectory, and a text file."""
    (workdir / "in/sub").mkdir(parents=True)
    (workdir / "in/a.png").write_bytes(encode_with_pillow(bird))
    (workdir / "in/b.JPG").write_bytes(encode_with_pillow(bird[::-1], "JPEG"))
    (workdir / "in/sub/c d.png").write_bytes(encode_with_pillow(make_cutout(bird)))
    (workdir / "in/a.txt").write_text("notes")
    return workdir


@pytest.fixture
def many_images(workdir, photo):
    """Add a directory `many_images` with 160 small images."""
    (workdir / "many").mkdir()
    for index in range(160):
        crop = photo[index : index + 96, index : index + 96]
        (workdir / f"many/{index:03}.png").write_bytes(encode_with_pillow(crop))
    return workdir


def parse_reports(captured):
    """Return the reports that a run with --json printed, one for each file."""
    return [json.loads(line) for line in captured.out.splitlines()]


def test_directory_is_mirrored_and_bad_file_does_not_abort_run(cli, input_tree):
    (input_tree / "in/0.png").write_bytes((input_tree / "bird.png").read_bytes()[:900])
    captured = cli("in -o out -k 8", 1)
    assert set(snapshot_directory("out")) == {"a.png", "b.png", "sub/c d.png"}
    assert "0.png: damaged PNG" in captured.err
    for text in ("5 files", "3 written", "1 failed", "1 not an image", "bits", "saved"):
        assert text in captured.out


@posix_only
def test_symlink_cycles_terminate_and_outputs_are_not_inputs(cli, input_tree):
    os.symlink("..", "in/sub/up")
    os.symlink(input_tree, "in/outside")
    os.mkfifo("in/pipe.png")
    for _ in range(2):
        assert len(parse_reports(cli("in -o in/out --json"))) == 4


def test_patterns_and_file_lists_select_same_inputs(cli, input_tree):
    cli("in/**/*.png -o glob")
    (input_tree / "lines").write_bytes(
        b"\xef\xbb\xbfin/a.png\r\n\r\nin/sub/c d.png\r\nin/a.png\r\n"
    )
    (input_tree / "nulls").write_bytes(b"in\0in/a.png\0in/sub/c d.png\0")
    cli("--files-from lines -o one")
    cli("--files-from nulls -0 -o two")
    assert set(snapshot_directory("glob")) == {"a.png", "sub/c d.png"}
    assert (
        snapshot_directory("glob") == snapshot_directory("one/in") == snapshot_directory("two/in")
    )
    for _ in range(2):
        assert len(parse_reports(cli("in/*.png --json"))) == 1


@posix_only
def test_search_skips_hidden_directories_dependencies_backups_and_links(cli, input_tree):
    data = (input_tree / "bird.png").read_bytes()
    for name in (".svn/x.png", ".venv/lib/x.png", "sub/node_modules/x.png", "logo.png.bak", "x"):
        (input_tree / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (input_tree / "in" / name).write_bytes(data)
    (input_tree / "elsewhere").mkdir()
    (input_tree / "elsewhere/x.png").write_bytes(data)
    os.symlink("../elsewhere", "in/out")
    os.symlink("../bird.png", "in/link.png")
    os.symlink(".svn/x.png", "in/pristine.png")
    before = snapshot_directory(input_tree)
    for inputs in ("in", "in/**/*", "in/*"):
        cli(f"{inputs} --in-place -k 8")
        changed = {
            name
            for name, content in snapshot_directory(input_tree).items()
            if content != before[name]
        }
        assert changed == {"in/a.png", "in/sub/c d.png"}
    cli("in/logo.png.bak in/.svn --in-place -k 8")
    assert Image.open("in/logo.png.bak").mode == Image.open("in/.svn/x.png").mode == "P"


@pytest.mark.parametrize(
    ("patterns", "remaining"),
    [
        ("sub", {"a.png", "b.png"}),
        ("*.jpg in/sub/*", {"a.png"}),
        ("**/sub/c*.png a.*", {"b.png"}),
        ("in", {"a.png", "b.png", "sub/c d.png"}),
    ],
)
def test_exclude_omits_matching_inputs(cli, input_tree, patterns, remaining):
    cli(["in", "-o", "out", *(f"--exclude={pattern}" for pattern in patterns.split())])
    assert set(snapshot_directory("out")) == remaining


def test_kept_copy_never_overwrites_input(cli, workdir, bird):
    (workdir / "out").mkdir()
    (workdir / "a.jpg").write_bytes(encode_with_pillow(bird, "JPEG", quality=10))
    other = encode_with_pillow(bird[::-1], "JPEG")
    (workdir / "out/a.jpg").write_bytes(other)
    (workdir / "list").write_text("a.jpg\nout/a.jpg\n")
    assert "is an input" in cli("--files-from list -o out --quality 90 --force", 1).err
    assert (workdir / "out/a.jpg").read_bytes() == other


def test_outputs_differing_in_case_collide_on_case_insensitive_filesystem(
    cli, input_tree, monkeypatch
):
    (input_tree / "in/B.png").write_bytes((input_tree / "bird.png").read_bytes())
    monkeypatch.setattr("quantize.utils.files.is_case_insensitive", lambda path: True)
    assert "would both be written" in cli("in -o out", 2).err


def test_damaged_file_fails_with_any_image_suffix(cli, input_tree, bird):
    (input_tree / "in/z.jfif").write_bytes(encode_with_pillow(bird, "JPEG")[:900])
    assert "z.jfif: damaged JPEG" in cli("in -o out", 1).err


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_does_not_inherit_pixel_reservations(input_tree):
    with memory_limit.reserve_pixels(memory_limit.MAX_RESERVED_PIXELS):
        child = get_context("fork").Process(target=lambda: list(quantize.quantize_files("in", "o")))
        child.start()
        child.join(120)
        child.kill()
    assert child.exitcode == 0


def test_output_collision_is_reported_before_any_write(cli, input_tree):
    (input_tree / "in/a.gif").write_bytes(quantize.quantize("bird.png").to_bytes("gif"))
    assert "would both be written" in cli("in -o out", 2).err
    assert not os.path.exists("out")


def test_output_never_replaces_another_input(cli, input_tree):
    other = (input_tree / "bird.png").read_bytes()
    (input_tree / "in/a-k16.png").write_bytes(other)
    assert "is an input" in cli("in/a.png in/a-k16.png --force", 1).err
    assert (input_tree / "in/a-k16.png").read_bytes() == other


@pytest.mark.parametrize(
    "options",
    [
        "-k 8",
        "--quality 70",
        "--quality 70 --lock #000000",
        "--tune visual --palette pico-8",
        "--max-size 3300",
        "-k 9 --dither bayer --bits 565",
        "--palette pico-8",
        "-k 16 --shared-palette",
    ],
)
def test_second_in_place_run_changes_nothing(cli, input_tree, bird, options):
    (input_tree / "in/e.webp").write_bytes(encode_with_pillow(bird, "WEBP", lossless=True))
    (input_tree / "in/f.tif").write_bytes(encode_with_pillow(make_cutout(bird), "TIFF"))
    before = snapshot_directory("in")
    assert "would change" in cli(f"in --in-place {options} --check", 1).out
    assert snapshot_directory("in") == before
    cli(f"in --in-place {options}")
    after = snapshot_directory("in")
    mtimes = [os.stat(f"in/{name}").st_mtime_ns for name in after]
    assert all(len(after[name]) <= len(before[name]) for name in before)
    # The JPEG is skipped, so it stays over the size limit.
    check = cli(f"in --in-place {options} --check", int("--max-size" in options))
    assert "would change" not in check.out
    cli(f"in --in-place {options}")
    assert [os.stat(f"in/{name}").st_mtime_ns for name in after] == mtimes


def test_sprite_recipe_gives_all_outputs_one_palette(cli, input_tree):
    cli(
        "in -o build -k 16 --shared-palette --lock #000000 --transparent-index 0 --bits 565 "
        "--save-palette game.gpl"
    )
    palette = quantize.load_palette("game.gpl")
    assert len(set(palette)) == 16
    assert palette[:2] == ((0, 0, 0, 0), (0, 0, 0, 255))
    cli("bird.png --palette game.gpl -o build/new.png")
    for name in snapshot_directory("build"):
        assert quantize.load_palette(f"build/{name}") == palette


def test_shared_palette_is_exact_for_few_colors(cli, workdir):
    for name in ("red", "teal", "gold"):
        Image.new("RGB", (4, 4), name).save(f"{name}.png")
    results = parse_reports(cli("red.png teal.png gold.png --shared-palette --json"))
    assert [result["psnr"] for result in results] == [None] * 3
    assert [result["palette"] for result in results] == [["#ff0000", "#008080", "#ffd700"]] * 3


def test_custom_executor_writes_identical_files(input_tree):
    outcomes = list(quantize.quantize_files("in", "plain", k=32, shared_palette=True))
    assert [outcome.status for outcome in outcomes] == ["written", "skipped", "written", "written"]
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        list(quantize.quantize_files("in", "other", k=32, shared_palette=True, executor=executor))
    assert snapshot_directory("plain") == snapshot_directory("other")


def test_concurrent_pixel_reservations_are_bounded():
    reservations = []
    concurrency = []

    def hold_reservation(pixel_count):
        with memory_limit.reserve_pixels(pixel_count):
            reservations.append(pixel_count)
            concurrency.append(len(reservations))
            time.sleep(0.01)
            reservations.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hold_reservation, [100_000_000, 300_000_000] * 4))
    assert concurrency == [1] * 8


@posix_only
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_skip_existing_resumes_after_signal(cli, many_images, name, status):
    arguments = ["many", "--effort", "best", "-k", "4", "-j", "2", "-o"]
    subprocess.run([*COMMAND, *arguments, "whole"], check=True)
    with subprocess.Popen(
        [*COMMAND, *arguments, "broken", "--json"], stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.send_signal(getattr(signal, name))
        process.communicate()  # The workers inherit the pipe, so this also waits for them to exit.
    assert process.returncode == status
    assert 0 < len(snapshot_directory("broken")) < 160
    cli([*arguments, "broken", "--skip-existing", "-j", "1"])
    assert snapshot_directory("broken") == snapshot_directory("whole")


@contextlib.contextmanager
def run_dask_process(*arguments):
    """Run a Dask scheduler or worker on the loopback interface, and kill it on leaving."""
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen(
        [*command, "--dashboard-address", "127.0.0.1:0"], stderr=subprocess.DEVNULL, cwd=ROOT
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_dask_run_completes_after_worker_loss(many_images):
    from distributed import Client

    arguments = ["many", "--effort", "best", "-k", "4", "--json", "-o"]
    subprocess.run([*COMMAND, *arguments, "local"], check=True, capture_output=True)
    scheduler_file = str(many_images / "scheduler.json")
    scheduler_command = ["scheduler", "--port", "0", "--scheduler-file", scheduler_file]
    worker_command = ["worker", "--scheduler-file", scheduler_file, "--nthreads", "1", "--no-nanny"]
    with (
        run_dask_process(*scheduler_command),
        run_dask_process(*worker_command) as lost_worker,
        run_dask_process(*worker_command),
    ):
        with Client(scheduler_file=scheduler_file, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        with subprocess.Popen(
            [*COMMAND, *arguments, "remote", "--scheduler", address], stdout=subprocess.PIPE
        ) as process:
            first = json.loads(process.stdout.readline())
            lost_worker.kill()
            assert len(snapshot_directory("remote")) < 160
            assert len(process.stdout.readlines()) == 159
    assert process.returncode == 0
    assert first["output"] == os.path.join("remote", "000.png")
    assert snapshot_directory("remote") == snapshot_directory("local")


def test_scheduler_loss_is_reported_in_one_line(many_images):
    scheduler_file = str(many_images / "scheduler.json")
    scheduler_command = ["scheduler", "--port", "0", "--scheduler-file", scheduler_file]
    worker_command = ["worker", "--scheduler-file", scheduler_file, "--nthreads", "1", "--no-nanny"]
    with run_dask_process(*scheduler_command) as scheduler, run_dask_process(*worker_command):
        from distributed import Client

        with Client(scheduler_file=scheduler_file, timeout=60) as client:
            address = client.scheduler.address
        arguments = ["many", "--effort", "best", "--json", "-o", "out", "--scheduler", address]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*COMMAND, *arguments], **pipes) as process:
            process.stdout.readline()
            scheduler.kill()
            _, errors = process.communicate(timeout=120)
    assert process.returncode == 1
    assert errors.count("\n") == 1
    assert "scheduler was lost" in errors


def test_unreachable_scheduler_is_reported(cli, input_tree, monkeypatch):
    monkeypatch.setattr("quantize.batch.executors.CONNECT_TIMEOUT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot reach a Dask scheduler" in cli(f"in -o out --scheduler {address}", 1).err


def test_batch_script_writes_summary_contact_sheet_and_review(input_tree):
    os.rename("in/a.png", "in/=$a_{$.png")
    script = [sys.executable, ROOT / "scripts/batch_compress.py"]
    subprocess.run([*script, ".", "-o", "../out"], check=True, cwd="in")
    subprocess.run([*script, "=$a_{$.png", "-o", "../one/"], check=True, cwd="in")
    with open("out/summary.csv", newline="") as file:
        assert [row["status"] for row in csv.DictReader(file)].count("written") == 3
    assert "'=$a_{$.png" in (input_tree / "one/summary.csv").read_text()
    assert Image.open("out/contact-sheet.png").width > 1000
    assert (input_tree / "out/review.html").read_text("utf-8").count("data:image/") == 6


def test_non_images_are_skipped_and_raw_files_are_never_rewritten(cli, input_tree, bird):
    for name, text in {"cars.txt": "BMW" * 30, "a.md": "P1 notes", "._a.png": "\0\5\26"}.items():
        (input_tree / "in" / name).write_text(text)
    tifffile.imwrite("in/a.dng", bird, subfiletype=1)
    raw = (input_tree / "in/a.dng").read_bytes()
    assert "5 not images" in cli("in --in-place -k 8").out
    assert (input_tree / "in/a.dng").read_bytes() == raw
    with tifffile.TiffWriter("a.tif") as file:
        file.write(bird[::2, ::2], subfiletype=1)
        file.write(bird)
    assert "preview" in cli("a.tif --in-place -k 8", 1).err


def test_kept_copies_can_be_resumed_and_replaced(cli, input_tree, bird):
    cli("in -o out --quality 99")
    resumed = parse_reports(cli("in -o out --quality 99 --skip-existing --json"))
    assert {report["status"] for report in resumed} == {"skipped"}
    changed = encode_with_pillow(bird, "JPEG")
    (input_tree / "in/b.JPG").write_bytes(changed)
    cli("in -o out --quality 99 --force")
    assert (input_tree / "out/b.JPG").read_bytes() == changed


def test_resuming_does_not_mix_shared_palettes(cli, input_tree, photo):
    cli("in -o out --shared-palette")
    cli("in -o out --shared-palette --skip-existing")
    (input_tree / "in/z.png").write_bytes(encode_with_pillow(photo))
    assert "exists and differs" in cli("in -o out --shared-palette --skip-existing", 1).err


def test_animate_reads_frames_from_file_list(cli, workdir, bird):
    (workdir / "second.png").write_bytes(encode_with_pillow(bird[::-1]))
    (workdir / "list").write_text("bird.png\nsecond.png\n")
    cli("--animate --files-from list -o both.gif")
    assert Image.open("both.gif").n_frames == 2


def test_path_with_nul_is_rejected_before_any_work(workdir):
    with pytest.raises(quantize.QuantizeError, match="NUL"):
        list(quantize.quantize_files(["x\0y.png", "bird.png"], "out"))


@pytest.mark.parametrize("option", ["--compare", "--save-palette"])
def test_side_output_never_replaces_frame(cli, workdir, bird, option):
    Image.fromarray(bird).save("a.png")
    Image.fromarray(bird[::-1]).save("b.png")
    before = snapshot_directory(workdir)
    assert "would overwrite" in cli(f"--animate a.png b.png -o o.gif {option} b.png --force", 2).err
    assert snapshot_directory(workdir) == before


def test_gif_frames_share_palette_without_target(cli, workdir, photo):
    frames = [Image.fromarray(photo[top:][:64, 200:296]) for top in (0, 100, 200)]
    frames[0].save("a.png", save_all=True, append_images=frames[1:])
    command = "a.png -k 16 --tune visual --json"
    assert json.loads(cli(f"{command} -o own.gif").out)["colors"] > 16
    assert json.loads(cli(f"{command} -o shared.gif --shared-palette").out)["colors"] <= 16
