"""Ways to put a text through one orbital."""

from itertools import pairwise

from hypothesis import strategies as st

from chatomon import Atom, OrbitalContext
from chatomon.connectors.function import FunctionConnector


async def verdict_on(orbital, text, side="input", **known):
    return await orbital.check(OrbitalContext(side, text, "turn", **known))


async def masked(orbital, text):
    verdict = await verdict_on(orbital, text)
    assert verdict.action in ("allow", "edit")
    return text if verdict.text is None else verdict.text


def _agent(orbital, chunks):
    connector = FunctionConnector(lambda _: iter(chunks))
    return Atom(name="bot", connector=connector, output_orbitals=[orbital]).build()


def streamed(orbital, chunks):
    """The pieces that a user gets of a reply that the model writes in these chunks."""
    return list(_agent(orbital, chunks).stream_sync("Hello"))


def assert_streams_as_a_whole(orbital, chunks):
    whole = _agent(orbital, chunks).run_sync("Hello").text
    assert "".join(streamed(orbital, chunks)) == whole
    assert "".join(streamed(orbital, list("".join(chunks)))) == whole


@st.composite
def chunkings(draw, fragments):
    """A text made of these fragments, cut anywhere."""
    text = "Re " + "".join(draw(st.lists(st.sampled_from(fragments), max_size=14)))
    cuts = sorted(draw(st.sets(st.integers(0, len(text)), max_size=8)) | {0, len(text)})
    return [text[start:end] for start, end in pairwise(cuts)]
