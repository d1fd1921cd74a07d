"""A file that cannot be used is refused with its line and its cause."""

import pickle
from pathlib import Path

import pytest

from chatomon.policy import PolicyError, nodes

WORDS = "input: [w]\norbitals:\n  w:\n    type: words\n"
PII = "input: [pii]\norbitals:\n  pii:\n"
LIMITS = "tool_call: tool_policy\norbitals:\n  tool_policy:\n    arguments:\n      refund:\n"

# The file after `version: 1`, the line of the cause, and a part of the message.
MISTAKES = [
    ("instrucions: Hi", 2, "no key 'instrucions'. Did you mean 'instructions'?"),
    ("input: [pii]\ninput: [secrets]", 3, "'input' is given twice. It is also on line 2."),
    ("input: [pii]\nInput: [secrets]", 3, "'input' is given twice."),
    ("input:\n  - pii\n  - secrts", 4, "no orbital 'secrts'. Did you mean 'secrets'?"),
    ("input: [no_promises]", 2, "pass it in orbitals="),
    ("input: [pii, pii]", 2, "'pii' stands twice in input."),
    ("input: pii, secrets", 2, "input is a list. Write [one, two]"),
    ("input:\n  -pii\n  -secrets", 3, "input is a list."),
    ("input: [[pii]]", 2, "Each item of input is an orbital's name"),
    ("input:\n  - pii: {types: [EMAIL]}", 3, "An orbital's settings go under orbitals."),
    ("input:\n  - paralel: [pii]", 3, "The only group is parallel"),
    ("input:\n  - parallel: [pii]", 3, "'pii' edits text"),
    (
        "input: [prompt_leak]",
        2,
        "'prompt_leak' cannot check input. Move it to output or tool_call.",
    ),
    ("input: [turn_limit]", 2, "'turn_limit' needs the setting max_turns."),
    ("orbitals:\n  secrets:\ninput: pii", 3, "'secrets' is on no chain"),
    (
        "orbitals:\n  PII: {action: block}\ninput: pii",
        3,
        "on no chain, so it would check nothing. Did",
    ),
    ("orbitals:\n  PII: {enabled: false}\ninput: pii", 3, "Did you mean 'pii'?"),
    ("orbitals:\n  turn_limt: {}", 3, "Did you mean 'turn_limit'?"),
    ("orbitals:\n  - pii", 3, "no hyphen before the key"),
    ("orbitals:\n  x: {type: os.system}", 3, "type cannot be 'os.system'."),
    ("orbitals:\n  x: {type: word}", 3, "Did you mean 'words'?"),
    ("max_retries: -1", 2, "max_retries must be an integer of at least 0, not -1."),
    ("max_retries: 1,000", 2, "a whole number such as 2000, not '1,000'"),
    ("max_retries: " + "9" * 5000, 2, "a whole number"),
    ("refusal:\nmax_retries: 1", 2, "refusal has no value."),
    ("refusal: Sorry: no", 2, "Put a text in straight quotes"),
    ("refusal: [Sorry]", 2, "refusal needs a single value"),
    ("refusal: 'Sorry\nmax_retries: 1\n", 2, "The quote that opens here is not closed."),
    ("input: [pii\noutput: [pii]", 3, "Close the bracket that opens on line 2."),
    ("orbitals:\n\tpii: {}", 3, "Write plain spaces here"),
    ("orbitals:\n\xa0\xa0pii: {}", 3, "Write plain spaces here"),
    ("name: a\nmax_retries:3\ninput: pii", 3, "Write key: value, with a space"),
    ("name: a\x00", 2, "control character U+0000"),
    ("---\ninput: pii", 2, "A second document begins here."),
    (PII + "    type: [EMAIL]", 5, "Did you mean 'types'?"),
    (PII + "    tipes: [EMAIL]", 5, "Did you mean 'types'?"),
    (PII + "    types:\n      - EMAIL\n      - E_MAIL", 7, "Did you mean 'EMAIL'?"),
    (PII + "    types:\n    action: block", 5, "For an empty list, write []."),
    (PII + "    shadow: yes", 5, "must be true or false, not 'yes'. Did you mean true?"),
    (PII + "    timeout: 0,5", 5, "a number such as 0.5"),
    (PII + "    timeout: .inf", 5, "a number such as 0.5"),
    (PII + "    regions: [XX]", 4, "'pii': Each of regions must be a country code"),
    (PII + "    reveal: {send: to}", 4, "'pii' needs a vault"),
    (PII + "    recognizer: os.system", 5, "there is no 'os.system'."),
    (PII + "    reads: secrets", 2, "needs the result of 'secrets'"),
    (PII + "    when: {tool: send}", 5, "input has no tool"),
    (PII + "    when: {}", 5, "A condition needs"),
    (PII + "    when: {score_above: {pii: 0.5}}", 5, "Put it earlier"),
    (WORDS + "    words: SpeedyPost, FastShip", 6, "words is a list."),
    (WORDS + "    words:\n      SpeedyPost\n      FastShip", 7, "words is a list."),
    (WORDS + "    words: [“SpeedyPost”]", 6, "curly quotes"),
    (WORDS + "    words: [SpeedyPost; FastShip]", 6, "Put plain commas between the items"),
    (WORDS + "    words:\n      - SpeedyPost\n       - FastShip", 8, "Indent all the hyphens"),
    (PII + "    when: {metadata: {plan: []}}", 5, "needs at least one value"),
    ("name:\xa0shop\ninput: pii", 2, "Write plain spaces here"),
    (WORDS + "    words: *free*", 6, "Put a text in straight quotes"),
    ("orbitals:\n  words: {words: a, reply: Sorry, no.}", 3, "a comma ends a value"),
    ('orbitals:\n  pattern: {pattern: "\\d+"}', 3, "'single quotes'"),
    ("input: pattern\norbitals:\n  pattern: {pattern: '('}", 4, "'pattern': "),
    (LIMITS + "        amount: {maximum: 5}", 7, "Did you mean 'max'?"),
    (LIMITS + "        amount: {min: 5, max: 1}", 7, "min is greater than max."),
    (LIMITS + "        amount: {max: 5, pattern: a}", 7, "Give min or max for a number"),
    (LIMITS + "        to: {pattern: '('}", 7, "The pattern is not valid"),
    (LIMITS + "        to: {pattern: 'a)|(.*'}", 7, "The pattern is not valid"),
    ("tenants:\n  acme:\n    name: x", 4, "The tenant 'acme' has no key 'name'."),
    ("input: pii\ntenants:\n  acme:\n    input:", 5, "For an empty list, write []."),
    ("tenants:\n  acme:\n    orbitals: {pii: }", 4, "For the tenant 'acme': 'pii' is on no chain"),
    (WORDS + "    words: a\ntenants:\n  x:\n    orbitals:\n      ww: {}", 10, "Did you mean 'w'?"),
    ("name: !!python/object/apply:os.mkdir [ran]", 2, "takes no tags"),
    ("input: &loop [*loop]", 2, "refers to itself"),
    ("orbitals: &loop {<<: *loop}", 2, "refers to itself"),
    ("input: " + "[" * 100_000, 2, "nested more than 20 deep"),
    ("input: " + "- " * 100_000, 2, "not valid YAML"),
    ("input:\n" + "- " * 100_000, 3, "nested more than 20 deep"),
]


@pytest.mark.parametrize(("text", "line", "cause"), MISTAKES, ids=lambda value: str(value)[-30:])
def test_a_mistake_is_refused_with_its_line(load, text, line, cause):
    with pytest.raises(PolicyError) as raised:
        load(f"version: 1\n{text}".encode())
    assert str(raised.value).startswith(f"policy.yaml, line {line}: ")
    assert cause in str(raised.value)
    assert len(str(raised.value)) < 500
    assert not Path("ran").exists()


OWN = "{orbitals: {words: {reply: No.}}}"


def crowd(base, own, tenants):
    return "\n".join(
        ["version: 1", base, "tenants:", *(f"  t{n}: {own}" for n in range(tenants))]
    ).encode()


def bomb(first, width, levels):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * width)}]" for n in range(1, levels)]
    return "\n".join([f"a0: &a0 {first}", *lines]).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "The file is empty."),
        (b"# Nothing yet\n", "The file is empty."),
        (b"input: pii", "line 1: Begin the file with the line `version: 1`."),
        (b"version: 2\nnew_key: 1", "reads 1, not '2'"),
        (b"Our rules\n\nversion: 1", "line 1: This is not valid YAML"),
        (b"```yaml\nversion: 1\n```", "Remove the lines with ```"),
        (
            "version:\xa01\nname: a".encode(),
            "line 1: This is not valid YAML (mapping values are not allowed here). Write plain",
        ),
        (b"- pii", "line 1: A policy file takes lines of `key: value`"),
        (b"%YAML 1.9\n---\nversion: 1", "Remove the %YAML line."),
        ("version: 1".encode("utf-16"), "line 1: This is not UTF-8."),
        ("version: 1\nname: café".encode("cp1252"), "line 2: This is not UTF-8."),
        (b'version: 1\nname: "\\UFFFFFFFF"', "escape"),
        (b'version: 1\nname: "\\ud800"', "line 2: An escape"),
        (b"#" * (nodes.MAX_BYTES + 1), "at most 2 MB"),
        (bomb("lol", 9, 10), "line 8: With its aliases written out"),
        (bomb("x" * 100_000, 9, 6), "With its aliases written out"),
        (crowd("input: [" + "pii, " * 500 + "]", "", 1000), "written out for each tenant"),
        (crowd("orbitals: {words: {words: [" + "x" * 999_999 + "]}}", OWN, 300), "for each tenant"),
        (bomb("lol", 1, 30), "nested more than 20 deep"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_is_no_policy_is_refused(load, content, cause):
    with pytest.raises(PolicyError, match=r"^policy\.yaml") as raised:
        load(content)
    assert cause in str(raised.value)


@pytest.mark.parametrize("allow", ["kim@example.org, lee@example.org", "[kim@example.org, ' ']"])
def test_an_error_shows_no_secret_value(load, allow):
    with pytest.raises(PolicyError) as raised:
        load(f"version: 1\n{PII}    allow: {allow}".encode())
    assert raised.value.line == 5
    assert "kim@" not in str(raised.value)


def test_an_error_can_cross_to_another_process(load):
    with pytest.raises(PolicyError) as raised:
        load("input: pi")
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
