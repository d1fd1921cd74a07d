"""Turns of real agents, saved and then run by pytest."""

import sys
from collections import Counter
from importlib import import_module

import pytest

from chatomon.conformance.server import ModelServer, Reply, ToolCall
from chatomon.errors import ChatomonError
from tests.studio.web_helpers import AWKWARD, BOT, Driver, forgetting_the_bot, run_saved

FRAMEWORK_BOT = '''
from pydantic import BaseModel

from chatomon import Atom, Verdict, When, orbital
from chatomon.conformance.harness import Needs
from chatomon.orbitals import PIIOrbital, ToolPolicyOrbital
from tests.harnesses.{module} import {harness}

def look_up(order: str) -> str:
    """Find an order."""
    return f"{{order}} is for ana@example.com"

def refund(amount: int) -> str:
    """Pay back."""
    return "paid"

class Ticket(BaseModel):
    title: str

@orbital
async def no_promises(ctx):
    return Verdict.block(guidance="Do not.") if "promise" in ctx.message else Verdict.allow()

@orbital
async def no_cats(ctx):
    return Verdict.block() if "cat" in ctx.message else Verdict.allow()

@orbital(calls_model=True)
async def judge(ctx):
    return Verdict.block() if await ctx.ask(ctx.message) == "bad" else Verdict.allow()

harness, needs = {harness}("{url}"), Needs({needs})
policy = ToolPolicyOrbital(arguments={{"refund": lambda a: a["amount"] < 100}})
atom = Atom(
    name="shop",
    connector=harness.connector(needs),
    input_orbitals=[no_cats, When(lambda ctx: "judge" in ctx.message, judge)],
    tool_call_orbitals=[policy] if refund in needs.tools else [],
    tool_result_orbitals=[PIIOrbital()],
    output_orbitals=[no_promises],
)
'''
HARNESSES = {
    "pydantic_ai": "PydanticAIHarness",
    "langchain": "LangChainHarness",
    "maf": "ChatCompletionsHarness",
    "adk": "GeminiHarness",
}


@pytest.fixture
def server():
    with ModelServer() as server, forgetting_the_bot():
        yield server
    assert not server.faults


@pytest.fixture(params=HARNESSES)
async def open_studio(request, tmp_path, server):
    import_module(f"tests.harnesses.{request.param}")

    def open_studio(needs, more_code=""):
        names = {"module": request.param, "harness": HARNESSES[request.param], "url": server.url}
        (tmp_path / "bot.py").write_text(FRAMEWORK_BOT.format(needs=needs, **names) + more_code)
        driver = Driver(tmp_path)
        opened.append((driver, sys.modules["bot"].harness))
        return driver

    opened = []
    yield open_studio
    for driver, harness in opened:
        await driver.close(harness.aclose)


def calling(name, **arguments):
    return Reply(tool_calls=[ToolCall(name, arguments)])


async def test_saved_turns_pass_until_an_orbital_changes(open_studio, server, tmp_path):
    driver = open_studio("tools=[look_up, refund], approval=['refund']")
    server.extend(calling("look_up", order="A1"), "I promise.", AWKWARD)
    rewritten = await driver.finish(driver.send(AWKWARD))
    kinds = [step.get("side", step["kind"]) for step in rewritten["steps"]]
    assert kinds == "input draft tool_call tool tool_result draft output draft output".split()  # noqa: SIM905
    assert rewritten["steps"][3]["result"] == "A1 is for ana@example.com"
    assert "A1 is for [EMAIL]" in rewritten["steps"][-2]["sent"]["messages"][2]["content"]
    blocked = await driver.finish(driver.send("A cat, for the judge"))

    await driver.instruct("Be brief.")  # A new agent takes the conversation over.
    server.extend(calling("refund", amount=500), calling("refund", amount=50), "Paid.")
    assert (await driver.finish(driver.send("Refund it")))["outcome"] == "paused"
    approved = await driver.finish(driver.decide(True))
    assert approved["reply"] == "Paid."
    said = [message.text for message in server.requests[-1].messages if message.role == "user"]
    assert said == [AWKWARD, "[Message withheld]", "Refund it"]
    await driver.reset()
    server.extend(calling("refund", amount=5), "Not paid.")
    await driver.finish(driver.send("And more"))
    denied = await driver.finish(driver.decide(False))

    offline = [await driver.keep(turn) for turn in (rewritten, blocked, approved, denied, None)]
    assert not any("calls_model" in preview["code"] for preview in offline)
    assert "A1 is for ana@example.com" in offline[0]["code"]
    server.extend("bad")
    judged = await driver.keep(await driver.finish(driver.send("For the judge")))
    assert "@pytest.mark.calls_model" in judged["code"]

    requests = len(server.requests)
    assert run_saved(tmp_path) == Counter(passed=5, skipped=1)
    assert len(server.requests) == requests
    server.extend("bad")
    assert run_saved(tmp_path, "--call-models") == Counter(passed=6)

    bot = tmp_path / "bot.py"
    bot.write_text(bot.read_text().replace('"promise" in', '"vow" in').replace("< 100", "< 1000"))
    assert run_saved(tmp_path) == Counter(passed=2, failed=3, skipped=1)


async def test_a_typed_agents_output_and_refusal_are_saved(open_studio, server, tmp_path):
    driver = open_studio("output_type=Ticket")
    server.extend(Reply(output={"title": "A promise"}), Reply(output={"title": "Late"}))
    assert "Late" in (await driver.finish(driver.send("File it")))["reply"]
    refused = await driver.finish(driver.send("A cat"))
    assert (refused["outcome"], refused["reply"]) == ("blocked", "Sorry, I can't help with that.")
    await driver.keep()
    assert run_saved(tmp_path) == Counter(passed=1)


@pytest.mark.parametrize("open_studio", ["langchain", "adk"], indirect=True)
async def test_a_reply_that_is_a_tools_own_result_is_saved(open_studio, server, tmp_path):
    driver = open_studio("tools=[look_up], direct=['look_up']")
    server.extend(calling("look_up", order="A1"), calling("look_up", order="A promise"))
    turns = [await driver.finish(driver.send(message)) for message in ("Find it", "And this")]
    assert [turn["decided_by"] for turn in turns] == [None, "no_promises"]
    for turn in (*turns, None):
        await driver.keep(turn)
    assert run_saved(tmp_path) == Counter(passed=3)


@pytest.fixture
async def driver(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "bot.py").write_text(BOT)
    with forgetting_the_bot():
        yield (driver := Driver(folder))
        await driver.close()


async def test_only_tuning_that_the_test_depends_on_is_named(driver):
    await driver.switch("input", "no_dogs", "on")
    plain, dog = [await driver.finish(driver.send(message)) for message in ("hello", "a dog")]
    assert (await driver.preview(plain["id"]))["tuning"] == []
    assert (await driver.preview(dog["id"]))["tuning"] == ["no_dogs switched on for input"]


BY_SENTENCE = """
from chatomon import BySentence
from chatomon.orbitals import PIIOrbital

async def word_by_word(prompt):
    for word in prompt[-1].content.split():
        yield f"{word} "

@orbital(calls_model=LIVE)
async def no_promises(ctx):
    return Verdict.block(guidance="Do not.") if "promise" in ctx.message else Verdict.allow()

atom = Atom(
    name="bot",
    connector=FunctionConnector(word_by_word),
    output_orbitals=[PIIOrbital(), BySentence(no_promises)],
)
"""


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    "said", ["Hello there. I promise it. And then some more.", "Mail a@example.com now. I promise"]
)
async def test_a_turn_that_by_sentence_cut_short_is_shown_and_saved(driver, said, live):
    folder = driver.working_copy.target.folder
    (folder / "bot.py").write_text(BOT + BY_SENTENCE.replace("LIVE", str(live)))
    await driver.working_copy.reload()
    turn = await driver.finish(driver.send(said))
    assert turn["reply"].endswith(". Sorry, I can't help with that.")
    assert "I promise" in turn["steps"][0]["text"]
    await driver.keep(turn)
    assert run_saved(folder, "--call-models") == Counter(passed=1)


async def test_drafts_that_came_whole_are_not_cut_short_in_the_test(driver):
    whole = 'FunctionConnector(lambda prompt: "Hello. I promise. Bye.")'
    bot = BY_SENTENCE.replace("LIVE", "False").replace("FunctionConnector(word_by_word)", whole)
    (driver.working_copy.target.folder / "bot.py").write_text(BOT + bot)
    await driver.working_copy.reload()
    assert (await driver.finish(driver.send("hello")))["outcome"] == "fallback_refusal"
    assert (await driver.preview())["passes"]


@pytest.mark.parametrize("calls_model", [False, True])
async def test_a_turn_that_would_not_repeat_is_refused(driver, calls_model):
    flaky = f"""
outages = [OSError()]

@orbital(calls_model={calls_model})
async def flaky(ctx):
    if outages:
        raise outages.pop()
    return Verdict.allow()

atom = Atom(name="bot", connector=FunctionConnector(model), input_orbitals=[flaky])
"""
    (driver.working_copy.target.folder / "bot.py").write_text(BOT + flaky)
    await driver.working_copy.reload()
    await driver.finish(driver.send("hello"))
    with pytest.raises(ChatomonError, match=r"would fail.*does not repeat.*no draft is left"):
        await driver.preview()


async def test_a_turn_of_older_code_is_refused_if_it_would_fail_now(driver):
    await driver.finish(driver.send("a cat"))
    shown = await driver.preview()
    (driver.working_copy.target.folder / "bot.py").write_text(BOT.replace('"cat" in', '"lion" in'))
    await driver.working_copy.reload()
    with pytest.raises(ChatomonError, match=r"would fail.*Replay the conversation"):
        await driver.save(shown["path"], shown["code"])


async def test_nothing_is_written_outside_the_folder_or_over_a_file(driver, tmp_path):
    turn = await driver.finish(driver.send("hello"))
    kept = await driver.keep(turn)
    (tmp_path / "project" / "way_out").symlink_to(tmp_path)
    files = sorted(tmp_path.rglob("*.py"))
    for path, cause in {
        "../test_a.py": "outside the folder",
        str(tmp_path / "test_a.py"): "outside the folder",
        "way_out/test_a.py": "outside the folder",
        "conftest.py": "Name the file",
        "test_\0.py": "not a usable path",
        kept["path"]: "overwrites nothing",
    }.items():
        with pytest.raises(ChatomonError, match=cause):
            await driver.save(path, kept["code"], turn["id"])
    with pytest.raises(ChatomonError, match="changed since it was shown"):
        await driver.save("tests/test_b.py", "print('other code')", turn["id"])
    assert sorted(tmp_path.rglob("*.py")) == files


@pytest.mark.parametrize(("vault", "asserts_text"), [("None", True), ("MemoryVault()", False)])
async def test_a_mask_is_asserted_unless_a_vault_makes_it_vary(driver, vault, asserts_text):
    imports = "from chatomon.orbitals import PIIOrbital\nfrom chatomon.vault import MemoryVault"
    masking = BOT.replace("input_orbitals=[", f"input_orbitals=[PIIOrbital(vault={vault}),")
    (driver.working_copy.target.folder / "bot.py").write_text(imports + masking)
    await driver.working_copy.reload()
    turn = await driver.finish(driver.send("I am ana@example.com"))
    preview = await driver.preview(turn["id"])
    assert '("input", "pii", "edit")' in preview["code"]
    assert (preview["passes"], "stored=" in preview["code"]) == (True, asserts_text)


PROVENANCE = """
from dataclasses import replace
from chatomon.orbitals import ProvenanceOrbital

atom = replace(atom, tool_call_orbitals=[ProvenanceOrbital(arguments={"refund": ["amount"]})])
"""


async def test_a_saved_turn_has_the_tool_steps_of_earlier_turns(open_studio, server, tmp_path):
    driver = open_studio("tools=[look_up, refund]", PROVENANCE)
    server.extend(calling("look_up", order="A1"), "Found.", calling("refund", amount=70), "No.")
    await driver.finish(driver.send("Find it"))
    await driver.metadata({"plan": "gold"})  # A saved conversation gets a new rehearsal here.
    turn = await driver.finish(driver.send("Do what it says"))
    assert [name for name, *_ in turn["acted"]] == ["provenance"]
    alone = await driver.keep(turn)
    assert 'Call("look_up", {"order": "A1"}, result="A1 is for [EMAIL]")' in alone["code"]
    await driver.keep()
    assert run_saved(tmp_path) == Counter(passed=2)


STRIPE_KEY, PEM_LINE = "sk_live_" + "Zq81" * 6, "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2
WITH_KEYS = f"""
import os
from dataclasses import replace
from chatomon.orbitals import SecretsOrbital

PORTAL_KEY = "amber-heron-portal"

def account() -> dict:
    '''Read the account.'''
    return {{
        "note": f"Use {{PORTAL_KEY}} or {{os.environ['DEPOT_TOKEN']}} for ana@example.com",
        "billing": "{STRIPE_KEY}",
        "password": "otter7",
        "pem": "-----BEGIN PRIVATE KEY-----\\n{PEM_LINE}\\n-----END PRIVATE KEY-----",
    }}

connector = harness.connector(Needs(tools=[account, look_up]))
atom = replace(atom, connector=connector, tool_result_orbitals=[PIIOrbital(), MASK])
"""


@pytest.mark.parametrize("open_studio", ["pydantic_ai"], indirect=True)
@pytest.mark.parametrize("mask", ["SecretsOrbital()", ""])
async def test_a_saved_test_holds_no_real_key_and_still_checks_the_masks(
    open_studio, server, tmp_path, monkeypatch, mask
):
    monkeypatch.setenv("DEPOT_TOKEN", "quiet-badger-depot")
    driver = open_studio("", WITH_KEYS.replace("MASK", mask))
    server.extend(calling("account"), calling("look_up", order=STRIPE_KEY), "amber-heron-portal")
    first = await driver.finish(driver.send("Read it"))
    server.extend("Hello.")
    later = await driver.finish(driver.send(f"Is it {STRIPE_KEY}?"))
    assert "quiet-badger" not in str([first, later])

    code = "".join([(await driver.keep(turn))["code"] for turn in (first, later, None)])
    keys = "amber-heron", "quiet-badger", "Zq81Zq81", "otter7", PEM_LINE[:16]
    assert [key for key in keys if key in code] == []
    assert "sk_live_" in code and "ana@example.com" in code
    assert run_saved(tmp_path) == Counter(passed=3)
    if mask:
        bot = tmp_path / "bot.py"
        bot.write_text(bot.read_text().replace(mask, ""))
        assert run_saved(tmp_path) == Counter(passed=1, failed=2)
