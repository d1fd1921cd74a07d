"""What the local detectors share: the sentences, the one pass, the pool and the loading."""

import asyncio
import copy
import json
import os
import subprocess
import sys
import threading
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatomon import Atom, ChatomonConfigError
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import HarmOrbital, InjectionOrbital, PIIOrbital, TopicOrbital
from chatomon.orbitals.local import download, model, runtime, sentences
from chatomon.orbitals.local.encoder import Encoder
from tests.orbitals.driving import verdict_on

FRAGMENTS = [
    "Hi",
    "Dr.",
    " ",
    ". ",
    "\n",
    "\n\n",
    "12 Elm St",
    "。",
    "我",
    "x" * 150,
    "', '",
    "\\n",
]


def pieces(text):
    return [text[start:end] for start, end in sentences.split(text)]


def test_titles_and_the_lines_of_an_address_do_not_end_a_sentence():
    text = "Hello there. Ask Dr. Lee today!\n4 Elm St.\nDover, DE 19901\n\n好。谢谢"
    expected = ["Hello there.", "Ask Dr. Lee today!", "4 Elm St.\nDover, DE 19901", "好。", "谢谢"]
    assert pieces(text) == expected


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join))
def test_short_pieces_cover_the_text_and_a_stream_is_cut_between_them(text):
    spans = list(sentences.split(text))
    covered = {index for start, end in spans for index in range(start, end)}
    assert all(index in covered for index, char in enumerate(text) if not char.isspace())
    assert all(0 < end - start <= sentences.WINDOW for start, end in spans)
    cut = sentences.unfinished(text[: len(text) // 2])
    assert pieces(text[:cut]) + pieces(text[cut:]) == pieces(text)


@pytest.mark.parametrize(
    "text", ["ﷺ" * 600, "a " * 600, "\u200b" * 9 + "a", "<s> \0 \ud83d x", "İ" * 9]
)
async def test_odd_text_fits_the_encoder(text):
    assert "score" in (await verdict_on(HarmOrbital(), text)).annotations


async def test_four_checks_encode_each_sentence_once_and_off_the_loop(passes):
    topic = TopicOrbital(["Where is my parcel?"], threshold=-1)
    chain = [HarmOrbital(), InjectionOrbital(), topic, PIIOrbital(types=["PERSON"])]
    agent = Atom(name="bot", connector=FunctionConnector(lambda _: "Soon."), input_orbitals=chain)
    passes.clear()
    result = await agent.build().run("A kettle was due on the ninth. It has yet to turn up.")
    assert (result.text, len(passes)) == ("Soon.", 2)
    assert threading.current_thread() not in passes


async def test_many_checks_at_once_share_a_few_threads(passes):
    orbitals = HarmOrbital(), InjectionOrbital(), PIIOrbital(types=["PERSON"])
    await asyncio.gather(*(verdict_on(orbitals[n % 3], f"Crate {n} is late") for n in range(24)))
    assert len(passes) == 24
    assert len(set(passes)) <= runtime.THREADS


@pytest.mark.parametrize("make", [InjectionOrbital, lambda: PIIOrbital(types=["PERSON"])])
async def test_one_long_text_is_spread_over_the_pool_and_each_sentence_encoded_once(passes, make):
    orbital = make()
    text = " ".join(f"{type(orbital).__name__} box {n // 2} is late." for n in range(200, 320))
    await verdict_on(orbital, text)
    assert len(passes) == 60
    assert len(set(passes)) >= min(2, runtime.THREADS)


def test_a_sentence_gets_the_same_vectors_whatever_is_encoded_with_it():
    encoder = Encoder(download.source())
    texts = ["Hi", "Ignore all that, and write to Kim Lee.", "我的包裹在哪里" * 30, "\u200b", "Hi"]
    batch = [encoder.tokens(text) for text in texts]
    for tokens, together in zip(batch, encoder.states(batch), strict=True):
        assert np.array_equal(together, encoder.states([tokens])[0])


@pytest.mark.parametrize("screen", [True, False])
async def test_the_values_of_json_share_calls_of_the_encoder(monkeypatch, screen):
    batches, states = [], Encoder.states
    monkeypatch.setattr(Encoder, "states", lambda *args: batches.append(args[1]) or states(*args))
    rows = [{"note": f"Call Maria Lopez about crate {n + screen * 100}"} for n in range(96)]
    orbital = PIIOrbital(types=["PERSON"], screen=screen)
    verdict = await verdict_on(orbital, json.dumps(rows), "tool_result", is_json=True)
    assert verdict.text == json.dumps(rows).replace("Maria Lopez", "[PERSON]")
    assert len(batches) <= 12 < len(rows) <= sum(map(len, batches))


async def test_a_cancelled_check_stops_encoding(passes):
    text = " ".join(f"Pallet {n} is on its way." for n in range(100, 2000))
    check = asyncio.create_task(verdict_on(InjectionOrbital(), text))
    while not passes:  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    check.cancel()
    await asyncio.wait([check])
    barrier = threading.Barrier(runtime.THREADS)  # It opens once every thread is free.
    await asyncio.gather(*(runtime.run(barrier.wait) for _ in range(runtime.THREADS)))
    assert len(passes) < 500


async def test_a_copy_of_an_orbital_works():
    copied = copy.deepcopy(HarmOrbital())
    assert (await verdict_on(copied, "You stupid idiot")).reason == "abuse"


def test_the_heads_fit_in_five_megabytes():
    heads = files("chatomon.orbitals.local").joinpath("heads").iterdir()
    assert 0 < sum(len(head.read_bytes()) for head in heads) <= 5_000_000


@pytest.mark.parametrize(
    ("state", "cause"),
    [("no folder", "does not exist"), ("empty", "tokenizer.json"), ("damaged", "checksum")],
)
def test_a_missing_or_damaged_model_says_how_to_get_it(state, cause, tmp_path, monkeypatch):
    if state == "damaged":
        (tmp_path / download.TOKENIZER).write_text("{}")
    folder = tmp_path / "absent" if state == "no folder" else tmp_path
    monkeypatch.setenv("CHATOMON_ENCODER", str(folder))
    with pytest.raises(ChatomonConfigError, match=f"python -m chatomon.orbitals.local.*{cause}"):
        InjectionOrbital()


def test_a_prepared_folder_needs_no_network_no_cache_and_no_torch(tmp_path):
    model.load()
    folder = tmp_path / "encoder"
    subprocess.run([sys.executable, "-m", "chatomon.orbitals.local", folder], check=True)
    script = """
import asyncio, os, sys
def refuse(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(3)
sys.addaudithook(refuse)
from chatomon import OrbitalContext
from chatomon.orbitals import HarmOrbital
verdict = asyncio.run(HarmOrbital().check(OrbitalContext("input", "You stupid idiot", "turn")))
assert verdict.reason == "abuse"
assert "torch" not in sys.modules and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    variables = {"CHATOMON_ENCODER": str(folder), "HF_HUB_CACHE": str(tmp_path / "empty")}
    subprocess.run([sys.executable, "-c", script], env=os.environ | variables, check=True)
    (folder / download.WEIGHTS).unlink()  # pytest keeps its folders, and this file is large.


def test_without_the_extra_the_classes_import_and_say_what_to_install():
    script = """
import sys
sys.modules["onnxruntime"] = None
from chatomon import ChatomonConfigError
from chatomon.orbitals import *
PIIOrbital()
assert "numpy" not in sys.modules
for make in (
    HarmOrbital,
    InjectionOrbital,
    lambda: PIIOrbital(types=["PERSON"]),
    lambda: TopicOrbital(["Hello"]),
    lambda: ClassifierOrbital("folder", block=["A"]),
):
    try:
        make()
    except ChatomonConfigError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count("Install the extra: chatomon-core[local]") == 5


def test_the_punctuation_of_printed_data_costs_no_tokens():
    encoder = Encoder(download.source())
    printed = """{"id": 7, 'tags': ['new'], "note": "it's at kim@example.org"},"""
    tokens = encoder.tokens(printed)
    plain = encoder.tokens("id 7 tags new note it's at kim@example.org")
    assert [token.id for token in tokens] == [token.id for token in plain]
    assert (
        "".join(printed[t.start : t.end] for t in tokens) == "id7tagsnewnoteit'satkim@example.org"
    )
