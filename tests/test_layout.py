"""The layering of imports, what start-up loads, and the API's docstrings."""

import ast
import doctest
import graphlib
import inspect

import pytest
from support import IMAGES, ROOT, run_python_code

import quantize
from quantize.keywords import KEYWORDS

# Highest layer first. A module belongs to the layer that is the longest prefix of its name.
LAYERS = [
    "__main__", "cli", "review", "batch", "figures", "api", "result", "keywords", "palette_files",
    "pipeline", "search", "methods", "tables", "formats", "mapping", "palette", "metrics", "image",
    "cluster", "kernels", "jit", "options", "utils", "errors",
]  # fmt: skip
# The only subpackage that may import each of these libraries.
SOLE_IMPORTERS = {"matplotlib": "figures", "numba": "jit", "llvmlite": "jit"}


@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "--version",
        "x.png -k 0",
        "x.png --bad",
        "x.png -o y.jpg",
        "palette --help",
        "cluster x",
        "elbow -h",
    ],
)
def test_help_and_usage_errors_do_not_import_numpy(arguments):
    code = (
        f"import sys, quantize.cli as c; c.main({arguments.split()}); print('numpy' in sys.modules)"
    )
    assert run_python_code(code).endswith("False")


def test_heavy_libraries_are_imported_only_when_used():
    code = f"import sys, quantize; quantize.quantize({str(IMAGES / 'bird_small.png')!r}).to_bytes()"
    run_python_code(code)  # Fill the kernel cache, so that the next run does not import Numba.
    loaded = run_python_code(code + "; print(*sys.modules)").split()
    assert "llvmlite" in loaded
    assert not {"numba", "matplotlib", "skimage", "scipy", "PIL"} & set(loaded)


def get_layer(parts):
    """Return the layer of the module whose dotted name has these parts."""
    name = ".".join(parts) + "."
    return max((layer for layer in LAYERS if name.startswith(layer + ".")), key=len)


def iter_ast_nodes(path):
    return ast.walk(ast.parse(path.read_text("utf-8")))


def is_relative_import(node):
    return isinstance(node, ast.ImportFrom) and node.level > 0


def get_imported_modules(node):
    """Return ["a"] for `from .a import b`, and ["a", "b"] for `from . import a, b`."""
    if node.module:
        return [node.module]
    return [alias.name for alias in node.names]


def get_imported_library(node):
    """Return the top-level package that an absolute import names."""
    module = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
    return module.split(".")[0]


def test_modules_do_not_import_higher_layers():
    package = ROOT / "quantize"
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        parts = path.relative_to(package).with_suffix("").parts
        for node in iter_ast_nodes(path):
            if is_relative_import(node):
                for name in set(get_imported_modules(node)) - {"__version__"}:
                    imported = get_layer([*parts[: -node.level], name])
                    assert LAYERS.index(imported) >= LAYERS.index(get_layer(parts)), (path, name)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                library = get_imported_library(node)
                if library in SOLE_IMPORTERS:
                    assert SOLE_IMPORTERS[library] == parts[0], (path, library)


def test_import_graph_is_acyclic():
    imports = {}
    for path in (ROOT / "quantize").rglob("*.py"):
        imports[path.with_suffix("")] = {
            path.parents[node.level - 1].joinpath(*name.split("."))
            for node in iter_ast_nodes(path)
            if is_relative_import(node)
            for name in get_imported_modules(node)
        }
    graphlib.TopologicalSorter(imports).prepare()  # This raises an error if there is a cycle.


def get_public_members(api_object):
    """Return the public methods and properties that a class defines, or none for a function."""
    if not isinstance(api_object, type):
        return []
    return [
        member
        for name, member in vars(api_object).items()
        if not name.startswith("_") and hasattr(member, "__get__")
    ]


def test_public_signatures_can_be_inspected():
    # An annotation whose name is imported only for mypy raises NameError here, unless it is quoted.
    api_objects = [getattr(quantize, name) for name in [*quantize.__all__, "KMeans"]]
    api_objects += [getattr(quantize.figures, name) for name in quantize.figures.__all__]
    members = [member for api_object in api_objects for member in get_public_members(api_object)]
    for function in filter(inspect.isfunction, [*api_objects, *members]):
        assert inspect.signature(function).parameters, function
    assert "input" in inspect.signature(quantize.Outcome).parameters


def test_api_is_documented_and_doctests_pass(monkeypatch):
    monkeypatch.chdir(ROOT)
    for name in quantize.__all__:
        api_object = getattr(quantize, name)
        assert all(
            inspect.getdoc(member) for member in [api_object, *get_public_members(api_object)]
        ), name
        runner = doctest.DocTestRunner()
        for example in doctest.DocTestFinder(recurse=False).find(
            api_object, globs={name: api_object}
        ):
            assert not runner.run(example).failed
    for function in (quantize.quantize, quantize.quantize_files):
        assert set(inspect.signature(function).parameters) > set(KEYWORDS)
