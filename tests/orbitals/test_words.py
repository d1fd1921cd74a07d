import json
from unicodedata import normalize

import pytest
from hypothesis import given

from chatomon import ChatomonConfigError
from chatomon.audit import trail
from chatomon.orbitals import WordsOrbital
from tests.core.helpers import atom
from tests.orbitals.driving import (
    assert_streams_as_a_whole,
    chunkings,
    masked,
    streamed,
    verdict_on,
)

WORDS = ["rat", "ice cream", "cream tea", "Straße", "café", "C++", "don't", "istanbul", "việt"]
WORDS += ["قمار", "kazık", "海象", "バカ", "ガス", "แมว", "крыса", "개", "🖕"]
MASK = WordsOrbital(WORDS, action="mask")


async def test_a_whole_word_blocks_and_a_part_of_one_does_not():
    words = WordsOrbital(["rat"], reply="Mind your words.")
    assert (await verdict_on(words, "What is the rate?")).action == "allow"
    verdict = await verdict_on(words, "I saw a Rat.")
    assert (verdict.reply, verdict.reason) == ("Mind your words.", "words_found")


@pytest.mark.parametrize("action", ["block", "mask"])
@pytest.mark.parametrize(
    ("text", "listed"),
    [
        ("A RAAAT, a rat and STRASSE", ["Straße", "rat"]),
        ("ice-cream tea", ["cream tea", "ice cream"]),
        ("q=ice%20cream", ["ice cream"]),
        ('{"pets": ["海象", {"rat": 1}]}', ["rat", "海象"]),
    ],
)
def test_a_verdict_names_the_listed_words_that_matched(action, text, listed):
    guarded = atom(input_orbitals=[WordsOrbital(WORDS, action=action)], capture_content="full")
    report = guarded.build().run_sync(text).report
    assert report.input[0].annotations["words"] == listed
    assert f"matched {listed[0]!r}" in trail(report)


@pytest.mark.parametrize("capture", ["none", "hash"])
def test_the_matched_word_is_content(capture):
    guarded = atom(input_orbitals=[WordsOrbital(["walrus"])], capture_content=capture)
    report = guarded.build().run_sync("A walrus").report
    assert report.outcome == "blocked"
    assert "walrus" not in report.to_json() + trail(report)


@pytest.mark.parametrize(
    "spelling",
    [
        *("RAT", "ｒａｔ", "𝐫𝐚𝐭", "ⓡⓐⓣ", "r\u200ba\u00adt", "r" + "\u200b" * 99 + "at"),
        *("STRASSE", "CAFÉ", normalize("NFD", "café"), "viê\u0323t", "İSTANBUL", "Крыса"),
        *("Ice \n cream", "ice\u00a0cream", "ice cream tea", "c++", "don’t", "ﾊﾞｶ", "🖕"),
        *(
            "قمـــار",
            "قِمَار",
            "قمااار",
            "القمار",
            "개가",
            "KAZIK",
            "raaat",
            "rаt",
            "ice-cream",
            "ice%20cream",
        ),
        normalize("NFD", "개"),
    ],
)
async def test_every_case_and_form_is_masked_in_its_place(spelling):
    assert await masked(MASK, f"ﬁß _{spelling}_, ok") == "ﬁß _[WORD]_, ok"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("我看到海象了", "我看到[WORD]了"),
        ("これはratです", "これは[WORD]です"),
        ("ฉันรักแมวมาก", "ฉันรัก[WORD]มาก"),
        ("rat™ and the rat's tail", "[WORD]™ and the [WORD]'s tail"),
    ],
)
async def test_a_word_needs_no_spaces_around_it(text, expected):
    assert await masked(MASK, text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "brat rats rat2",
        "cafe",
        "rat\u0301",
        "nice cream",
        "ice. Cream",
        "カス",
        "개발",
        "C+",
        "kazik",
        "ice - cream",
    ],
)
async def test_other_words_are_left_alone(text):
    assert await masked(MASK, text) == text


async def test_json_escapes_hide_nothing():
    verdict = await verdict_on(MASK, json.dumps({"note": "a\nrat"}), "tool_call", is_json=True)
    assert json.loads(verdict.text) == {"note": "a\n[WORD]"}


def test_a_stream_holds_only_what_could_become_a_phrase():
    pieces = streamed(
        MASK, ["Try ", "ice ", "cream ", "or ", "ice ", "water ", "我看", "海", "象了"]
    )
    assert pieces == ["Try ", "[WORD] or ", "ice water ", "我看", "[WORD]了"]


@given(
    chunkings(
        [*WORDS, *"  \n,+[]海カス了e\u0301\u3099\u200b", "ice ", "cream", " tea", "WORD", "-"]
    )
)
def test_any_chunking_gives_the_unstreamed_reply(chunks):
    assert_streams_as_a_whole(MASK, chunks)


@pytest.mark.parametrize("words", [[], "rat", [" "], ["\u200b"], [1]])
def test_wrong_words_are_refused(words):
    with pytest.raises(ChatomonConfigError):
        WordsOrbital(words)
