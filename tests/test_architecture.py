"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "src" / "cytotopics"

# A part may import from earlier layers, and never from its own or a later one.
LAYERS = [
    {"errors", "frozen", "seeds", "threads", "compiled", "populations"},
    {"notices", "fcs", "features"},
    {"tables", "effects"},
    {"study", "wording"},
    {"topics", "stats", "store", "simulate"},
    {"runner"},
    {"cells"},
    {"report", "export"},
    {"results"},
    {"pipeline"},
    {"demo"},
    {"cli"},
    {"__main__"},
]
NUMERICAL = {"topics", "stats"}


def imports():
    """For each module, as a tuple of names, the modules that it imports."""
    modules = {
        tuple(
            p for p in path.relative_to(PACKAGE.parent).with_suffix("").parts if p != "__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {}
    for module, path in modules.items():
        graph[module] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph[module] |= {tuple(alias.name.split(".")) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                home = tuple(node.module.split("."))
                named = {(*home, alias.name) for alias in node.names}
                graph[module] |= {name if name in modules else home for name in named}
    return {module: used - {("cytotopics",)} for module, used in graph.items() if len(module) > 1}


def test_each_part_imports_only_from_earlier_layers():
    layer = {part: number for number, parts in enumerate(LAYERS) for part in parts}
    upward = [
        (module, used)
        for module, names in imports().items()
        for used in names
        if used[0] == "cytotopics" and used[1] != module[1] and layer[used[1]] >= layer[module[1]]
    ]
    assert upward == []


def test_no_modules_import_each_other():
    graph = imports()
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)


def test_the_numerical_packages_know_nothing_of_paths_or_the_terminal():
    used = {
        name[0] for module, names in imports().items() if module[1] in NUMERICAL for name in names
    }
    assert not used & {"pathlib", "os", "rich", "matplotlib"}


def test_each_package_has_its_tests_in_a_folder_of_its_name():
    folders = {path.parent.name for path in Path(__file__).parent.glob("*/test_*.py")}
    assert folders == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
