import json
import subprocess
import sys
from hashlib import sha256

import pytest

from chatomon import ChatomonConfigError, Orbital, Verdict
from chatomon.errors import ChatomonError
from chatomon.orbitals import PIIOrbital, ToolPolicyOrbital, WordsOrbital
from chatomon.settings import setting
from chatomon.studio.web import copying, forms
from chatomon.studio.web.word_diff import diff
from tests.studio.web_helpers import API_KEY, AWKWARD, BOT, Driver, forgetting_the_bot


@pytest.fixture
async def driver(tmp_path):
    (tmp_path / "bot.py").write_text(BOT)
    with forgetting_the_bot():
        yield (driver := Driver(tmp_path))
        await driver.close()


def pasted(code):
    """The bot's module, after the code has been pasted at its end."""
    exec(code, namespace := dict(vars(sys.modules["bot"])))
    return namespace


def shape(atom):
    engine = atom.engine()
    chains = {
        side: [[(c.orbital.name, c.shadow, c.parallel, c.conditions) for c in s] for s in c.stages]
        for side, c in engine.chains.items()
    }
    return atom.instructions, dict(engine.fingerprints), chains


async def test_the_exported_code_gives_the_tuned_atom_and_holds_no_secret(driver):
    await driver.instruct(AWKWARD)
    await driver.configure("calm", {"most": "3"})
    await driver.configure("no_cats", {"timeout": "2", "name": "class"})
    await driver.switch("input", "no_dogs", "on")
    await driver.move("input", "no_dogs", -1, whole_stage=False)
    await driver.move("input", "reader", -1, whole_stage=True)
    await driver.add("input", "WordsOrbital", {"words": 'say "hi"\nother', "reply": AWKWARD})
    await driver.place("output", "+1")
    await driver.switch("output", "+1", "shadow")

    code = await driver.export()
    tuned = pasted(code)["atom"]
    assert shape(tuned) == shape(driver.working_copy.tuned.atom)
    assert shape(tuned) != shape(driver.working_copy.loaded)
    names = [[name for name, *_ in stage] for stage in shape(tuned)[2]["input"]]
    assert names == [["message_length"], ["reader"], ["no_dogs", "class"], ["words"]]
    calm = tuned.output_orbitals[0]
    assert (calm.most, calm.timeout, calm._api_key) == (3, 5, API_KEY)
    assert API_KEY not in code + json.dumps(driver.view())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.configure("message_length", {"max_words": "2.0"}), "a positive integer"),
        (lambda d: d.configure("message_length", {"max_words": ""}), "needs max_words, max_chars"),
        (lambda d: d.configure("calm", {"most": "many"}), "most must be a number"),
        (lambda d: d.configure("calm", {"name": "reader"}), "Two orbitals are named"),
        (lambda d: d.switch("input", "message_length", "off"), "reads 'message_length'"),
        (lambda d: d.add("output", "TurnLimitOrbital", {"max_turns": "2"}), "cannot check"),
    ],
)
async def test_an_invalid_change_is_refused_and_changes_nothing(driver, change, message):
    before = driver.view()
    with pytest.raises(ChatomonConfigError, match=message):
        await change(driver)
    assert driver.view() == before


async def test_tuning_outlives_a_reload_until_the_code_has_it(driver, tmp_path):
    await driver.configure("calm", {"most": "3"})
    await driver.add("output", "WordsOrbital", {"words": "x"})
    await driver.working_copy.reload()
    assert driver.view()["changes"] == ["calm: most changed", "words added to output"]

    adopted = BOT.replace("[Calm(", "[WordsOrbital(['x']), Calm(3, ")
    (tmp_path / "bot.py").write_text(f"from chatomon.orbitals import WordsOrbital\n{adopted}")
    await driver.working_copy.reload()
    assert (driver.view()["changes"], driver.view()["tuning_error"]) == ([], None)


async def tune_everything(driver):
    await driver.instruct("Be kind.")
    await driver.configure("calm", {"most": "3"})
    await driver.switch("input", "no_dogs", "on")
    await driver.switch("input", "no_cats", "off")
    await driver.move("input", "reader", -1, whole_stage=True)
    await driver.add("input", "WordsOrbital", {"words": "x"})
    await driver.place("output", "+1")


async def test_tuning_that_was_pasted_never_comes_back_not_even_by_undo(driver, tmp_path):
    untuned = driver.view()
    await tune_everything(driver)
    tuned = shape(driver.working_copy.tuned.atom)[:2]
    (tmp_path / "bot.py").write_text(BOT + await driver.export())
    await driver.working_copy.reload()
    assert (shape(driver.working_copy.loaded)[:2], driver.view()["changes"]) == (tuned, [])
    (tmp_path / "bot.py").write_text(BOT)
    await driver.working_copy.reload()
    assert driver.view() == {**untuned, "reloads": 2}


async def test_tuning_outlives_an_edit_of_anything_else(driver, tmp_path):
    await tune_everything(driver)
    changes = driver.view()["changes"]
    (tmp_path / "bot.py").write_text(BOT.replace("timeout=5", "timeout=6"))
    await driver.working_copy.reload()
    assert (driver.view()["changes"], len(changes)) == (changes, 7)
    await driver.undo()
    assert driver.view()["changes"] == changes[:-1]


@pytest.mark.parametrize(
    ("definition", "attribute"),
    [
        ("def make(name='bot'):\n    return atom", "make"),
        ("class Bots:\n    shop = atom", "Bots.shop"),
        ("replace = tuned_calm = untuned_orbitals = WordsOrbital = 'mine'", "atom"),
    ],
)
async def test_the_code_can_be_pasted_twice_for_any_target(tmp_path, definition, attribute):
    bot = tmp_path / "bot.py"
    bot.write_text(f"{BOT}\n{definition}\n")
    with forgetting_the_bot():
        driver = Driver(tmp_path, f"bot.py:{attribute}")
        for number in "23":
            await driver.configure("calm", {"most": number})
            await driver.add("input", "WordsOrbital", {"words": "x", "name": f"list {number}"})
            tuned = shape(driver.working_copy.tuned.atom)[:2]
            bot.write_text(bot.read_text() + await driver.export())
            await driver.working_copy.reload()
            assert (shape(driver.working_copy.loaded)[:2], driver.view()["changes"]) == (tuned, [])
        module = vars(sys.modules["bot"])
    assert "mine" not in definition or module["replace"] == module["tuned_calm"] == "mine"


TENANTS = """
from dataclasses import replace
atom = replace(atom, tenants={"a": {"input_orbitals": [no_dogs]}, "b": {"max_retries": 0}})
"""


async def test_each_tenant_has_its_own_tuning_export_and_saved_test(driver, tmp_path):
    (tmp_path / "bot.py").write_text(BOT + TENANTS)
    await driver.working_copy.reload()
    assert (await driver.finish(driver.send("a dog")))["outcome"] == "answered"
    await driver.metadata({"tenant": "a"})
    assert (await driver.finish(driver.send("a dog")))["decided_by"] == "no_dogs"
    exec(
        (await driver.preview())["code"] + "test_conversation()", {"__file__": str(tmp_path / "t")}
    )

    await driver.switch("input", "no_dogs", "shadow")
    tuned = pasted(await driver.export())["atom"]
    assert shape(tuned.for_tenant("a")) == shape(driver.working_copy.tuned.atom)
    assert shape(tuned.for_tenant("b")) == shape(driver.working_copy.loaded.for_tenant("b"))
    await driver.metadata({"tenant": "b"})
    assert driver.view()["changes"] == []
    await driver.metadata({"tenant": "a"})
    assert driver.view()["changes"] == ["no_dogs switched to shadow for input"]


async def test_a_hidden_list_grows_or_is_replaced_and_is_not_exported(driver, tmp_path):
    masking = BOT.replace(
        "input_orbitals=[", "input_orbitals=[PIIOrbital(allow=['a@shop.com']),", 1
    )
    (tmp_path / "bot.py").write_text(f"from chatomon.orbitals import PIIOrbital\n{masking}")
    await driver.working_copy.reload()
    for address in ("b@shop.com", "c@shop.com"):
        await driver.configure("pii", {"allow": address})
    code = await driver.export()
    assert pasted(code)["atom"].input_orbitals[0].allow == (
        "a@shop.com",
        "b@shop.com",
        "c@shop.com",
    )
    assert "a@shop.com" not in code + json.dumps(driver.view())
    await driver.configure("pii", {"allow": "d@shop.com"}, replaced=["allow"])
    assert pasted(await driver.export())["atom"].input_orbitals[0].allow == ("d@shop.com",)


async def test_a_connector_that_sees_no_tools_is_offered_no_tool_chains(driver):
    assert list(driver.view()["chains"]) == ["input", "output"]


async def test_tuning_that_no_longer_fits_is_set_aside_and_comes_back(driver, tmp_path):
    await driver.configure("calm", {"name": "mine"})
    (tmp_path / "bot.py").write_text(BOT.replace("no_dogs", "mine"))
    await driver.working_copy.reload()
    assert "Two orbitals are named 'mine'" in driver.view()["tuning_error"]
    (tmp_path / "bot.py").write_text(BOT)
    await driver.working_copy.reload()
    assert driver.view()["changes"] == ["calm: name changed"]


async def test_turns_get_the_metadata_and_stay_out_of_the_users_audit_log(driver):
    await driver.metadata({"tenant": "a"})
    turn = await driver.finish(driver.send("hello"))
    assert turn["steps"][0]["stages"][2][0]["action"] == "allow"
    assert sys.modules["bot"].reports == []


async def test_a_failed_run_is_shown_without_credentials_and_is_no_test(driver, monkeypatch):
    monkeypatch.setenv("PROVIDER_API_KEY", API_KEY)
    turn = await driver.finish(driver.send("fail"))
    assert turn["trouble"]["cause"] == "RuntimeError: The provider rejects [hidden]."
    with pytest.raises(ChatomonError, match="did not finish"):
        await driver.preview(turn["id"])


@pytest.mark.parametrize(
    ("definition", "key"),
    [
        ('PORTAL = "KEY"', "PORTAL"),
        ('SETTINGS = {"portal": ["eu", "KEY"]}', 'SETTINGS["portal"][1]'),
        ('URL = "https://portal.example/v1/KEY/orders"', "URL"),
        ("", '"KEY"'),
    ],
)
async def test_an_error_loses_a_random_text_of_the_code_under_any_name(
    driver, tmp_path, definition, key
):
    secret = sha256(key.encode()).hexdigest()[:20]
    failing = f"""
{definition}
MODEL = "gpt-4o-mini-2024-07-18"

def portal(prompt):
    order = prompt[-1].content
    raise RuntimeError(" ".join([MODEL, order, {key}]))

atom = Atom(name="bot", connector=FunctionConnector(portal))
"""
    (tmp_path / "bot.py").write_text(BOT + failing.replace("KEY", secret))
    await driver.working_copy.reload()
    turn = await driver.finish(driver.send("1Z999AA10123456784"))
    assert secret not in str(turn)
    assert "gpt-4o-mini-2024-07-18 1Z999AA10123456784 " in turn["trouble"]["cause"]


@pytest.mark.parametrize(
    ("definition", "key"),
    [
        ('PORTAL = "KEY"', "PORTAL"),
        ('SETTINGS = {"portal": ["eu", "KEY"]}', 'SETTINGS["portal"][1]'),
        ('class Settings: pass\nsettings = Settings()\nsettings.portal = "KEY"', "settings.portal"),
        ("", '"KEY"'),
    ],
)
async def test_an_error_loses_a_key_of_words_under_any_name(driver, tmp_path, definition, key):
    secret = "purple-" + "-".join(["otter"] * len(key))  # A key that was found stays hidden.
    failing = f"""
{definition}
MODEL, SITE = "gpt-4o-mini-2024-07-18", "https://portal.example/orders"

def portal(prompt):
    raise RuntimeError(" ".join([MODEL, SITE, "shipping_address", {key}, prompt[-1].content]))

atom = Atom(name="bot", connector=FunctionConnector(portal))
"""
    (tmp_path / "bot.py").write_text(BOT + failing.replace("KEY", secret))
    await driver.working_copy.reload()
    turn = await driver.finish(driver.send("next-day-delivery"))
    assert "otter" not in str(turn)
    assert turn["trouble"]["cause"] == (
        "RuntimeError: gpt-4o-mini-2024-07-18 https://portal.example/orders shipping_address "
        "[hidden] next-day-delivery"
    )


SCORER = """
import os

class Scorer(Orbital):
    calls_model = False

    def __init__(self, account=os.environ["ACCOUNT"], url="", api_key="", licence="", keyword=""):
        super().__init__()
        self.account, self.url, self.api_key = account, url, api_key
        self.licence, self.keyword = licence, keyword

    async def check(self, ctx):
        raise RuntimeError(f"{self.licence} is refused")

    def config(self):
        return super().config() | {n: getattr(self, n) for n in ("url", "api_key", "keyword")}

scorer = Scorer(url="redis://:SECRET-1@127.0.0.1/0", api_key="SECRET-2", licence="SECRET-3")
atom = Atom(name="bot", connector=FunctionConnector(model), input_orbitals=[scorer])
"""


async def test_no_secret_setting_reaches_the_page_by_default_config_or_error(
    driver, tmp_path, monkeypatch
):
    monkeypatch.setenv("ACCOUNT", "SECRET-0")
    (tmp_path / "bot.py").write_text(BOT + SCORER)
    await driver.working_copy.reload()
    await driver.configure("scorer", {"keyword": "parcel"})
    turn, code = await driver.finish(driver.send("hello")), await driver.export()
    shown = json.dumps([driver.view(), turn, code])
    assert "SECRET" not in shown
    assert "[hidden] is refused" in shown
    assert '"value": "parcel"' in shown
    assert shape(pasted(code)["atom"]) == shape(driver.working_copy.tuned.atom)


class Rivals(WordsOrbital):
    def __init__(self, **options):
        super().__init__(["rival"], action="mask", **options)


class Doubling(Orbital):
    calls_model = False

    def __init__(self, limit=1, other=1):
        super().__init__()
        self.limit, self.other = limit * 2, other

    async def check(self, ctx):
        return Verdict.allow()


def test_a_subclass_keeps_what_it_passes_to_its_base_itself():
    copy, _ = copying.rebuild(Rivals(timeout=3), {"reply": "No."})
    assert (copy.words, copy.action, copy.timeout, copy.reply) == (("rival",), "mask", 3, "No.")


class Declared(WordsOrbital):
    share: float = setting("The greatest share.", default=0.5, ge=0, le=1)
    account: int | None = setting("A secret number.", default=None, secret=True)
    routes: dict[str, list[str]] | None = setting(default=None)


def fields(cls, orbital=None):
    return {field["name"]: field for field in forms.form(cls, orbital)}


def test_a_form_comes_from_the_declared_settings():
    shown = fields(Declared, Declared(["rival"], account=4321))
    assert list(shown)[:4] == ["words", "share", "account", "routes"]
    kinds = [shown[name]["kind"] for name in ("words", "share", "routes", "action", "reply")]
    assert kinds == ["lines", "number", "json", "choice", "text"]
    assert (shown["share"]["help"], shown["words"]["required"]) == ("The greatest share.", True)
    assert shown["account"]["hidden"] and "4321" not in json.dumps(shown)
    assert fields(PIIOrbital)["vault"]["kind"] == "code"
    assert fields(ToolPolicyOrbital, ToolPolicyOrbital(max_calls=1))["arguments"]["kind"] == "code"


def test_a_copy_is_validated_by_the_declaration_and_keeps_its_secret():
    original = Declared(["rival"], account=4321)
    copy, _ = copying.rebuild(original, forms.parse(Declared, {"share": "0.9"}, original))
    assert (copy.share, copy.account) == (0.9, 4321)
    with pytest.raises(ChatomonConfigError, match="share must be less than or equal to 1"):
        copying.rebuild(original, {"share": 2})


def test_a_copy_that_would_silently_differ_is_refused():
    with pytest.raises(ChatomonConfigError, match="would have another limit"):
        copying.rebuild(Doubling(2), {"other": 5})


@pytest.mark.parametrize("padding", ["", "word " * 5_000], ids=["short", "long"])
def test_a_mask_is_shown_as_only_what_changed(padding):
    before, after = f"{padding}Mail a@b.co. Bye", f"{padding}Mail [EMAIL]. Bye"
    pairs = list(diff(before, after))
    assert [pair for pair in pairs if pair[0] != pair[1]] == [("a@b.co", "[EMAIL]")]
    assert ["".join(side) for side in zip(*pairs, strict=True)] == [before, after]


def test_built_ins_are_listed_without_the_topic_extra():
    code = (
        "import sys; sys.modules['numpy'] = None\n"
        "from chatomon.studio.web.atom_view import catalogue\n"
        "print(*(each['kind'] for each in catalogue()))"
    )
    kinds = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"PIIOrbital", "TopicOrbital"} <= set(kinds)
