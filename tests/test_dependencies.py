"""pyproject.toml declares exactly the packages that the code imports."""

import ast
import re
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions

from tests.small import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
NOT_IMPORTED = {
    "mediapipe",  # its wheel holds the tracker's networks
    "psycopg2-binary",  # MLflow's driver for PostgreSQL
}


def names(requirements):
    return {re.sub(r"[_.]", "-", re.match(r"[\w.-]+", each)[0]).lower() for each in requirements}


@cache
def providers():
    return packages_distributions()


def imported(*folders):
    """For each imported package from outside, the names of the distributions that provide it."""
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    modules = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            modules |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.add(node.module.partition(".")[0])
    own = {"jegal", *folders, *(file.stem for file in files if file.parent.name == "benchmarks")}
    return {
        module: names(providers().get(module, []))
        for module in modules - own - sys.stdlib_module_names
    }


def test_the_package_declares_what_it_imports_and_nothing_else():
    declared = names([*PROJECT["dependencies"], *EXTRAS["download"], *EXTRAS["server"]])
    used = imported("jegal", "workflows")
    assert [module for module, provided_by in used.items() if not provided_by & declared] == []
    assert declared - set().union(*used.values()) == NOT_IMPORTED


def test_the_tests_and_tools_import_only_what_is_declared_and_pinned():
    declared = names([*PROJECT["dependencies"], *(r for extra in EXTRAS.values() for r in extra)])
    used = imported("tests", "benchmarks", "infra")
    assert [module for module, provided_by in used.items() if not provided_by & declared] == []
    assert declared - names((ROOT / "constraints.txt").read_text().split()) == {"jegal"}
