"""A policy file gives the atom that the same rules give in Python."""

import dataclasses
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from pydantic import BaseModel

from chatomon import (
    Atom,
    BySentence,
    ChatomonConfigError,
    Orbital,
    Parallel,
    Shadow,
    Verdict,
    orbital,
)
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import JudgeOrbital, PIIOrbital, TurnLimitOrbital, WordsOrbital
from chatomon.orbitals.judge import GROUNDING, HARMFUL_CONTENT, scope
from chatomon.policy import Origin, PolicyError, keys
from chatomon.schemas import ToolCall
from chatomon.settings import setting, settings_of
from chatomon.vault import MemoryVault


@orbital
async def no_promises(ctx):
    return Verdict.block() if "promise" in ctx.message else Verdict.allow()


class ShoutingOrbital(Orbital):
    """Leaves the share of capitals as its score."""

    calls_model = False
    most: float = setting("The greatest share.", default=1, ge=0, le=1)

    async def check(self, ctx):
        score = sum(map(str.isupper, ctx.message)) / len(ctx.message.strip("?"))
        return Verdict.block() if score > self.most else Verdict.allow(annotations={"score": score})


async def blocks(atom, message, **metadata):
    engine = atom.engine()
    decision = await engine.run_input(engine.start_turn(metadata=metadata), message)
    return decision.kind != "proceed"


async def allows(atom, tool, **arguments):
    engine = atom.engine()
    decision = await engine.run_tool_call(engine.start_turn(), ToolCall(tool, arguments, "1"))
    return decision.kind == "proceed"


def test_the_orbitals_are_those_that_python_makes(load):
    atom = load(
        """
        name: courier
        instructions: Help.
        max_retries: 0
        orbitals:
          turn_limit: {max_turns: 20}
          pii: {types: [EMAIL, PHONE]}
          rivals: {type: words, words: [SpeedyPost], reply: Only our own.}
        input: [turn_limit, pii, rivals]
        output: [pii, no_promises]
        """,
        orbitals=[no_promises],
        on_turn=print,
    )
    in_python = [
        TurnLimitOrbital(max_turns=20),
        PIIOrbital(types=["EMAIL", "PHONE"]),
        WordsOrbital(["SpeedyPost"], name="rivals", reply="Only our own."),
        no_promises,
    ]
    assert atom.engine().fingerprints == {each.name: each.fingerprint() for each in in_python}
    assert atom.output_orbitals == (atom.input_orbitals[1], no_promises)
    assert (atom.name, atom.instructions, atom.max_retries) == ("courier", "Help.", 0)
    assert atom.on_turn is print


def test_a_file_can_set_each_keyword_of_the_atom_that_is_data():
    defaults = {each.name: each.default for each in dataclasses.fields(Atom)}
    options = {name: each.default for name, each in settings_of(keys.Options).items()}
    assert options == {name: defaults[name] for name in options}
    others = {name for name in defaults.keys() - options if not name.endswith("_orbitals")}
    in_code = {"connector", "on_turn", "capture_key", "redactor", "typed_refusal", "policy"}
    assert others == {"name", "tenants", "default_tenant", *in_code}


def test_a_word_stays_a_word_however_it_looks(load):
    atom = load(
        """
        orbitals:
          words: {words: [no, on, 007, 1.10, true, null, 2024-01-01, 1e3, 12:30]}
          pii: {regions: NO}
        input: [words, pii]
        tenants: {007: , no: }
        """
    )
    words, pii = atom.input_orbitals
    assert " ".join(words.words) == "no on 007 1.10 true null 2024-01-01 1e3 12:30"
    assert pii.regions == ("NO",)
    assert list(atom.tenants) == ["007", "no"]


def test_every_group_can_be_written(load):
    atom = load(
        """
        orbitals:
          a: {type: words, words: a, shadow: true}
          b: {type: words, words: b}
          c: {type: words, words: c, enabled: false}
        input:
          - a
          - parallel: [b, c, no_promises]
        output:
          - a: {shadow: false, by_sentence: true}
          - {parallel: [b, no_promises: {shadow: false}], shadow: true}
        """,
        orbitals=[no_promises],
    )
    a, b = (atom.engine().orbitals[name] for name in "ab")
    assert atom.input_orbitals == (Shadow(a), Parallel(b, no_promises))
    assert atom.output_orbitals == (BySentence(a), Parallel(Shadow(b), no_promises))
    assert atom.policy.switched_off("input") == ["c"]


@pytest.mark.parametrize(
    ("condition", "message", "metadata", "runs"),
    [
        ("when: {metadata: {plan: [free, 0]}}", "promise", {"plan": 0}, True),
        ("when: {metadata: {plan: free}}", "promise", {"plan": "paid"}, False),
        ("when: {metadata: {plan: free}}", "promise", {}, False),
        ("unless: {metadata: {roles: staff}}", "promise", {"roles": ["staff", "x"]}, False),
        ("unless: {metadata: {staff: true}}", "promise", {"staff": True}, False),
        ("unless: {metadata: {staff: true}}", "promise", {}, True),
        ("when: {metadata: {minor: Yes}}", "promise", {"minor": True}, True),
        ("when: {metadata: {adult: no}}", "promise", {"adult": False}, True),
        ("when: {metadata: {adult: no}}", "promise", {"adult": True}, False),
        ("when: {score_above: {shouting: 0.3}}", "promise", {}, False),
        ("when: {score_above: {shouting: 0.3}}", "promise IT TO ME", {}, True),
        ("when: {function: is_long}", "promise", {}, False),
        ("when: {function: is_long}", "promise me that", {}, True),
    ],
)
async def test_a_condition_decides_whether_an_orbital_runs(
    load, condition, message, metadata, runs
):
    atom = load(
        f"input: [shouting, no_promises: {{{condition}}}]",
        orbitals=[no_promises, ShoutingOrbital],
        objects={"is_long": lambda ctx: len(ctx.message) > 10},
    )
    assert await blocks(atom, message, **metadata) is runs


@pytest.mark.parametrize("key", ["when", "unless"])
async def test_an_orbital_runs_if_the_score_that_it_waits_for_is_missing(load, key):
    atom = load(
        f"""
        orbitals:
          shouting: {{on_error: allow}}
          pattern: {{pattern: '[?]', {key}: {{score_above: {{shouting: 0.3}}}}}}
        input: [shouting, pattern]
        """,
        orbitals=[ShoutingOrbital],
    )
    assert await blocks(atom, "???")


async def test_the_applications_class_takes_its_settings_from_the_file(load):
    text = "orbitals: {quiet: {type: shouting, most: 0.5}}\ninput: quiet"
    atom = load(text, orbitals=[ShoutingOrbital])
    assert [await blocks(atom, message) for message in ("HELLO", "Hello")] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "allowed"),
    [
        ({}, True),
        ({"amount": 100.5}, False),
        ({"amount": "500"}, False),
        ({"amount": "nan"}, False),
        ({"amount": -1}, False),
        ({"amount": None}, False),
        ({"schema": "USD"}, False),
        ({"schema": 5}, True),
        ({"parcel": "P-1 and more"}, False),
        ({"parcel": "P-1\n"}, False),
        ({"parcel": "P-123456"}, False),
    ],
)
async def test_a_file_limits_a_tools_arguments(load, arguments, allowed):
    atom = load(
        r"""
        orbitals:
          tool_policy:
            arguments:
              refund:
                amount: {min: 0, max: 100}
                schema: {one_of: [GBP, 5]}
                parcel: {pattern: 'P-\d+|X', max_chars: 6}
        tool_call: tool_policy
        """
    )
    usual = {"amount": 100, "schema": "GBP", "parcel": "P-1", "note": "Any"}
    assert await allows(atom, "refund", **usual | arguments) is allowed
    assert not await allows(atom, "refund", amount=1)


async def test_a_file_names_the_applications_objects(load):
    class Small(BaseModel):
        amount: bool

    cheap = FunctionConnector(str)
    atom = load(
        """
        orbitals:
          judge: {instructions: Be kind., connector: cheap}
          tool_policy: {arguments: {refund: small}}
          words: {words: x, when: {tool: send}}
        output: judge
        tool_call: [tool_policy, words]
        """,
        objects={"cheap": cheap, "small": Small},
    )
    in_python = JudgeOrbital("Be kind.", connector=cheap)
    assert atom.output_orbitals[0].fingerprint() == in_python.fingerprint()
    assert [await allows(atom, "refund", amount=n, to="x") for n in (1, 2)] == [True, False]
    assert not await allows(atom, "send", to="x")


def test_a_judge_takes_ready_instructions_by_name(load):
    one, several = load(
        """
        orbitals:
          one: {type: judge, instructions: GROUNDING, tool_results: true}
          several:
            type: judge
            policies:
              harm: HARMFUL_CONTENT
              scope: scope(parcels, and returns)
              own: Be kind.
        output: [one, several]
        """
    ).output_orbitals
    assert one.instructions == GROUNDING
    texts = [HARMFUL_CONTENT, scope("parcels, and returns"), "Be kind."]
    assert list(several.policies.values()) == texts


def test_the_vault_serves_each_orbital_that_masks_unless_the_file_says_no(load):
    vault = MemoryVault()
    text = """
        orbitals:
          cards: {type: pii, action: block}
          lossy: {type: pii, vault: false}
        input: [cards, lossy, pii]
        """
    assert [each.vault for each in load(text, vault=vault).input_orbitals] == [None, None, vault]
    assert [each.vault for each in load(text).input_orbitals] == [None] * 3


TENANTS = """
    refusal: No.
    orbitals:
      rivals: {type: words, words: [SpeedyPost], reply: Only ours.}
      extra: {type: words}
    input: [rivals, secrets]
    tenants:
      acme:
        refusal: Nay.
        orbitals:
          rivals: {words: [FastShip]}
      twin:
        orbitals:
          rivals: {words: [FastShip], shadow: true}
      plain:
        refusal: null
        orbitals:
          rivals: {reply: null}
          secrets: {enabled: false}
      more:
        orbitals:
          extra: {words: walrus}
        input: extra
      same:
    """


async def test_a_tenant_is_laid_over_the_base(load):
    atom = load(TENANTS)
    acme, plain = atom.for_tenant("acme"), atom.for_tenant("plain")
    assert (acme.refusal, acme.input_orbitals[0].reply) == ("Nay.", "Only ours.")
    assert plain.refusal == Atom.refusal
    assert [(each.name, each.reply) for each in plain.input_orbitals] == [("rivals", None)]
    blocked = {
        tenant: [
            w for w in ("SpeedyPost", "FastShip", "walrus") if await blocks(atom, w, tenant=tenant)
        ]
        for tenant in ("acme", "twin", "more", "same", "unlisted")
    }
    assert list(blocked.values()) == [["FastShip"], [], ["walrus"], ["SpeedyPost"], ["SpeedyPost"]]


def test_tenants_share_the_orbitals_that_are_alike_and_so_does_a_later_reading(load):
    atom = load(TENANTS)
    rivals, secrets = atom.for_tenant("acme").input_orbitals
    assert atom.for_tenant("twin").input_orbitals == (Shadow(rivals), secrets)
    assert secrets is atom.input_orbitals[1]
    assert atom.tenants["same"] == {}

    Path("policy.yaml").write_text(atom.policy.text.replace("SpeedyPost", "SlowMail"))
    again = Atom.from_policy(atom.policy.reread(), connector=atom.connector)
    assert again.input_orbitals[0].words == ("SlowMail",)
    assert again.for_tenant("acme").input_orbitals == (rivals, secrets)


def test_tenants_that_change_only_a_reply_share_the_long_list(load):
    def bytes_for(tenants):
        words = [f"word{n}x{tenants}" for n in range(1000)]
        own = "".join(
            f"  t{n}: {{orbitals: {{words: {{reply: No {n}}}}}}}\n" for n in range(tenants)
        )
        tracemalloc.start()
        atom = load(f"orbitals: {{words: {{words: {words}}}}}\ninput: words\ntenants:\n{own}")
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert len(atom.tenants) == tenants
        return size

    load("input: secrets")  # So that no import is counted.
    assert bytes_for(20) < 3 * bytes_for(0)


def test_an_orbital_knows_its_origin(load):
    policy, path = load(TENANTS).policy, Path("policy.yaml")
    assert policy.origin("rivals") == policy.origin("rivals", "same") == (path, 4, None, "words")
    assert policy.origin("rivals", "acme") == Origin(path, 11, "acme", "words")
    assert policy.origin("secrets") == Origin(path, 6, None, "secrets")
    assert policy.origin("extra") is None
    assert (
        load("input: no_promises", orbitals=[no_promises]).policy.origin("no_promises").type is None
    )


def test_anchors_and_merges_save_repetition(load):
    atom = load(
        """
        orbitals:
          a: &usual {type: words, words: &rivals [x, y], reply: No.}
          b: {<<: *usual, reply: Nay.}
          c: {type: words, words: *rivals}
        input: [a, b, c]
        """
    )
    assert {each.words for each in atom.input_orbitals} == {("x", "y")}
    assert [each.reply for each in atom.input_orbitals] == ["No.", "Nay.", None]


CLEAN = """version: 1
instructions: |
  Help.
  Be brief.
orbitals:
  pii: {types: [EMAIL], action: block}
  turn_limit:
    max_turns: 20
input:
  - turn_limit
  - pii
"""
AS_JSON = {
    "$schema": "policy.schema.json",
    "version": 1,
    "instructions": "Help.\nBe brief.\n",
    "orbitals": {"pii": {"types": ["EMAIL"], "action": "block"}, "turn_limit": {"max_turns": 20}},
    "input": ["turn_limit", "pii"],
}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff# Our rules\r\n" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"%YAML 1.2\n---\n{CLEAN}...\n",
        f"\n\n---\n{CLEAN}---\n",
        CLEAN.rstrip(),
        CLEAN.replace("[EMAIL]", "email").replace("block", "Block"),
        CLEAN.replace("max_turns: 20", "Max-Turns: '20'").replace("input:", "Input:"),
        CLEAN.replace("  - pii", "  -\n\n  - pii  # Masks nothing."),
        CLEAN.replace("  - ", "- ") + "output:\ntenants:\n",
        json.dumps(AS_JSON),
        json.dumps(AS_JSON, indent="\t"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_atom(load, saved):
    def essence(atom):
        return atom.instructions, list(atom.engine().fingerprints.items()), atom.tenants

    assert essence(load(saved.encode())) == essence(load(CLEAN.encode()))


def test_json_may_write_any_character_as_an_escape(load):
    content = {"version": 1, "refusal": "No 🙂 é"}
    assert load(json.dumps(content).encode()).refusal == content["refusal"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"input_orbitals": []}, "input_orbitals comes from the policy file"),
        ({"orbitals": no_promises}, "orbitals must be a list"),
        ({"orbitals": [Shadow(no_promises)]}, "write groups in the file"),
        ({"orbitals": [no_promises, orbital(name="no_promises")(print)]}, "Two orbitals are named"),
        ({"orbitals": [no_promises]}, "orbital 'no_promises' is on no chain"),
        ({"orbitals": [type("WordsOrbital", (ShoutingOrbital,), {})]}, "Two types are named"),
        ({"orbital": []}, "no keyword 'orbital'. Did you mean 'orbitals'"),
        ({"objects": [print]}, "objects must be a dict"),
    ],
)
def test_what_the_application_passes_is_checked(load, keywords, message):
    with pytest.raises(ChatomonConfigError, match=message):
        load("", **keywords)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(PolicyError, match=r"nowhere\.yaml: No such file"):
        Atom.from_policy(tmp_path / "nowhere.yaml", connector=FunctionConnector(str))


def test_yaml_is_imported_only_for_a_file():
    program = "import sys, chatomon, chatomon.policy; print('ruamel' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
