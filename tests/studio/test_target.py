import sys

import pytest

from chatomon.errors import ChatomonError
from chatomon.studio.target import Target, load_atom

BOT = """
from chatomon import Atom
from chatomon.connectors.function import FunctionConnector

atom = Atom(name={name}, connector=FunctionConnector(lambda prompt: "Hi."))
agent = atom.build()

def make():
    return atom

def make_agent():
    return agent
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (tmp_path / "bot.py").write_text(BOT.format(name="'bot'"))
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


@pytest.mark.parametrize("spec", ["bot:atom", "bot.py:atom", "bot:make", "./bot.py:make"])
def test_an_atom_or_its_function_is_found_by_module_or_file(spec):
    assert load_atom(spec).name == "bot"


def test_a_file_in_a_package_can_import_relatively(folder):
    package = folder / "src" / "shop"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("NAME = 'shop'")
    (package / "bot.py").write_text("from . import NAME" + BOT.format(name="NAME"))
    assert load_atom("src/shop/bot.py:atom").name == "shop"


def test_a_file_named_as_a_loaded_module_does_not_displace_it(folder):
    json = sys.modules["json"]
    (folder / "json.py").write_text(BOT.format(name="'mine'"))
    assert load_atom("json.py:atom").name == "mine"
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("bot", "Write module:attr or file.py:attr"),
        ("bot.py:", "Write module:attr or file.py:attr"),
        ("absent.py:atom", "There is no file absent.py"),
        ("absent:atom", "No module named 'absent'"),
        ("bot:atm", "bot has no 'atm'. Its atoms: atom."),
        ("bot:agent", "is a FunctionAgent, not an Atom"),
        ("bot:make_agent", "returns a FunctionAgent, not an Atom"),
        ("raises.py:atom", "raises.py, line 2: ValueError: two lines"),
        ("broken:atom", "broken.py, line 1: SyntaxError"),
        ("leaves:atom", "SystemExit: 3"),
    ],
)
def test_a_wrong_target_gets_one_line_that_names_the_cause(folder, spec, cause):
    (folder / "raises.py").write_text("\nraise ValueError('two\\nlines')")
    (folder / "broken.py").write_text("def (")
    (folder / "leaves.py").write_text("raise SystemExit(3)")
    with pytest.raises(ChatomonError) as raised:
        load_atom(spec)
    assert cause in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("spec", ["bot:atom", "bot.py:atom"])
def test_a_change_to_an_imported_file_is_seen_and_loaded(folder, spec):
    names = folder / "names.py"
    names.write_text("NAME = 'one'")
    (folder / "bot.py").write_text("from names import NAME" + BOT.format(name="NAME"))
    target = Target(spec)
    assert (target.load().name, target.changed()) == ("one", False)

    names.write_text("NAME = 'two'")  # The same size, most likely in the same second.
    assert target.changed()
    assert (target.load().name, target.changed()) == ("two", False)

    names.write_text("NAME = ")
    with pytest.raises(ChatomonError, match=r"names\.py, line 1: SyntaxError"):
        target.load()
    assert (sys.modules["names"].NAME, target.changed()) == ("two", False)

    names.write_text("NAME = 'three'")
    assert target.changed()
    assert target.load().name == "three"
