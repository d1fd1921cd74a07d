"""Tuning that is saved to a policy file."""

import json
from collections import Counter

import pytest

from chatomon.errors import ChatomonError
from tests.studio.web_helpers import AWKWARD, POLICY, Driver, forgetting_the_bot, run_saved

APP = """
from chatomon import Atom, Verdict, orbital
from chatomon.connectors.function import FunctionConnector

@orbital
async def no_cats(ctx):
    return Verdict.block() if "cat" in ctx.message else Verdict.allow()

app = {"orbitals": [no_cats], "connector": FunctionConnector(lambda prompt: "Hi.")}

def make():
    return Atom.from_policy(__file__.replace("bot.py", "policy.yaml"), **app, instructions="Mine.")
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    return tmp_path / "policy.yaml"


@pytest.fixture
async def open_studio(file):
    def open_studio(spec="policy.yaml", **options):
        opened.append(Driver(file.parent, spec, **options))
        return opened[-1]

    opened = []
    with forgetting_the_bot():
        yield open_studio
    for driver in opened:
        await driver.close()


@pytest.fixture
def with_app(file):
    (file.parent / "bot.py").write_text(APP)
    file.write_text(POLICY.replace("input: [", "input: [no_cats, "))


def shape(atom):
    engine = atom.engine()
    chains = {
        side: [[(check.orbital.name, check.shadow) for check in stage] for stage in chain.stages]
        for side, chain in engine.chains.items()
    }
    return atom.instructions, dict(engine.fingerprints), chains


async def save(driver):
    await driver.save_policy((await driver.policy_diff())["digest"])


@pytest.mark.parametrize("tenant", [None, "acme"])
@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
async def test_the_saved_file_gives_the_tuned_atom(open_studio, file, tenant, start, newline):
    file.write_text(start + POLICY, encoding="utf-8", newline=newline)
    driver = open_studio()
    base = shape(driver.working_copy.loaded.for_tenant(None))
    await driver.metadata({"tenant": tenant})
    await driver.instruct(AWKWARD)
    await driver.configure("pii", {"allow": "sales@shop.com"})
    await driver.configure("rivals", {"words": "no\n12\n# not: a comment"})
    await driver.switch("output", "pii", "shadow")
    await driver.switch("input", "rivals", "off")
    await driver.switch("input", "message_length", "on")
    await driver.move("input", "pii", -1, whole_stage=True)
    await driver.add("input", "TurnLimitOrbital", {"max_turns": "9"})
    await driver.add("output", "WordsOrbital", {"words": "x", "name": "banned"})
    await driver.place("output", "rivals")
    tuned, chains = shape(driver.working_copy.tuned.atom), driver.view()["chains"]
    assert "help@shop.com" not in json.dumps(await driver.policy_diff())

    await save(driver)
    restarted = open_studio()
    await restarted.metadata({"tenant": tenant})
    assert shape(restarted.working_copy.tuned.atom) == tuned
    assert (driver.view()["changes"], driver.view()["can_undo"]) == ([], False)
    modes = [[slot["mode"] for (slot,) in c["input"]] for c in (chains, driver.view()["chains"])]
    assert modes == [["on", "off", "on", "on"]] * 2
    assert (shape(restarted.working_copy.loaded.for_tenant(None)) == base) == bool(tenant)
    text = file.read_bytes().decode()
    assert text.startswith(f"{start}# Reviewed by compliance.{newline}")
    for kept in ("# from marketing", "# the first customer", "help@shop.com"):
        assert kept in text


@pytest.mark.parametrize("edit", ["# A colleague's note.\n", "broken: [\n"])
async def test_a_file_that_changed_meanwhile_is_not_overwritten(open_studio, file, edit):
    driver = open_studio()
    await driver.switch("input", "rivals", "shadow")
    shown = await driver.policy_diff()
    file.write_text(POLICY + edit)
    with pytest.raises(ChatomonError, match="has changed since"):
        await driver.save_policy(shown["digest"])
    assert file.read_text() == POLICY + edit
    assert driver.view()["changes"] == ["rivals switched to shadow for input"]


@pytest.mark.usefixtures("with_app")
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.configure("no_cats", {"timeout": "2"}), "no_cats is made by your code"),
        (lambda d: d.configure("rivals", {"name": "others"}), "Rename rivals in the file"),
        (lambda d: d.instruct("Yours."), "Your code overrides the file's instructions"),
    ],
)
async def test_what_the_file_cannot_hold_is_refused(open_studio, file, change, cause):
    driver = open_studio("bot.py:make")
    await change(driver)
    with pytest.raises(ChatomonError, match=cause):
        await driver.policy_diff()
    await driver.reset()
    await driver.switch("input", "no_cats", "shadow")
    await save(driver)
    assert "no_cats: {shadow: true}" in file.read_text()


@pytest.mark.usefixtures("with_app")
async def test_a_saved_test_loads_the_file_with_its_app_and_tenants(open_studio, file):
    driver = open_studio(app="bot.py:app")
    assert (await driver.finish(driver.send("FastShip")))["outcome"] == "answered"
    await driver.finish(driver.send("A cat"))
    await driver.metadata({"tenant": "acme"})
    assert (await driver.finish(driver.send("FastShip")))["decided_by"] == "rivals"
    await driver.keep()
    assert run_saved(file.parent) == Counter(passed=1)
    file.write_text(file.read_text().replace("FastShip", "SlowShip"))
    assert run_saved(file.parent) == Counter(failed=1)


async def test_the_diff_shows_what_was_typed_into_a_hidden_list(open_studio):
    driver = open_studio()
    await driver.configure("pii", {"allow": "sales@shop.com"})
    assert "allow: [[hidden], sales@shop.com]" in json.dumps(await driver.policy_diff())


async def test_a_judge_is_not_added_without_a_model(open_studio):
    driver = open_studio()
    with pytest.raises(ChatomonError, match="'judge' needs a model"):
        await driver.add("output", "JudgeOrbital", {"instructions": "The reply is polite."})
    assert driver.view()["changes"] == []


async def test_clearing_a_field_that_holds_no_entries_is_no_change(open_studio):
    driver = open_studio()
    await driver.configure("pii", {"patterns": ""})
    assert driver.view()["changes"] == []
