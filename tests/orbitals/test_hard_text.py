"""The texts of benchmarks/hard_text, and what holds for any text in any encoding."""

import html
import json
import random
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import hard
from chatomon._text.view import View
from chatomon.orbitals import LinksOrbital, PatternOrbital, PIIOrbital, SecretsOrbital, WordsOrbital
from tests.orbitals.test_masking import check, streamed

FOLDER = Path(hard.__file__).parent / "hard_text"
ROWS = list(hard.own_rows(FOLDER / "tuning-1.txt"))
PII, SECRETS = PIIOrbital(), SecretsOrbital()

VALUES = [
    (PII, "Write to {} today", "josé_o'neil+a@example.org"),
    (PII, "Call back:\n{}\nThanks", "312-555-0148"),
    (PII, "tel {}", "+44 20 7946 0958"),
    (PII, "name,ssn\nKim,{}\n", "536221847"),
    (PII, '{{"mobile": "{}"}}', "5550172"),
    (PII, "Card used for booking: {}", "4111 1111 1111 1111"),
    (PII, "Pay\t{}", "DE89 3704 0044 0532 0130 00"),
    (PII, "from {}", "2001:db8::8a2e:370:7334"),
    (SECRETS, 'password = "{}" # old', "Kt7 vRw;92Lm"),
    (SECRETS, "My password is {}", "Pässwort123"),
    (SECRETS, "key\n{}", "ghp_" + "a1B2c3" * 6),
    (LinksOrbital(["example.com"]), "See {} or example.com", "other.org/a?b=1"),
    (WordsOrbital(["crème brûlée"], action="mask"), "No\n{} here", "Crème brûlée"),
    (PatternOrbital(r"\bT \d+/\d+", action="mask"), "See\n{} now", "T 12/3"),
]
ENCODINGS = [
    lambda text: json.dumps(text)[1:-1],
    lambda text: quote(text, safe=""),
    html.escape,
    lambda text: f"\x1b[32m{text}\x1b[0m",
]


def masked(orbital, text, **fields):
    return check(orbital, text, **fields).text or text


def chunked(text, rng, most):
    cuts = sorted(rng.choices(range(len(text)), k=rng.randint(1, most)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: ascii(row.text[:40]))
def test_each_value_goes_and_each_clean_text_stays_also_in_a_stream(row):
    for text in hard.results(row):
        assert [part for value in row.values for part in value if part in text] == []
        assert row.values or text == row.text
    orbital = hard.ORBITALS[row.orbital]
    assert "".join(streamed(orbital, row.text)) == masked(orbital, row.text)


@given(
    st.sampled_from(VALUES), st.lists(st.sampled_from(ENCODINGS), max_size=3), st.integers(0, 99)
)
def test_a_value_is_masked_alike_in_any_encoding_and_any_chunking(case, encodings, seed):
    orbital, frame, value = case
    before, after = frame.format("\0").split("\0")
    expected = masked(orbital, before + value + after)
    assert expected.startswith(before) and expected.endswith(after) and value[:3] not in expected
    parts = [before, value, after]
    for encode in encodings:
        parts = list(map(encode, parts))
    text = "".join(parts)
    result = masked(orbital, text)
    assert View(result).text == expected
    assert "".join(streamed(orbital, chunked(text, random.Random(seed), len(text)))) == result


@pytest.mark.parametrize("name", hard.ORBITALS)
def test_any_chunking_of_a_long_document_gives_the_unstreamed_result(name):
    rng, orbital = random.Random(1), hard.ORBITALS[name]
    texts = [row.text for row in ROWS if row.orbital == name]
    for _ in range(25):
        text = "".join(
            part + rng.choice([" ", "\n", "\n", "\n\n", ", "]) for part in rng.sample(texts, 25)
        )
        assert "".join(streamed(orbital, chunked(text, rng, 200))) == masked(orbital, text)


@pytest.mark.parametrize("is_json", [False, True])
@pytest.mark.parametrize("name", hard.ORBITALS)
def test_masked_json_stays_valid_at_every_level(name, is_json):
    for row in ROWS:
        if row.orbital != name or not row.values:
            continue
        text = json.dumps({"a": row.text, "phone": 5550172, "z": "\\"})
        for level in range(3):
            result = masked(hard.ORBITALS[name], text, is_json=is_json)
            for _ in range(level):
                result = json.loads(result)["body"]
            inner = json.loads(result)
            assert (inner["phone"], inner["z"]) == ("[PHONE]" if name == "pii" else 5550172, "\\")
            assert [value for value, *_ in row.values if value in inner["a"]] == [], (level, row)
            text = json.dumps({"body": text})


@pytest.mark.parametrize(
    ("opening", "item"),
    [
        ("| Name | SSN |\n|---|---|\n", "| Kim Lee | {} |\n"),
        ("Here are the SSNs:\n\n", "- {}\n"),
        ('{"ssns": [', '"{}", '),
        ("INSERT INTO staff (name, ssn, seen) VALUES\n", "('O''Neil, Al', '{}', now()),\n"),
        (f"INSERT INTO t (ssn, {'a_long_column, ' * 40}z) VALUES ", "('{}'" + ", 0" * 41 + "), "),
    ],
)
def test_a_label_reaches_the_end_of_a_long_table_or_list_while_the_rows_leave(opening, item):
    text = opening + "".join(item.format(536221000 + number) for number in range(150))
    pieces = streamed(PII, [text[start : start + 20] for start in range(0, len(text), 20)])
    assert "".join(pieces) == opening + item.format("[US_SSN]") * 150
    assert len(pieces) > 50


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    "line_end", ["\n\n", "\r\n\r\n", "\r\r\n", "{0}\n", "{0}{0}\r\n", "\n{0}{0}\n\n\n"]
)
@pytest.mark.parametrize(
    ("orbital", "column", "mask"), [(PII, "ssn", "[US_SSN]"), (SECRETS, "password", "[PASSWORD]")]
)
def test_empty_rows_and_columns_do_not_end_a_table(orbital, column, mask, line_end, delimiter):
    def table(value):
        rows = [("name", column, "town"), *[("Kim Lee", value, "Leeds")] * 15]
        return "".join(delimiter.join(row) + line_end.format(delimiter) for row in rows)

    text = table("536221847")
    assert masked(orbital, text) == table(mask)
    assert "".join(streamed(orbital, chunked(text, random.Random(1), 200))) == table(mask)


@pytest.mark.parametrize(
    "after",
    [
        "Thanks, that is all, and " + "so on, " * 80,
        "Thanks\nkim,lee77",
        "token,id\nabc,Leeds",
        "We paid $1,200 today",
        "id,to,town\n1,Leeds,York",
    ],
)
def test_other_text_after_an_empty_line_ends_a_table(after):
    text = "user,password\n" + "kim,hunter22\n" * 40 + "\n" + after
    expected = text.replace("hunter22", "[PASSWORD]")
    assert masked(SECRETS, text) == "".join(streamed(SECRETS, text)) == expected
