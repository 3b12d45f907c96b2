"""The library's imports follow the table in its manual, and form no cycle."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LIBRARY = ROOT / "cari_lib"
MANUAL = (ROOT / "docs" / "library.md").read_text(encoding="utf-8")
FILES = sorted(path for path in LIBRARY.rglob("*.py") if path != LIBRARY / "__init__.py")
# The package's own names, each of which is imported from its module on first use.
(EXPORTS,) = (
    ast.literal_eval(node.value)
    for node in ast.parse((LIBRARY / "__init__.py").read_text(encoding="utf-8")).body
    if isinstance(node, ast.Assign) and node.targets[0].id == "_MODULES"
)


def section(title):
    return MANUAL.split(f"\n## {title}\n")[1].split("\n## ")[0]


TABLE = re.findall(r"^\| (`.*?) \|", section("How it fits together"), re.M)
LAYERS = [re.findall(r"\w+", line) for line in TABLE]
DEPTH = {module: depth for depth, layer in enumerate(LAYERS) for module in layer}
CORE = [LIBRARY / name for name in re.findall(r"`(\S+\.py)`", section("The core, in a sitting"))]


def module_of(path):
    return path.relative_to(LIBRARY).with_suffix("").parts[0]


def file_of(dotted):
    """The file that holds a module of the library, or a name in one."""
    first, *rest = dotted.split(".")[1:]
    place = LIBRARY.joinpath(*EXPORTS.get(first, first).split("."), *rest)
    files = (place.with_suffix(".py"), place / "__init__.py")
    files += (place.parent.with_suffix(".py"), place.parent / "__init__.py")
    return next(file for file in files if file.exists())


def imported_files(source):
    """Those of the library, wherever the running code imports them."""
    names, tree = [], ast.parse(source)
    tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "import by the full name"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {file_of(name) for name in names if name.startswith("cari_lib.")}


def from_below(module, source):
    imported = map(module_of, imported_files(source))
    return sorted({other for other in imported if DEPTH[other] > DEPTH[module]})


def test_the_table_has_every_module_once():
    assert sorted(sum(LAYERS, [])) == sorted(set(map(module_of, FILES)))


def test_no_module_imports_from_a_layer_below_its_own():
    found = {path: from_below(module_of(path), path.read_text(encoding="utf-8")) for path in FILES}
    assert not {path: modules for path, modules in found.items() if modules}


@pytest.mark.parametrize(
    "source",
    [
        "import cari_lib.training",
        "from cari_lib import training",
        "from cari_lib import train",
        "def late():\n    from cari_lib.training import Fit",
    ],
)
def test_an_import_from_below_is_noticed(source):
    assert from_below("methods", source) == ["training"]
    assert from_below("studies", source) == []


def test_no_files_import_each_other_in_a_cycle():
    imports = {path: imported_files(path.read_text(encoding="utf-8")) - {path} for path in FILES}
    assert set(TopologicalSorter(imports).static_order()) >= set(FILES)


def test_the_core_needs_only_the_helpers_and_the_compiler():
    needed = set().union(*(imported_files(path.read_text(encoding="utf-8")) for path in CORE))
    others = {path for path in needed - set(CORE) if module_of(path) != "helpers"}
    assert others == {LIBRARY / "training" / "compiling.py"}
