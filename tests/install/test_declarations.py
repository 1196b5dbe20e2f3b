"""pyproject.toml agrees with the source, and requirements.txt with pyproject.toml."""

import ast
import sys
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.install.checkout import PYPROJECT, ROOT, tracked

PROJECT = PYPROJECT["project"]
DECLARED = [Requirement(line) for line in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["otel"]]


def imported_modules():
    for path in (*ROOT.glob("server/**/*.py"), *ROOT.glob("sandbox/**/*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def pinned_lines():
    lines = (ROOT / "requirements.txt").read_text().replace("\\\n", " ").splitlines()
    return [line for line in lines if not line.startswith("#")]


def test_every_imported_library_is_declared():
    declared = {canonicalize_name(requirement.name) for requirement in DECLARED}
    providers = packages_distributions()
    modules = {name.partition(".")[0] for name in imported_modules()}
    libraries = modules - sys.stdlib_module_names - {"tinsmith", "tinsmith_sandbox"}
    undeclared = {
        name for name in libraries if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    }
    assert undeclared == set()


def test_every_dependency_has_one_lower_bound():
    assert len({each.name for each in DECLARED}) == len(DECLARED)
    assert [each.name for each in DECLARED if not {">=", "=="} & {s.operator for s in each.specifier}] == []


def test_the_pins_satisfy_the_declared_dependencies():
    pins = [Requirement(line.partition("--hash")[0].strip()) for line in pinned_lines()]
    for wanted in DECLARED + [Requirement(line) for line in PYPROJECT["build-system"]["requires"]]:
        versions = [
            s.version for pin in pins if pin.name == canonicalize_name(wanted.name) for s in pin.specifier
        ]
        assert versions and all(map(wanted.specifier.contains, versions)), (
            f"{wanted}: run `make requirements`"
        )


def test_every_pin_has_a_hash_and_no_address():
    assert [line for line in pinned_lines() if "--hash=sha256:" not in line or "://" in line] == []


def test_every_example_ships():
    examples = {"/".join(path.split("/")[:2]) for path in tracked("workspaces")}
    assert examples - set(PYPROJECT["tool"]["hatch"]["build"]["only-include"]) == set()
