"""Imports run one way, and each package can be published alone."""

import ast
import inspect
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from chatomon.engine import Turn

PACKAGES = sorted((Path(__file__).parent.parent / "packages").iterdir())
FRAMEWORKS = {
    "chatomon-pydantic-ai": ("pydantic_ai",),
    "chatomon-langchain": ("langchain", "langgraph"),
    "chatomon-maf": ("agent_framework", "azure"),
    "chatomon-adk": ("google",),
    "chatomon-openai": (),  # The frameworks' connectors may use the client, which is no framework.
}
LAYERS = [
    {"errors", "schemas", "_payload"},
    {"_sharing", "_text", "_fingerprint", "_prose", "_validation", "_threads", "blocking", "scope"},
    {"settings"},
    {"orbitals", "audit", "vault"},
    {"engine"},
    {"chat", "policy"},
    {"atom"},
    {"connectors"},
    {"testing"},
    {"conformance", "studio"},
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}


def imports(package):
    """Each module's path below `chatomon`, with each name that it imports."""
    root = package / "src/chatomon"
    for path in root.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield path.relative_to(root).with_suffix("").parts, prefix + alias.name


@pytest.mark.parametrize("package", PACKAGES, ids=lambda path: path.name)
class TestEachPackage:
    def test_imports_run_one_way(self, package):
        upward = [
            (module, name)
            for module, name in imports(package)
            if name.startswith("chatomon.") and module != ("__init__",)
            if RANK.get(name.split(".")[1], RANK["atom"]) > RANK[module[0]]
        ]
        assert upward == []

    def test_it_imports_no_framework_or_connector_but_its_own(self, package):
        foreign = [
            name for owner, names in FRAMEWORKS.items() if owner != package.name for name in names
        ]
        foreign += [
            f"chatomon.connectors.{owner.removeprefix('chatomon-').replace('-', '_')}"
            for owner in FRAMEWORKS
            # The commands load chatomon-openai on demand, for `--model` and `serve`.
            if owner != package.name
            and (package.name, owner) != ("chatomon-studio", "chatomon-openai")
        ]
        assert [found for found in imports(package) if found[1].startswith(tuple(foreign))] == []

    def test_it_has_what_publishing_needs(self, package):
        project = tomllib.loads((package / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        assert (project["name"], project["license"]) == (package.name, "Apache-2.0")
        assert "Apache License" in (package / "LICENSE").read_text(encoding="utf-8")
        assert "pip install" in (package / "README.md").read_text(encoding="utf-8")
        assert list(package.glob("src/**/py.typed"))
        assert not (package / "src/chatomon/connectors/__init__.py").exists()


def connector_sources():
    for package in PACKAGES:
        if package.name in FRAMEWORKS:
            for path in (package / "src").rglob("*.py"):
                yield path, ast.parse(path.read_text(encoding="utf-8"))


def test_the_connectors_need_few_names_of_the_core():
    own = tuple(f"chatomon.connectors.{name[9:].replace('-', '_')}" for name in FRAMEWORKS)
    names = {
        name
        for package in PACKAGES
        if package.name in FRAMEWORKS
        for module, name in imports(package)
        if name.startswith("chatomon") and not name.startswith(own)
        if "gateway" not in module  # It is an application, which also loads policies and vaults.
    }
    modules = {name for name in names if is_module(name)}
    assert modules <= {"chatomon.blocking"}  # A module would count as one name for many.
    assert len(names) <= 35, sorted(names)


def is_module(name):
    path = PACKAGES[0].parent / "chatomon-core/src" / name.replace(".", "/")
    return path.is_dir() or path.with_suffix(".py").exists()


def test_the_connectors_touch_no_field_of_a_turn():
    source = inspect.getsource(Turn)
    part = source[source.index("# For connectors.") : source.index("# For the gates.")]
    allowed = set(re.findall(r"def (\w+)", part))
    touched = [
        f"{path.name}:{node.lineno} {ast.unparse(node)}"
        for path, tree in connector_sources()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        if (re.search(r"(\b|_)turn$", ast.unparse(node.value)) and node.attr not in allowed)
        or (node.attr == "engine" and "guard" in ast.unparse(node.value))
    ]
    assert "pause" in allowed and "phase" not in allowed
    assert touched == []


def test_no_modules_import_each_other():
    sources = {
        ".".join(path.relative_to(package / "src").with_suffix("").parts): path
        for package in PACKAGES
        for path in (package / "src").rglob("*.py")
    }
    needs = {}
    for module, path in sources.items():
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        named = [
            (f"{node.module}.{alias.name}", f"{node.module}.{alias.name}.__init__", node.module)
            for node in nodes
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        ]
        found = ((*names, f"{names[-1]}.__init__") for names in named)
        needs[module] = {next((n for n in names if n in sources), "") for names in found} - {module}
    needs["chatomon.errors"].clear()  # `TurnRefused.report` names a type, and imports nothing.
    TopologicalSorter(needs).prepare()  # It raises on a cycle.
    assert "chatomon.engine.turn" in needs["chatomon.engine.model"]


def test_the_core_names_no_framework():
    named = re.compile(r"pydantic.?ai|langchain|langgraph|agent.framework|\badk\b|\bmaf\b", re.I)
    sources = (PACKAGES[0].parent / "chatomon-core/src").rglob("*.py")
    assert [path.name for path in sources if named.search(path.read_text(encoding="utf-8"))] == []


def test_a_plain_turn_loads_nothing_heavy_and_connects_to_nothing():
    program = """
import sys
reaching_out = "socket.connect", "socket.getaddrinfo"
sys.addaudithook(lambda event, args: event in reaching_out and print(event))
from chatomon import Atom
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import MessageLengthOrbital

limit = MessageLengthOrbital(max_words=5)
atom = Atom(name="bot", connector=FunctionConnector(str), input_orbitals=[limit])
outcome = atom.build().run_sync("hi").report.outcome
print(outcome, {"pydantic", "opentelemetry", "phonenumbers"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "answered set()\n"
