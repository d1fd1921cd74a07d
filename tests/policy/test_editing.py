"""A change touches only its own place in the file."""

import difflib
import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chatomon import Atom
from chatomon.policy import Configure, Order, PolicyError, SetOption, Switch

FILE = """\
# Our rules.
version: 1
instructions: |  # Keep it short.
  Help.

refusal:   'No.'   # Legal chose this.

orbitals:
    turn_limit: { max_turns: 20 }  # Agreed in May.
    pii:  # All types.
    rivals:
        type: words
        words:
        # The big one.
        - SpeedyPost  # Since 2020.

        - FastShip
    rude:
        type: words
        words: [
            darn,  # Mild.
            heck
        ]
        shadow: true

input:
  - turn_limit  # First!
  # Before any model.
  - pii
  - parallel: [rivals, rude]
output: [pii, rivals]  # Both.
tenants:
  acme:  # Pays well.
    orbitals:
      rivals: {words: Zoom}
  bare:
# The end.
"""


def difference(before, after):
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm="")
    return [line for line in list(lines)[2:] if not line.startswith("@@")]


CHANGES = [
    (
        Configure("turn_limit", {"max_turns": 5, "reply": "Bye, now"}),
        "-    turn_limit: { max_turns: 20 }  # Agreed in May.",
        '+    turn_limit: { max_turns: 5, reply: "Bye, now" }  # Agreed in May.',
    ),
    (
        Configure("pii", {"types": ("EMAIL",), "timeout": 2.0}),
        "-    pii:  # All types.",
        "+    pii: {types: [EMAIL], timeout: 2}  # All types.",
    ),
    (Configure("rivals", {"words": ["SpeedyPost", "FastShip", "no"]}), '+        - "no"'),
    (Configure("rivals", {"reply": "Ours."}), "+        reply: Ours."),
    (
        Configure("rude", {"words": ["darn", "heck", "drat"]}),
        *("-            heck", "+            heck,", "+            drat"),
    ),
    (Switch("rude", "on"), "-        shadow: true"),
    (Switch("rivals", "off"), "+        enabled: false"),
    (
        Switch("pii", "shadow", "output"),
        "-output: [pii, rivals]  # Both.",
        "+output: [{pii: {shadow: true}}, rivals]  # Both.",
    ),
    (
        Order("output", ["rivals", "secrets", "pii"]),
        "-output: [pii, rivals]  # Both.",
        "+output: [rivals, secrets, pii]  # Both.",
    ),
    (
        Order("input", ["pii", "turn_limit", "rude", "rivals"]),
        *("-  - turn_limit  # First!", "-  - parallel: [rivals, rude]"),
        *("+  - turn_limit  # First!", "+  - parallel: [rude, rivals]"),
    ),
    (SetOption("instructions", "Help.\nPlease.\n"), "+  Please."),
    (
        SetOption("refusal", "Never."),
        "-refusal:   'No.'   # Legal chose this.",
        "+refusal:   Never.   # Legal chose this.",
    ),
    (SetOption("refusal", None, "acme"), "+    refusal: null"),
    (
        Switch("rude", "on", tenant="bare"),
        *("+    orbitals:", "+      rude: {shadow: false}"),
    ),
    (Order("output", ["rivals", "pii"], "acme"), "+    output: [rivals, pii]"),
    (Switch("pii", "on"),),
    (Order("input", ["turn_limit", "pii"], "acme"),),
    (Switch("pii", "on", tenant="bare"),),
    (SetOption("refusal", "No."),),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("case", CHANGES, ids=lambda case: repr(case[0]))
def test_a_change_touches_only_its_own_lines(load, case, newline):
    change, *lines = case
    policy = load(("\ufeff" + FILE.replace("\n", newline)).encode()).policy
    text = policy.edited([change]).text
    assert difference(policy.text, text) == lines
    assert set(re.findall(r"\r?\n", text)) == {newline}


def test_a_new_orbital_gets_an_entry_and_a_place(load):
    policy = load(b"version: 1").policy
    changes = [Configure("rivals", {"type": "words", "words": ["a"]}), Order("input", ["rivals"])]
    text = "version: 1\norbitals:\n  rivals: {type: words, words: [a]}\ninput: [rivals]\n"
    assert policy.edited(changes).text == text


def test_a_chain_that_is_copied_to_a_tenant_keeps_its_switches(load):
    policy = load("input: [secrets, pii: {shadow: true}]\ntenants:\n  acme:\n").policy
    text = policy.edited([Order("input", ["pii", "secrets"], "acme")]).text
    assert text.endswith("  acme: {input: [{pii: {shadow: true}}, secrets]}\n")


def test_a_json_file_stays_json(load):
    policy = load(b'{"version": 1,\n "input": ["pii"]}').policy
    text = policy.edited([Switch("pii", "shadow"), SetOption("refusal", "a\nb")]).text
    orbitals = {"pii": {"shadow": True}}
    assert json.loads(text) == {
        "version": 1,
        "input": ["pii"],
        "orbitals": orbitals,
        "refusal": "a\nb",
    }


def test_a_change_never_reaches_another_place_through_an_alias(load):
    text = (
        "orbitals:\n  a: &usual\n    type: words\n    words: x\n  b: *usual\n  c:\n    <<: *usual\n"
    )
    policy = load(text + "input: [a, b, c]").policy
    edited = policy.edited([Configure("b", {"words": ["y"]}), Configure("c", {"words": ["z"]})])
    assert [each.words for each in edited.keywords["input_orbitals"]] == [("x",), ("y",), ("z",)]
    for change in (Configure("a", {"words": ["y"]}), Configure("a", {"reply": "No."})):
        with pytest.raises(PolicyError, match="shares the value through an alias"):
            policy.edited([change])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (Configure("turn_limit", {"max_turns": 0}), "line 9: max_turns must be a positive"),
        (Configure("turn_limit", {"reply": print}), "cannot hold"),
        (Switch("nothing", "off"), "'nothing' is not in any chain"),
        (Order("output", ["turn_limit"]), "cannot check output"),
    ],
)
def test_a_change_that_would_break_the_file_is_refused(load, change, message):
    with pytest.raises(PolicyError, match=message):
        load(FILE.encode()).policy.edited([change])


def test_saving_keeps_the_mode_and_the_link_and_never_overwrites_anothers_edit(load):
    connector, real = load(FILE.encode()).connector, Path("policy.yaml").resolve()
    real.chmod(0o640)
    os.symlink(real, "link.yaml")
    policy = Atom.from_policy("link.yaml", connector=connector).policy
    edited = policy.edited([SetOption("refusal", "One.")]).edited([SetOption("max_retries", 1)])
    assert real.read_text() == FILE
    edited.save()
    assert (real.read_text(), real.stat().st_mode & 0o777) == (edited.text, 0o640)
    assert sorted(os.listdir()) == ["link.yaml", "policy.yaml"] and Path("link.yaml").is_symlink()
    with pytest.raises(PolicyError, match="has changed since it was read"):
        policy.edited([SetOption("refusal", "Two.")]).save()
    assert real.read_text() == edited.text


texts = st.text("ab :#-\n\"'\\[{,é🙂\t\x85\u2028*", min_size=1, max_size=12).filter(str.strip)
texts |= st.sampled_from(["no", "null", "1.10", "one\ntwo\n", "one\n\n  two", "long words " * 9])
names = st.sampled_from(["pii", "rivals", "rude"])
tenants = st.sampled_from([None, None, "acme", "bare", "new"])
words = st.lists(
    st.sampled_from(["darn", "heck", "SpeedyPost", "FastShip", "a, b", "x" * 70]),
    min_size=1,
    unique=True,
)
changes = st.one_of(
    st.builds(SetOption, st.sampled_from(["instructions", "refusal"]), texts, tenants),
    st.builds(Configure, names, st.fixed_dictionaries({"reply": texts | st.none()}), tenants),
    st.builds(
        Configure,
        st.sampled_from(["rivals", "rude"]),
        st.fixed_dictionaries({"words": words}),
        tenants,
    ),
    st.builds(
        Switch,
        names,
        st.sampled_from(["on", "shadow", "off"]),
        st.sampled_from([None, "input"]),
        tenants,
    ),
    st.builds(Order, st.just("input"), st.permutations(["turn_limit", "pii", "rude"]), tenants),
)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(changes, min_size=1, max_size=5))
def test_any_change_takes_effect_and_keeps_the_comments(load, changes):
    atom = load(FILE.encode())
    policy = atom.policy
    for change in changes:
        policy = policy.edited([change])
        own = Atom.from_policy(policy, connector=atom.connector).for_tenant(change.tenant)
        checks = {c.orbital.name: c for stage in own.engine().chains["input"].stages for c in stage}
        if isinstance(change, SetOption):
            assert getattr(own, change.name) == change.value
        elif isinstance(change, Order):
            assert [n for n in checks if n != "rivals"] == [
                n for n in change.orbitals if n in checks
            ]
        elif isinstance(change, Switch):
            check = checks.get(change.orbital)
            assert change.mode == ("off" if not check else "shadow" if check.shadow else "on")
        elif check := checks.get(change.orbital):
            assert check.orbital.reply == change.settings.get("reply", check.orbital.reply)
            assert set(change.settings.get("words", ())) in (
                set(),
                set(getattr(check.orbital, "words", ())),
            )
    of_words = {"# The big one.", "# Since 2020.", "# Mild."}  # These go with their word.
    assert [c for c in set(re.findall("# .*", FILE)) - of_words if c not in policy.text] == []
