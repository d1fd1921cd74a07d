import json
import random
import re
import subprocess
import sys

import pytest

from chatomon import ChatomonConfigError, OrbitalContext
from chatomon.engine import Engine
from chatomon.orbitals import PIIOrbital
from chatomon.orbitals.masking import Span
from chatomon.schemas import Message, ToolCall
from tests.orbitals.test_masking import check, streamed
from tests.orbitals.test_pii_formats import CASES, INNOCENT, PII, found, plain

LINES = [*(plain(marked) for _, marked in CASES), *INNOCENT]
VALUES = [value for _, marked in CASES for value in re.findall("«(.*?)»", marked)]
GLUE = [*" ,.-/()+:@[]x1\n好", ", ", " or ", " ext. ", "call ", "order ", "card ", " office", " €"]
GLUE += ["_", '"', "%40", "DE ", "+ ", " is my ", " days", " to ", "about ", "on my order is "]


def masked(text, orbital=PII, **fields):
    return check(orbital, text, **fields).text or text


def jumble(rng):
    """Values, scraps of sentences and separators, run together as no writer would."""
    line = rng.choice(LINES)
    cut = rng.randrange(len(line))
    pools = [VALUES, GLUE, GLUE, [" "], [line[cut : cut + 30]]]
    return "a " + "".join(rng.choice(rng.choice(pools)) for _ in range(rng.randint(1, 12)))


def chunked(text, rng):
    cuts = sorted(rng.choices(range(len(text)), k=rng.randint(1, len(text))))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


@pytest.mark.parametrize("text", LINES)
def test_a_stream_of_single_characters_joins_to_the_unstreamed_result(text):
    assert "".join(streamed(PII, text)) == masked(text)


def test_no_split_of_an_address_releases_a_fragment():
    text = "Write to kim@example.org today"
    for cut in range(len(text)):
        assert "".join(streamed(PII, [text[:cut], text[cut:]])) == "Write to [EMAIL] today"


def test_plain_words_leave_a_stream_unsearched_just_as_they_would_searched():
    class Searching(PIIOrbital):
        def needs_no_check(self, piece, preceding=""):
            return False

    assert PII.needs_no_check("Your parcel, ") and not PII.needs_no_check("DE ")
    rng, searching = random.Random(5), Searching()
    words = ["Email ", "me at ", "kim dot lee ", "I ", "is my ", "née ", "well-known ", "dot org "]
    for _ in range(200):
        text = "".join(rng.choice([jumble(rng), *words]) for _ in range(8))
        chunks = chunked(text, rng)
        assert streamed(PII, chunks) == streamed(searching, chunks)


def test_a_subclass_with_a_search_of_its_own_is_shown_plain_words():
    class Walruses(PIIOrbital):
        def find(self, text):
            return [Span("PET", *found.span()) for found in re.finditer("walrus", text)]

    assert "".join(streamed(Walruses(), ["a ", "walrus ", "here"])) == "a [PET] here"


@pytest.mark.parametrize(
    "orbital", [PII, PIIOrbital(patterns={"ROOM": r"(?i)order [a-z1]+ ?x?"}, allow=VALUES[::5])]
)
def test_any_chunking_of_any_text_joins_to_the_unstreamed_result(orbital):
    rng = random.Random(3)
    for _ in range(400):
        text = jumble(rng)
        assert "".join(streamed(orbital, chunked(text, rng))) == masked(text, orbital)


def test_masking_twice_changes_nothing_more():
    rng = random.Random(5)
    for text in [*LINES, *(jumble(rng) for _ in range(2000))]:
        once = masked(text := text[:128])  # In a longer text, a mask can bring a label into reach.
        assert masked(once) == once, text


def test_words_leave_at_once_even_those_that_show_a_number_to_be_a_phone():
    pieces = streamed(PII, "Call me on 450 0840 any day")
    assert pieces == ["Call ", "me ", "on ", "[PHONE] any ", "day"]


def test_a_script_without_spaces_streams_a_few_characters_behind():
    text = "我的包裹什么时候到我的包裹什么时候到"
    assert streamed(PII, text) == [*text[:-6], text[-6:]]


def test_a_name_without_spaces_waits_for_an_escaped_at_sign():
    assert "".join(streamed(PII, "a 好%40example.org谢谢")) == "a [EMAIL]谢谢"


def test_the_allowlist_covers_only_its_own_span():
    orbital = PIIOrbital(allow=["help@example.com", "800-555-0199", "10.1.11.1"])
    text = "Help@Example.com kim@example.org myhelp@example.com (800) 555-0199, 10.11.1.1"
    assert masked(text, orbital) == "Help@Example.com [EMAIL] [EMAIL] (800) 555-0199, [IP]"
    assert "help@" not in repr(orbital.config())


def test_an_allowed_value_may_be_a_line_as_it_was_read_from_a_file():
    assert found("help@example.com", PIIOrbital(allow=["\ufeffhelp@example.com\r\n"])) == []


def test_a_type_that_is_not_chosen_is_not_taken_for_another():
    text = "Call about 3400 000000 00009 or kim@example.org at 415-555-2671"
    assert found(text, PIIOrbital(types=["PHONE"])) == [("PHONE", "415-555-2671")]


def test_regions_make_a_bare_number_a_phone():
    text = "Try 612345678 or 112345678, not order 612345679."
    assert found(text) == []
    assert found(text, PIIOrbital(regions=["ES"])) == [("PHONE", "612345678")]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What is your phone number?", "[PHONE]"),
        ("Please give me a number that we can call.", "[PHONE]"),
        ("What is your order number?", "4155552671"),
    ],
)
def test_a_number_alone_is_read_as_the_answer_to_the_last_reply(question, expected):
    assert masked("4155552671", history=[Message("assistant", question)]) == expected


def test_json_keys_say_what_their_values_are():
    data = {"phoneNumbers": ["4500840", 4500841], "order_id": "415-555-2671", "n": 4500840}
    assert json.loads(masked(json.dumps(data), is_json=True)) == {
        **data,
        "phoneNumbers": ["[PHONE]", "[PHONE]"],
    }


def test_a_key_that_says_little_is_read_with_the_key_round_it():
    data = {"phone": {"number": "4500840"}, "order": {"number": "0123456789"}}
    assert json.loads(masked(json.dumps(data), is_json=True)) == {
        **data,
        "phone": {"number": "[PHONE]"},
    }


@pytest.mark.parametrize("key", ["id", "variant_id", "message_id", "contact_id", "last_call_at"])
def test_identifiers_and_times_in_json_stay(key):
    rng = random.Random(4)
    data = [
        {key: rng.randrange(10**size, 10 ** (size + 1))} for size in range(6, 19) for _ in range(30)
    ]
    assert check(PII, json.dumps(data), "tool_call", is_json=True).action == "allow"


@pytest.mark.parametrize(
    "table",
    [
        {"columns": ["id", "ssn"], "rows": [[536221847, "X"], [536221848, "X"]]},
        {"values": [["id", "ssn"], [536221847, "X"], [536221848, "X"]]},
    ],
)
def test_the_header_of_a_table_in_json_labels_its_column(table):
    text = json.dumps(table)
    assert masked(text.replace("X", "412870093"), is_json=True) == text.replace("X", "[US_SSN]")


def test_under_an_unknown_key_a_valid_phone_counts_only_as_a_string():
    text = '{"nonce": 7205550164, "other": "7205550164"}'
    expected = '{"nonce": 7205550164, "other": "[PHONE]"}'
    assert masked(text) == masked(text, is_json=True) == expected


def test_a_label_reaches_no_further_than_its_line_or_cell():
    for text in (
        "My phone broke today\n4500840",
        "phone,id\n,4500840",
        '{"tel": "", "n": 4500840}',
    ):
        assert masked(text) == text


def test_a_brand_in_a_key_is_not_cut_into_words():
    assert masked('{"WhatsApp": "4155552671"}', is_json=True) == '{"WhatsApp": "[PHONE]"}'


def test_a_text_without_personal_data_loads_no_search():
    script = (
        "import sys; from chatomon.orbitals import PIIOrbital; PIIOrbital().find('Hi, order 12');"
        "assert not {'regex', 'stdnum', 'phonenumbers'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


async def test_tool_arguments_and_results_are_masked_in_their_shape():
    engine = Engine(atom_name="a", tool_call_orbitals=[PII], tool_result_orbitals=[PII])
    turn, call = engine.start_turn(), ToolCall("save_note", {"text": "kim@example.org"}, "1")
    ruled = await engine.run_tool_call(turn, call)
    assert ruled.call == ToolCall("save_note", {"text": "[EMAIL]"}, "1")
    screened = await engine.run_tool_result(turn, call, [{"ip": "203.0.113.7", "n": 2}])
    assert screened.result == [{"ip": "[IP]", "n": 2}]
    as_a_number = ToolCall("pay", {"card": 4111111111111111}, "2")
    assert (await engine.run_tool_call(turn, as_a_number)).kind == "regenerate"


def test_own_patterns_stream_unless_they_look_round_them():
    text = "Member M 123 456 was here"
    plain_pattern = PIIOrbital(types=[], patterns={"MEMBER": r"M \d{3} \d{3}"})
    assert streamed(plain_pattern, text) == ["Member ", "[MEMBER] was ", "here"]
    looking = PIIOrbital(types=[], patterns={"MEMBER": r"(?<=Member )M \d+ \d+"})
    assert streamed(looking, text) == ["Member [MEMBER] was here"]


async def test_a_pattern_that_would_hang_times_out():
    orbital = PIIOrbital(patterns={"SLOW": r"(a|aa)+(?=b\1c)"}, timeout=0.05)
    with pytest.raises(TimeoutError):
        await orbital.check(OrbitalContext("input", "a" * 200 + "bc", "turn"))


def test_a_recognizer_adds_types_and_sees_whole_replies():
    def names(text):
        return [("PERSON", *m.span()) for m in re.finditer("(?i)kim(?: lee)?|EMAIL", text)]

    orbital = PIIOrbital(recognizer=names)
    assert streamed(orbital, "Kim Lee is kim@example.org") == ["[PERSON] is [EMAIL]"]
    assert check(orbital, "[PERSON] is [EMAIL]").action == "allow"
    with pytest.raises(ChatomonConfigError, match="within the text"):
        PIIOrbital(recognizer=lambda _: [("PERSON", 0, 9)]).find("Kim")


@pytest.mark.parametrize(
    "wrong",
    [
        {"types": ["NAME"]},
        {"types": "EMAIL"},
        {"types": []},
        {"allow": "help@example.com"},
        {"patterns": {"member": "M"}},
        {"patterns": {"MEMBER": "("}},
        {"patterns": ["M"]},
        {"fields": ["name"]},
        {"fields": {"name": "person"}},
        {"fields": {"": "PERSON"}},
        {"regions": ["UK"]},
        {"recognizer": "presidio"},
    ],
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(ChatomonConfigError, match=next(iter(wrong)).rstrip("s")):
        PIIOrbital(**wrong)


def test_the_numbering_libraries_are_imported_only_when_a_number_needs_them():
    script = (
        "import sys; from chatomon.orbitals import PIIOrbital; PIIOrbital().find('a@example.org');"
        "print({'phonenumbers', 'stdnum', 'pydantic', 'redis'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    "address", ["jo [at] park [dot] net", "jo.lee (AT) park.co.uk", "jo@park {dot} example [.] org"]
)
def test_an_address_that_is_disguised_with_spaces_is_masked_before_the_model_reads_it(address):
    text = f"Ask {address} today"
    assert masked(text) == masked(text, side="tool_result") == "Ask [EMAIL] today"
    assert masked(text, PIIOrbital(allow=[address])) == text
    assert "".join(streamed(PII, text)) == masked(text, side="output")


def test_a_bracketed_word_alone_makes_no_address():
    text = "She arrived [at] noon. Look (at) this dot com, or meet @ park.net"
    assert masked(text) == text
