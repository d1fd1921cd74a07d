import json

import pytest

from chatomon import Atom
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import PIIOrbital
from chatomon.vault import MemoryVault
from tests.orbitals.driving import assert_streams_as_a_whole, masked, streamed, verdict_on

REPLY = (
    "Thanks for waiting. Dr. Amara Okafor will see you at 48 Linden Ave., Dayton, OH 45402. "
    "Bring your card!\n\nRegards,\nTomasz Nowak"
)


@pytest.fixture(scope="module")
def pii():
    return PIIOrbital(types=["EMAIL", "PERSON", "ADDRESS"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Good morning, Priya Raman speaking.", "Good morning, [PERSON] speaking."),
        ("my name is jorge alvarez", "my name is [PERSON]"),
        ("Is Siobhan O'Neill's claim open?", "Is [PERSON]'s claim open?"),
        ("Ask Anna Berg (anna.berg@example.org)", "Ask [PERSON] ([EMAIL])"),
        ("Deliver it to 7 Quarry Lane, Leeds LS6 2AB please", "Deliver it to [ADDRESS] please"),
        ("Send it here:\n310 Alder St\nSalem, OR 97301", "Send it here:\n[ADDRESS]"),
        (
            "Jürgen Weiß wohnt in der Gartenstraße 4, 50667 Köln.",
            "[PERSON] wohnt in der [ADDRESS].",
        ),
        ("Пишет вам Ольга Смирнова.", "Пишет вам [PERSON]."),
        (r"Signed by Ren\u00e9e Dubois today", "Signed by [PERSON] today"),
    ],
)
async def test_names_and_addresses_are_masked_whole_and_only_once(pii, text, expected):
    assert await masked(pii, text) == expected
    assert await masked(pii, expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Will my bill be lower in May?",
        "I am flying from Chicago to Lisbon on Monday with 2 bags.",
        "Die Rechnung für den Vertrag ist falsch.",
    ],
)
async def test_other_words_are_left_alone(pii, text):
    assert await masked(pii, text) == text


async def test_only_the_chosen_types_are_masked_and_allowed_values_are_kept():
    text = "Mia Clarke and Omar Haddad live at 19 Birch Road."
    pii = PIIOrbital(types=["PERSON"], allow=["omar haddad"])
    assert await masked(pii, text) == text.replace("Mia Clarke", "[PERSON]")
    assert await masked(PIIOrbital(), text) == text


async def test_json_is_masked_in_its_values(pii):
    record = {"name": "Lena Fischer", "address": "88 Harbor Blvd, Tampa, FL 33602", "plan": "Gold"}
    verdict = await verdict_on(pii, json.dumps(record), "tool_result", is_json=True)
    assert json.loads(verdict.text) == {"name": "[PERSON]", "address": "[ADDRESS]", "plan": "Gold"}


def test_a_reply_streams_sentence_by_sentence_with_the_same_masks(pii):
    chunks = [REPLY[start : start + 7] for start in range(0, len(REPLY), 7)]
    pieces = streamed(pii, chunks)
    assert pieces[0] == "Thanks for waiting. "
    assert not any(word in "".join(pieces) for word in ("Amara", "Linden", "45402", "Nowak"))
    assert_streams_as_a_whole(pii, chunks)


async def test_a_name_is_kept_from_the_model_and_restored_for_the_user():
    vault = MemoryVault()
    pii = PIIOrbital(types=["PERSON"], vault=vault)
    connector = FunctionConnector(lambda messages: messages[-1].content)
    agent = Atom(name="bot", connector=connector, input_orbitals=[pii]).build()
    echo = (await agent.run("My name is Priya Raman.", conversation_id="1")).text
    assert echo.startswith("My name is [PERSON_")
    assert await vault.restore(echo, "1") == "My name is Priya Raman."


async def test_a_text_past_the_limit_is_refused_unread(pii):
    verdict = await verdict_on(pii, "a " * 100_001, "tool_result")
    assert (verdict.action, verdict.reason) == ("block", "too_long")


def test_a_name_in_square_brackets_is_not_taken_for_a_mask():
    line = "[Maria] Hello, I wrote to [PERSON] and to [EMAIL] yesterday."
    found = PIIOrbital(types=["PERSON"]).find(line)
    assert [line[start:end] for _, start, end in found] == ["Maria"]


LINES = (
    "Order 7219 for {}: blue kettle",
    "{} - garden bench",
    "Re: exchange for {} (#481)",
    "Collection 3310, {}, two chairs",
    "15:00 Eye test / {}",
    "Reading lamp ({})",
    "Transfer from {} ref 2207",
)


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("form", ["alone", "list", "json"])
async def test_a_name_is_masked_in_a_line_that_is_no_sentence(line, form):
    def written(names):
        rows = [line.format(name) for name in names]
        return {"alone": rows, "list": ["\n".join(rows)], "json": [json.dumps(rows)]}[form]

    names = "Hannah Whitfield", "Rajesh Iyer", "Chidi Okonkwo", "Giulia Ferraro", "Liu Yang"
    pii = PIIOrbital(types=["PERSON"])
    verdicts = [
        await verdict_on(pii, text, "tool_result", is_json=form == "json")
        for text in written(names)
    ]
    assert [verdict.text for verdict in verdicts] == written(["[PERSON]"] * len(names))


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("other", ["Rotterdam", "Harbour Freight Ltd", "Human Resources"])
async def test_a_town_company_or_team_in_such_a_line_is_left_alone(pii, line, other):
    assert await masked(pii, line.format(other)) == line.format(other)
