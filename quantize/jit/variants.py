"""Enumerate the kernels and their variants, for wheels, `quantize compile` and a first run."""

import inspect
import itertools
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from .signature import Kernel, Variant, get_parameters

# The kernels that only receive colours, which are float32 points in three or four dimensions.
COLOR_ONLY_KERNELS = ("copy_planes_to_blocks", "fix_opaque_centroids")

# Groups of kernels that are usually called in the same run, each sorted by descending compile time.
# A cache miss on one member starts helper processes that compile the others in advance. A kernel in
# several groups triggers only the first.
KERNEL_GROUPS = (
    # Reading a PNG, designing a palette and mapping pixels to it.
    [
        "refine_centroids",
        "split_boxes",
        "merge_clusters",
        "remap_runs",
        "prepare_palette",
        "embed_colors",
        "sum_squared_errors",
        "pack_centroids",
        "sort_colors",
        "count_unused_entries",
        "tally_indices",
        "copy_planes_to_blocks",
        "average_bins",
        "bin_samples",
        "pack_rows",
        "unfilter_rows",
        "index_exact_colors",
        "probe_flat_areas",
        "sample_pixels",
    ],
    # What a quality target adds: rate–distortion mapping, perceptual metrics and deflate.
    [
        "choose_indices",
        "remap_runs",
        "parse_block",
        "find_matches",
        "compare_pyramids",
        "build_pyramid",
        "map_local_errors",
        "measure_color_shifts",
        "remap_selected_pixels",
        "filter_rows",
        "assign_huffman_codes",
        "count_symbols",
        "write_tokens",
        "sum_squared_errors",
        "bin_weighted_colors",
        "blur_cells",
        "measure_cells",
        "measure_strokes",
        "measure_chroma",
        "expand_pixels",
    ],
)

# The compile-time values that an image without alpha needs at 16 colours.
COMMON_CONSTANTS = {
    "channels": 3,
    "alpha": 0,
    "few_dims": 3,
    "dims": 3,
    "depth": 4,
    "has_rate": 0,
}
COMMON_FLOAT_TYPE = "float32"


def iter_kernels() -> Iterator[Kernel]:
    """Import every module under `kernels/`, and yield the plain function of each kernel."""
    for path in sorted(Path(__file__).parents[1].glob("kernels/*/[a-z]*.py")):
        module = import_module(f"...kernels.{path.parent.name}.{path.stem}", __name__)
        for member in vars(module).values():
            is_kernel = hasattr(member, "__wrapped__")
            if is_kernel and member.__module__ == module.__name__:
                yield inspect.unwrap(member)


def list_variants(function: Kernel) -> list[Variant]:
    """Return every variant of a kernel that a call can need."""
    parameters = get_parameters(function)
    constant_choices = [parameter.choices for parameter in parameters if parameter.is_constant]
    float_types = next((parameter.choices for parameter in parameters if parameter.is_floats), [""])
    combinations = [
        Variant(constants, float_type)
        for constants in itertools.product(*constant_choices)
        for float_type in float_types
    ]
    return [variant for variant in combinations if _is_reachable(function, variant)]


def list_all_variants() -> list[tuple[Kernel, Variant]]:
    """Return a (kernel, variant) pair for every variant of every kernel."""
    return [
        (function, variant) for function in iter_kernels() for variant in list_variants(function)
    ]


def list_likely_variants(group_index: int) -> list[tuple[Kernel, Variant]]:
    """Return the (kernel, variant) pairs of a group that a typical image needs, in group order."""
    names = KERNEL_GROUPS[group_index]
    likely = [
        (function, variant)
        for function, variant in list_all_variants()
        if function.__name__ in names and _is_likely(function, variant)
    ]
    return sorted(likely, key=lambda pair: names.index(pair[0].__name__))


def _get_named_constants(function: Kernel, variant: Variant) -> dict[str, Any]:
    """Return the value that a variant gives to each of the kernel's compile-time constants."""
    names = [parameter.name for parameter in get_parameters(function) if parameter.is_constant]
    return dict(zip(names, variant.constants, strict=True))


def _is_reachable(function: Kernel, variant: Variant) -> bool:
    """Return whether any call can need this combination of constants and float type."""
    constants = _get_named_constants(function, variant)
    # Only error measurement combines an opaque image with a palette that has alpha.
    has_alpha_without_channel = constants.get("alpha") and constants.get("channels", 4) != 4
    if has_alpha_without_channel and function.__name__ != "sum_squared_errors":
        return False
    if function.__name__ in COLOR_ONLY_KERNELS or constants.get("has_rate"):
        return variant.float_type == "float32" and constants.get("few_dims") in (3, 4)
    return True


def _is_likely(function: Kernel, variant: Variant) -> bool:
    """Return whether a variant is common enough to be compiled speculatively."""
    # Its variants share Numba's front end, which takes most of the time, so both are compiled.
    if function.__name__ == "choose_indices":
        return True
    if variant.float_type not in ("", COMMON_FLOAT_TYPE):
        return False
    constants = _get_named_constants(function, variant)
    return all(value == COMMON_CONSTANTS.get(name) for name, value in constants.items())
