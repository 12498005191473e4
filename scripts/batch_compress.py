"""The `quantize` command, plus a review page, a CSV summary and a contact sheet."""

import csv
import io
import os
from argparse import Namespace

from quantize import Outcome, cli
from quantize.cli import reduce
from quantize.cli.arguments import check_side_outputs
from quantize.cli.messages import UsageError
from quantize.cli.reduce_arguments import make_parser
from quantize.tables.write import escape_formula
from quantize.utils.files import save_file

COLUMNS = [name for name in Outcome("").as_dict() if name != "palette"]
# The prefix by which an existing file is recognised as a summary.
HEADER_PREFIX = ",".join(COLUMNS[:6])
MAX_SHEET_PAIRS = 24
# In characters. A longer file name is truncated at the start.
MAX_CAPTION_NAME_LENGTH = 28
# Outputs in these formats cannot be read back as images, so they are not on the sheet.
UNREADABLE_FORMATS = ("bin", "h")

Row = dict[str, str]


class Summary:
    """The CSV summary, to which a row is added as each file is finished.

    Args:
        previous_rows: The rows of an earlier run, by input path.
    """

    def __init__(self, previous_rows: dict[str, Row]) -> None:
        self._previous_rows = previous_rows
        self._text = io.StringIO()
        self._writer = csv.DictWriter(self._text, COLUMNS)
        self._writer.writeheader()

    def add_outcome(self, outcome: Outcome) -> None:
        """Add a file's row. A file that a resumed run skipped keeps its earlier row."""
        row = {name: escape_formula(getattr(outcome, name)) for name in COLUMNS}
        if outcome.status == "skipped":
            row = self._previous_rows.get(row["input"], row)
        self._writer.writerow(row)

    def to_bytes(self) -> bytes:
        """Return the CSV file, in UTF-8."""
        return self._text.getvalue().encode(errors="backslashreplace")


def read_previous_rows(path: str) -> dict[str, Row] | None:
    """Return the rows of the summary at `path` by input path, or None if it is not a summary."""
    if not os.path.isfile(path):
        return None
    with open(path, encoding="utf-8", errors="replace", newline="") as file:
        if file.read(len(HEADER_PREFIX)) != HEADER_PREFIX:
            return None
        file.seek(0)
        return {row["input"]: row for row in csv.DictReader(file)}


def save_contact_sheet(outcomes: list[Outcome], path: str, force: bool) -> None:
    """Save a figure that shows each outcome's input beside its output."""
    from quantize.figures import contact_sheet, save_figure

    pairs = []
    for outcome in outcomes:
        name = os.path.basename(outcome.input)[-MAX_CAPTION_NAME_LENGTH:]
        input_caption = f"{name}\n{outcome.input_bytes:,} bytes"
        output_caption = f"{outcome.colors} colours\n{outcome.output_bytes:,} bytes"
        pairs.append((outcome.input, outcome.output, input_caption, output_caption))
    save_figure(contact_sheet(pairs), path, force=force)


def parse_arguments(arguments: list[str]) -> Namespace:
    """Return the options of `quantize` and of this script. The output is always a directory."""
    parser = make_parser()
    parser.prog = "batch_compress.py"
    parser.description = __doc__
    parser.add_argument(
        "--csv", metavar="FILE", help="default: summary.csv in the output directory"
    )
    parser.add_argument(
        "--sheet", metavar="FILE", help="default: contact-sheet.png in the output directory"
    )
    args = parser.parse_intermixed_args(arguments)
    if args.output in (None, "-") or args.check:
        raise UsageError("the summary and the sheet need -o DIRECTORY, without --check")
    args.output = os.path.join(args.output, "")  # A trailing separator marks it as a directory.
    if args.compare is None:
        args.compare = f"{args.output}review.html"
    return args


def main(arguments: list[str]) -> int:
    """Run the batch, save the summary and the sheet, and return the exit status."""
    args = parse_arguments(arguments)
    summary_path = args.csv or f"{args.output}summary.csv"
    sheet_path = args.sheet or f"{args.output}contact-sheet.png"
    check_side_outputs([], sheet_path, summary_path)

    previous_rows = read_previous_rows(summary_path)
    summary = Summary(previous_rows or {})
    sheet_outcomes: list[Outcome] = []

    def record_outcome(outcome: Outcome) -> None:
        summary.add_outcome(outcome)
        is_displayable = outcome.colors and args.format not in UNREADABLE_FORMATS
        if is_displayable and len(sheet_outcomes) < MAX_SHEET_PAIRS:
            sheet_outcomes.append(outcome)

    status = reduce.reduce_files(args, record_outcome, extra_outputs=(summary_path, sheet_path))

    # An earlier run's reports are replaced, but any other file of their name needs --force. A sheet
    # counts as an earlier run's only if it has the default name.
    is_rerun = previous_rows is not None
    save_file(summary_path, summary.to_bytes(), force=args.force or is_rerun)
    if sheet_outcomes:
        is_previous_sheet = is_rerun and not args.sheet
        save_contact_sheet(sheet_outcomes, sheet_path, force=args.force or is_previous_sheet)
    return status


if __name__ == "__main__":
    cli.run(main)
