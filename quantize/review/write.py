"""Render the review page's template, and save it."""

import base64
import contextlib
import os
from pathlib import Path
from typing import Any

from ..batch.outcome import Outcome
from ..batch.preview import encode_for_browser
from ..errors import ExistingFileError
from ..formats.header import OriginalFile
from ..image.source import StillImage
from ..options.choices import MAX_COLORS
from ..utils.files import save_file
from .collect import Review

TEMPLATE_DIRECTORY = Path(__file__).with_name("page")
# Identifies a review page if it occurs within the first `SIGNATURE_SEARCH_BYTES` of a file.
PAGE_SIGNATURE = b'<meta name="generator" content="quantize review">'
SIGNATURE_SEARCH_BYTES = 200


def check_replaceable(path: str, force: bool) -> None:
    """Raise `ExistingFileError` if `path` exists and is not a review page, unless `force`."""
    if force or not os.path.exists(path):
        return
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if PAGE_SIGNATURE in file.read(SIGNATURE_SEARCH_BYTES):
            return
    raise ExistingFileError(f"{path} exists and is not a review page; replace it with --force")


def save_page(review: Review, path: str, is_dry_run: bool, config: str | None) -> None:
    """Write the page to `path`, replacing any file. `config` lists the config paths, if any."""
    import jinja2

    outcomes = [row.outcome for row in review.list_rows()]
    # The template stores each image in its own element, which is decoded only when displayed.
    images = {
        f"{side}-{index}": _build_data_url(image)
        for index, outcome in enumerate(outcomes)
        if outcome.preview
        for side, image in (("before", outcome.preview.before), ("after", outcome.preview.after))
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY), autoescape=True
    )
    page = environment.get_template("page.html").render(
        totals=review.totals,
        files=[_build_file_record(outcome, is_dry_run) for outcome in outcomes],
        images=images,
        preview_count=review.preview_count,
        oversized_count=review.oversized_count,
        grown_count=review.grown_count,
        is_dry_run=is_dry_run,
        config=config,
    )
    save_file(path, page.encode(errors="backslashreplace"), force=True)


def _build_data_url(image: OriginalFile | StillImage) -> str:
    file = encode_for_browser(image)
    return f"data:image/{file.format};base64,{base64.b64encode(file.data).decode()}"


def _build_file_record(outcome: Outcome, is_dry_run: bool) -> dict[str, Any]:
    """Return the JSON record of one file for the page's scripts. None values are omitted."""
    record: dict[str, Any] = {
        "name": outcome.input,
        "status": "would change" if is_dry_run and outcome.status == "written" else outcome.status,
        "before": outcome.input_bytes,
        "after": outcome.output_bytes,
        "score": outcome.score and round(outcome.score, 1),
        "quality": outcome.quality and round(outcome.quality, 1),
        "limit": outcome.limiting_condition,
        "psnr": outcome.psnr and round(outcome.psnr, 1),
        "reason": outcome.error or outcome.note,
    }
    if outcome.preview:
        record["preview"] = {
            "animated": outcome.preview.is_animated,
            "remarks": outcome.preview.remarks,
            "colors": outcome.colors,
            "palette": (outcome.palette or [])[:MAX_COLORS],
        }
    return {name: value for name, value in record.items() if value is not None}
