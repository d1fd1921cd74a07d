"""`chatomon init` and `check`, and a policy file as the target of the other commands."""

import json
import re
import shlex
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from typer.testing import CliRunner

from chatomon.conformance.server import ModelServer
from chatomon.policy import PolicyError, keys
from chatomon.studio.cli import app
from chatomon.studio.commands import sentences
from chatomon.studio.target import Target, TargetError, load_atom
from tests.policy.test_schema import faults
from tests.studio.web_helpers import forgetting_the_bot
from tests.test_docs import FILE, ROOT

POLICY = """\
version: 1
name: shop
instructions: Help.
orbitals:
  rivals: {type: words, words: [SpeedyPost], reply: Only ours.}
input: [rivals, pii]
tool_result: [pii]
tenants:
  acme:
    instructions: Speak for Acme.
    orbitals:
      rivals: {words: [FastShip]}
  same:
"""
BOT = '''
from chatomon import Atom, Verdict, orbital
from chatomon.connectors.function import FunctionConnector
from chatomon.vault import MemoryVault

@orbital
async def no_promises(ctx):
    """Blocks promises."""
    return Verdict.block(reply="Not that.") if "promise" in ctx.message else Verdict.allow()

KEYWORDS = {
    "connector": FunctionConnector(lambda prompt: "I promise."),
    "orbitals": [no_promises],
    "vault": MemoryVault(),
}

def atom():
    return Atom.from_policy("own.yaml", **KEYWORDS)
'''
OWN = "version: 1\ninput: pii\noutput: no_promises\n"
JUDGED = "version: 1\norbitals: {judge: {instructions: Be kind.}}\ninput: judge\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    files = {"shop.yaml": POLICY, "own.yaml": OWN, "judged.yaml": JUDGED, "bot.py": BOT}
    for name, text in files.items():
        Path(name).write_text(text)
    with forgetting_the_bot():
        yield


def chatomon(command, status=0, typed=None):
    result = CliRunner().invoke(app, shlex.split(command), input=typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_the_starter_policy_is_valid_and_safe_for_a_support_bot():
    chatomon("init rules/policy.yaml")
    text = Path("rules/policy.yaml").read_text()
    assert text.startswith("# yaml-language-server: $schema=policy.schema.json\n")
    assert faults(text, json.loads(Path("rules/policy.schema.json").read_text())) == []
    typed = "I am kim@example.org, password=Tr0ub4dor-and-3, see https://evil.example.net/x\n"
    said = chatomon("chat rules/policy.yaml --no-trail", typed=typed)
    assert "The model would read: I am [EMAIL]" in said
    assert not re.search("kim@|Tr0ub|evil", said)


def test_each_example_in_the_starter_is_valid_without_its_comment_signs():
    chatomon("init")
    example = r"(?m)^( *)# (?=(?:tenants|rivals|no_advice|tool_policy):$|  )"
    text = re.sub(example, r"\1", Path("policy.yaml").read_text())
    text = text.replace("input: [", "input: [rivals, no_advice, ")
    Path("policy.yaml").write_text(text.replace("tool_call: [", "tool_call: [tool_policy, "))
    said = chatomon("check policy.yaml --tenant acme")
    assert all(part in said for part in ("FastShip", "medical", "at most 100", "acme.example"))


def test_the_manuals_files_are_valid_and_it_shows_what_check_says():
    page = (ROOT / "docs/policy-files.md").read_text(encoding="utf-8")
    for name, text in FILE.findall(page):
        Path(name).write_text(text)
        assert faults(text) == []
    assert "These run at once" in chatomon("check groups.yaml")
    assert "currency is GBP or EUR" in chatomon("check tools.yaml")
    shown = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert chatomon("check policy.yaml --app bot.py:KEYWORDS").startswith(
        shown[0].partition("\n  3.")[0]
    )
    Path("policy.yaml").write_text(Path("policy.yaml").read_text().replace("types:", "tipes:"))
    assert chatomon("check policy.yaml", status=2) == shown[1]


def test_paths_with_spaces_and_accents_work_in_every_command():
    next_steps = re.findall(r"chatomon (\w+ '.+')", chatomon("init 'my rules/café bot.yaml'"))
    checked, said = (chatomon(step, typed="kim@example.org\n") for step in next_steps)
    assert "my rules/café bot.yaml is valid." in checked
    assert "The model would read: [EMAIL]" in said
    header = Path("my rules/café bot.yaml").read_text(encoding="utf-8").partition("\n")[0]
    assert Path("my rules", unquote(header.partition("$schema=")[2])).is_file()
    Path("my rules/my bot.py").write_text(BOT)
    Path("own.yaml").rename("my rules/own rules.yaml")
    Path("my cases.csv").write_text("text,expected,side\nI promise,block,output\n")
    options = "--app 'my rules/my bot.py:KEYWORDS' --min-recall 1"
    chatomon(f"eval 'my rules/own rules.yaml' 'my cases.csv' {options}")


def test_eval_overwrites_no_policy():
    Path("rules.json").write_text(policy := '{"version": 1, "input": ["pii"]}')
    Path("cases.csv").write_text("text,expected\nHi,allow\n")
    assert "overwritten" in chatomon("eval rules.json cases.csv --json rules.json", status=2)
    assert Path("rules.json").read_text() == policy


def test_init_overwrites_no_policy():
    assert "exists already" in chatomon("init shop.yaml", status=2)
    chatomon("init shop.yaml --schema-only")
    assert Path("shop.yaml").read_text() == POLICY and Path("shop.schema.json").exists()


def test_check_says_what_the_base_does_and_how_each_tenant_differs():
    base, acme, same = chatomon("check shop.yaml").split("The tenant ")
    assert '1. rivals: Blocks texts with "SpeedyPost". The user is then told: "Only ours."' in base
    assert "Each reply:\n  Nothing is checked." in base
    assert "FastShip" in acme and "Speak for Acme." in acme and "Each result" not in acme
    assert "2. pii: As in the base policy." in acme
    assert same.startswith("same has the base policy.\n")
    whole = chatomon("check shop.yaml --tenant acme")
    assert "FastShip" in whole and "Each result" in whole and "SpeedyPost" not in whole


@pytest.mark.parametrize(
    ("entry", "sentence"),
    [
        ("pii: {types: EMAIL, allow: a@b.org}", "Masks email addresses. It leaves 1 listed value"),
        ("pii: {types: IBAN, action: block}", "Blocks texts with IBANs."),
        ("pii: {regions: GB}", 'Other settings: regions is ["GB"].'),
        (
            "pii: {reveal: {send: to}}",
            "A vault keeps the real values. The tool send gets them in to.",
        ),
        ("links: {allow: [a.org, b.org]}", "Removes links that do not lead to a.org or b.org."),
        ("secrets: {shadow: true}", "secrets: (Shadow: only records what it would do.) Masks keys"),
        ("secrets: {enabled: false}", "Nothing is checked.\n  Switched off: secrets."),
        ("secrets: {on_error: allow}", "If this check fails, the text passes."),
        ("secrets: {unless: {metadata: {plan: [a, b]}}}", "It is skipped if plan is a or b."),
        ("pattern: {pattern: a+, action: mask, reply: No.}", "Masks matches of a+.\n"),
        ("judge: {policies: {a: No A., b: No B.}}", 'breaks this: "No A." "No B."'),
        (
            "tool_policy: {allow: [], max_calls: 1}",
            "Allows no tool. Allows at most 1 call in a turn.",
        ),
        ("provenance: {arguments: {pay: to}}", "Refuses a call whose to of pay came only from"),
    ],
)
def test_check_puts_a_setting_into_words(entry, sentence):
    name = entry.partition(":")[0]
    Path("one.yaml").write_text(f"version: 1\norbitals:\n  {entry}\ntool_call: {name}")
    said = chatomon("check one.yaml")
    assert sentence in said and "a@b.org" not in said


def test_check_shows_a_tenant_whose_difference_no_sentence_can_show():
    base, own = "orbitals: {pii: {allow: a@b.org}}", "orbitals: {pii: {allow: c@d.org}}"
    Path("one.yaml").write_text(f"version: 1\n{base}\ninput: pii\ntenants:\n  acme:\n    {own}")
    assert "acme has the base policy, except for this:" in chatomon("check one.yaml")


def test_check_words_the_options_and_speaks_of_streams_only_for_replies():
    Path("p.yaml").write_text(
        "version: 1\ninput:\n- pii: {by_sentence: true}\ncheck_history: false\n"
        "capture_content: full\ncapture_turns: unanswered\nreport_metadata: [plan, region]\n"
    )
    said = chatomon("check p.yaml")
    assert "passes in is not checked." in said
    assert "only for turns that were not answered." in said
    assert "the metadata plan and region." in said
    assert "stream" not in said


def test_every_built_in_has_a_sentence():
    assert sentences._MAIN.keys() == keys.built_ins().keys()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("check own.yaml", "own.yaml, line 3: There is no orbital 'no_promises'."),
        ("check nowhere.yaml", "nowhere.yaml: No such file"),
        ("check shop.yaml --tenant acmee", "lists no tenant 'acmee'. Did you mean 'acme'?"),
        ("chat own.yaml --app bot.py:atom", "returns an Atom, not a dict"),
        ("chat own.yaml --app bot.py:WORDS", "Its dicts: KEYWORDS."),
        ("chat bot.py:atom --model m", "are for a policy file"),
        ("chat shop.yaml --model m", "Set OPENAI_API_KEY"),
        ("chat shop.yaml --base-url http://127.0.0.1:1", "--base-url needs --model"),
        ("chat judged.yaml", "The judge 'judge' needs a model. Name one with --model"),
        ("eval judged.yaml cases.csv", "The judge 'judge' needs a model."),
        ("studio judged.yaml --no-browser", "The judge 'judge' needs a model."),
    ],
)
def test_a_wrong_command_gets_one_line(command, cause):
    (line,) = chatomon(command, status=2).splitlines()
    assert cause in line


@pytest.mark.parametrize("target", ["own.yaml --app bot.py:KEYWORDS", "bot.py:atom"])
def test_the_applications_parts_reach_the_file(target):
    said = chatomon(f"check {target}")
    assert "own.yaml is valid." in said and "no_promises: Blocks promises." in said
    assert "A vault keeps the real values." in said
    assert "own> Not that." in chatomon(f"chat {target}", typed="Hello\n")


def test_chat_talks_to_a_named_model_as_a_tenant():
    with ModelServer(lambda request: "Hello from the model.") as server:
        command = f"chat shop.yaml --model mine --base-url {server.openai_url} --no-trail"
        as_acme = chatomon(f"{command} --tenant acme", typed="FastShip\nSpeedyPost\n")
        as_base = chatomon(command, typed="SpeedyPost\n")
    assert re.findall("shop> (.*)", as_acme) == ["Only ours.", "Hello from the model."]
    assert "This is the base policy." in as_base and "shop> Only ours." in as_base
    (request,) = server.requests
    assert request.body["model"] == "mine" and "Speak for Acme." in str(request.body)


def test_eval_needs_a_model_only_for_a_judge():
    cases = [
        {"text": "FastShip", "expected": "block", "metadata": {"tenant": "acme"}},
        {"text": "FastShip", "expected": "allow", "metadata": {"tenant": "same"}},
    ]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    chatomon("eval shop.yaml cases.jsonl --min-accuracy 1")
    with ModelServer(lambda request: '{"verdict": "block", "explanation": "No."}') as server:
        chatomon(
            f"eval judged.yaml cases.jsonl --model m --base-url {server.openai_url} --min-recall 1"
        )
    assert len(server.requests) == 2


@pytest.mark.parametrize("target", [("own.yaml", "bot.py:KEYWORDS"), ("bot.py:atom", None)])
def test_a_target_sees_its_policy_file_change_break_and_heal(target):
    target = Target(target[0], app=target[1])
    target.load()
    assert not target.changed()
    Path("own.yaml").write_text(OWN + "refusl: No.")
    assert target.changed()
    with pytest.raises(PolicyError, match="line 4"):
        target.load()
    assert not target.changed()
    Path("own.yaml").write_text(OWN + "refusal: Never.")
    assert target.changed() and target.load().refusal == "Never."


def test_a_vault_outlives_a_change_to_the_file():
    text = "version: 1\norbitals: {pii: {vault: true%s}}\ninput: pii\n"
    target, vaults = Target("own.yaml"), []
    for more in ("", ", types: EMAIL"):
        Path("own.yaml").write_text(text % more)
        vaults.append(target.load().input_orbitals[0].vault)
    assert vaults[0] is vaults[1] is not None
    assert load_atom("shop.yaml").input_orbitals[1].vault is None


@pytest.mark.parametrize(
    ("line", "missing"),
    [
        ("import later_one", "later_one.py"),
        ("import later_two.part", "later_two/part.py"),
        ("from later_three import part", "later_three/part.py"),
    ],
)
def test_a_missing_module_is_awaited(line, missing):
    Path(missing).parent.mkdir(exist_ok=True)
    Path("bot.py").write_text(f"{line}\n{BOT}")
    target = Target("bot.py:atom")
    with pytest.raises(TargetError, match="later_"):
        target.load()
    assert not target.changed()
    Path(missing).write_text("")
    assert target.changed() and target.load().name == "own"
