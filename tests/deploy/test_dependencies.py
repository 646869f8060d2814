import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.programs import ROOT


def imported_modules():
    for path in ROOT.glob("webapp/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_the_declared_dependencies_are_those_that_are_imported():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    outside = {name.partition(".")[0] for name in imported_modules()} - sys.stdlib_module_names - {"webapp"}
    providers = packages_distributions()
    imported = {canonicalize_name(providers[name][0]) for name in outside}
    assert {canonicalize_name(Requirement(each).name) for each in declared} == imported | {"tzdata"}
