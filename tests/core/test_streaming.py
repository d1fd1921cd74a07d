"""When text leaves."""

import asyncio
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatomon import BySentence, Shadow, Verdict, When, turn_scope
from chatomon.connectors.function import Session
from chatomon.engine import wording
from chatomon.orbitals import PIIOrbital
from tests.core.helpers import Model, WordMask, atom, banning, saying, streamed


class AfterKeyword(WordMask):
    """Masks by what came before, which `settled` allows as long as it is not `piecewise`."""

    async def check(self, ctx):
        words = ctx.message.split(" ")
        masked = [
            "***" if word and last == "pin" else word for last, word in pairwise(["", *words])
        ]
        return Verdict.edit(" ".join(masked))

    settled = WordMask.settled


@st.composite
def chunkings(draw):
    text = "".join(draw(st.lists(st.sampled_from(["walrus", "wal", "rus", " ", "pin ", "a", "*"]))))
    cuts = sorted(draw(st.lists(st.integers(0, len(text)))))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


@given(chunkings(), st.booleans())
def test_any_chunking_gives_the_unstreamed_reply(chunks, piecewise):
    chain = [
        WordMask(piecewise=piecewise),
        AfterKeyword(name="pin"),
        WordMask("a*", "?", piecewise, name="third"),
    ]
    agent = atom(Model(["So ", *chunks]), output_orbitals=chain).build()
    session = Session()
    joined = "".join(asyncio.run(streamed(agent, session=session)))
    assert joined == session.messages[-1].content == agent.run_sync("hi").text
    assert "walrus" not in joined


@given(chunkings(), st.booleans())
def test_text_leaves_before_the_model_has_finished(chunks, piecewise):
    model = Model([*chunks, "so ", "last"])
    stream = atom(model, output_orbitals=[WordMask(piecewise=piecewise)]).build().stream_sync("hi")
    assert next(stream)
    assert model.written < len(chunks) + 2
    stream.close()


WORDS = ["One ", "wal", "rus. ", "Two ", "bad. ", "Three."]


@pytest.mark.parametrize(
    ("chain", "pieces"),
    [
        ([], WORDS),
        ([Shadow(banning("bad"))], WORDS),
        ([When(lambda ctx: ctx.metadata.get("strict"), banning("bad"))], WORDS),
        ([WordMask()], ["One ", "***. ", "Two ", "bad. ", "Three."]),
        ([When(lambda ctx: True, WordMask())], ["One ", "***. ", "Two ", "bad. ", "Three."]),
        ([When(lambda ctx: "Three" in ctx.message, WordMask())], ["One ***. Two bad. Three."]),
        ([WordMask(), saying(Verdict.allow())], ["One ***. Two bad. Three."]),
        ([WordMask(), BySentence(banning("walrus"))], ["One ***. ", "Two bad. ", "Three."]),
    ],
)
async def test_text_leaves_as_soon_as_every_orbital_has_settled_it(chain, pieces):
    assert await streamed(atom(Model(WORDS), output_orbitals=chain).build()) == pieces


@pytest.mark.parametrize(
    ("verdict", "ending", "outcome"),
    [
        (Verdict.block("Stop."), "Stop.", "blocked"),
        (Verdict.block(guidance="Again."), wording.REFUSAL, "blocked"),
    ],
)
async def test_a_block_after_text_has_left_stops_the_model(verdict, ending, outcome):
    model, session = Model(WORDS), Session()
    agent = atom(model, output_orbitals=[BySentence(banning("bad", verdict))]).build()
    with turn_scope() as scope:
        assert await streamed(agent, session=session) == ["One walrus. ", ending]
    assert (model.written, len(model.prompts)) == (5, 1)
    assert session.messages[-1].content == f"One walrus. {ending}"
    assert [(r.outcome, r.decided_by) for r in scope.reports] == [(outcome, "ban")]


async def test_a_block_before_any_text_has_left_is_an_ordinary_rewrite():
    check = BySentence(banning("walrus", Verdict.block(guidance="Again.")))
    assert await streamed(atom(Model(WORDS, "Fine."), output_orbitals=[check]).build()) == ["Fine."]


async def test_an_orbital_that_settles_too_much_ends_the_turn_as_an_error():
    class Hasty(WordMask):
        def settled(self, text):
            return len(text)

    with turn_scope() as scope:
        pieces = await streamed(atom(Model(WORDS), output_orbitals=[Hasty()]).build())
    assert pieces == ["One ", "wal", f" {wording.ERROR_REPLY}"]
    assert scope.reports[0].output[-1].error_type == "SettledTextChanged"


async def test_a_settled_that_raises_holds_the_text():
    class Broken(WordMask):
        def settled(self, text):
            raise RuntimeError

    pieces = await streamed(atom(Model(WORDS), output_orbitals=[Broken()]).build())
    assert pieces == ["One ***. Two bad. Three."]


@pytest.mark.parametrize("piecewise", [True, False])
@pytest.mark.parametrize("chunk", ["word ", "nospa"])
async def test_the_work_of_a_stream_grows_with_its_length_alone(chunk, piecewise):
    async def work(chunks):
        mask = WordMask(piecewise=piecewise)
        await streamed(atom(Model([chunk] * chunks), output_orbitals=[mask]).build())
        return mask.checked_chars

    assert await work(20_000) < 11 * await work(2_000)


async def test_a_subclass_with_a_stricter_check_holds_the_draft():
    class Strict(PIIOrbital):
        async def check(self, ctx):
            return Verdict.block() if "bad" in ctx.message else await super().check(ctx)

    assert await streamed(atom(Model(WORDS), output_orbitals=[Strict()]).build()) == [
        wording.REFUSAL
    ]


async def test_a_blank_draft_is_rewritten_unseen():
    assert await streamed(atom(Model(["\n", " "], ["\n", "Hello"])).build()) == ["\nHello"]
