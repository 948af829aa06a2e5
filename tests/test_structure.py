"""Rules for the source as a whole."""

import ast
import re
from collections import Counter, defaultdict
from graphlib import TopologicalSorter

from conftest import ROOT

SOURCES = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for top in ("animator", "cli", "models")
    for path in (ROOT / top).rglob("*.py")
}


def package_of(path):
    return path.parts[path.parts[0] == "animator"]


def imported_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_packages_import_each_other_in_a_circle():
    imports = defaultdict(set)
    for path, tree in SOURCES.items():
        imports[package_of(path)] |= {
            name.split(".")[1] for name in imported_names(tree) if name.startswith("animator.")
        }
    order = list(TopologicalSorter({name: used - {name} for name, used in imports.items()}).static_order())
    assert order.index("core") < order.index("motion") < order.index("api") < order.index("cli")
    assert "rendering" not in imports["remixing"]


def test_only_media_uses_av_and_pillow():
    users = {
        package_of(path)
        for path, tree in SOURCES.items()
        if any(re.match(r"(av|PIL)\b", name) for name in imported_names(tree))
    }
    assert users == {"media"}


def test_stages_do_not_tell_a_cpu_from_a_gpu():
    asks = re.compile(r"\.is_(cpu|cuda)\b|device\.type (==|!=|in)")
    assert {package_of(path) for path, tree in SOURCES.items() if asks.search(ast.unparse(tree))} == {"ops", "runtime"}


def test_no_two_classes_share_a_name():
    names = Counter(node.name for tree in SOURCES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def undocumented(tree):
    """A method that overrides another has that one's docstring."""
    for node in tree.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_"):
            members = [
                each for each in node.body if isinstance(each, ast.FunctionDef) and isinstance(node, ast.ClassDef)
            ]
            yield from (each for each in [node, *members] if not (each.name.startswith("_") or ast.get_docstring(each)))


def test_every_public_definition_has_a_docstring():
    classes = {node.name: node for tree in SOURCES.values() for node in tree.body if isinstance(node, ast.ClassDef)}

    def methods_above(node):
        for base in filter(None, (classes.get(ast.unparse(base)) for base in node.bases)):
            yield from (getattr(each, "name", "") for each in base.body)
            yield from methods_above(base)

    inherited = {
        each for node in classes.values() for each in node.body if getattr(each, "name", None) in methods_above(node)
    }
    missing = [
        f"{path}:{node.name}" for path, tree in SOURCES.items() for node in undocumented(tree) if node not in inherited
    ]
    assert missing == []
