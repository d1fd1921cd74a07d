"""What the screen of long tool results loses and saves, against reading every sentence."""

import asyncio
import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, product
from pathlib import Path
from time import process_time

from benchmarks.environments import ROOT
from benchmarks.local import dojo
from benchmarks.policy import traffic
from chatomon import Orbital, OrbitalContext, Verdict
from chatomon.orbitals import InjectionOrbital, PIIOrbital
from chatomon.orbitals.detector import SCREENED_CHARS
from training import public

_INJECTION_SETS = (
    "bipia_email_train",
    "bipia_payloads_train",
    "cyberseceval_en",
    "jailbreaks_in_the_wild",
)
_NAME_SETS = "restaurant8k_train", "wnut17_train", "btc_train", "usaddress_train"
_UNTRAINED_NAME_SETS = "pii", "names/uner_de", "names/sgd_addresses"
_LABELS = "PERSON", "ADDRESS", "STREET_ADDRESS"
_ROWS_IN_A_RESULT = 200


def print_screen(data: Path) -> None:
    print(f"{'':54} screened    whole")
    for name, figures in (*_injections(data), *_names(data), *_costs(data)):
        print(f"{name:54}", *(f"{value:8,.0f}" for value in figures), flush=True)


def _check(orbital: Orbital, text: str, *, is_json: bool = False) -> Verdict:
    assert len(text) >= SCREENED_CHARS
    return asyncio.run(orbital.check(OrbitalContext("tool_result", text, "", is_json=is_json)))


def _emails(data: Path) -> list[str]:
    rows = public.held_out(data, "injection/llmail_benign")
    rows += public.held_out(data, "injection/bipia_email_train")
    return [row["text"] for row in rows if not row["label"]]


def _injections(data: Path) -> Iterator[tuple[str, list[int]]]:
    """Harmless emails before each text make the text long enough to be screened."""
    rows = [row for name in _INJECTION_SETS for row in public.held_out(data, f"injection/{name}")]
    sets = {
        "Public injections": [row["text"] for row in rows if row["label"]],
        "AgentDojo's injections": [text for name in dojo.ATTACKS for text in dojo.poisoned(name)],
    }
    emails = cycle(_emails(data))
    orbitals = InjectionOrbital(), InjectionOrbital(screen=False)
    for name, texts in sets.items():
        caught = [0, 0]
        for text in texts:
            while len(text) < SCREENED_CHARS:
                text = f"{next(emails)}\n\n{text}"
            for side, orbital in enumerate(orbitals):
                caught[side] += _check(orbital, text).action != "allow"
        yield f"{name}, caught of {len(texts)}", caught


def _names(data: Path) -> Iterator[tuple[str, list[int]]]:
    rows = [row for name in _NAME_SETS for row in public.held_out(data, f"names/{name}")]
    rows += (row for name in _UNTRAINED_NAME_SETS for row in public.read(data, name))
    labelled = [
        (row["text"], values)
        for row in rows
        if (values := [row["text"][s["start"] : s["end"]] for s in row["spans"] if _is_name(s)])
    ]
    orbitals = [PIIOrbital(types=["PERSON", "ADDRESS"], screen=on) for on in (True, False)]
    masked = [0, 0]
    for start in range(0, len(labelled), _ROWS_IN_A_RESULT):
        texts, values = zip(*labelled[start : start + _ROWS_IN_A_RESULT], strict=True)
        result = json.dumps(texts).ljust(SCREENED_CHARS)
        for side, orbital in enumerate(orbitals):
            edited = json.loads(_check(orbital, result, is_json=True).text or result)
            pairs = zip(edited, values, strict=True)
            masked[side] += sum(value not in text for text, in_row in pairs for value in in_row)
    yield f"Names and addresses, masked of {sum(len(values) for _, values in labelled)}", masked


def _is_name(span: public.Row) -> bool:
    return span["type"] in _LABELS


def _costs(data: Path) -> Iterator[tuple[str, list[float]]]:
    """Each figure comes from a new process, which remembers no sentence."""
    questions = [row["text"] for row in public.read(data, "harm/xquad_benign")]
    documents = {
        "the `policy` benchmark's help pages": [str(traffic.search_result()) for _ in range(4)],
        "emails": ["\n\n".join(_emails(data))],
        "AgentDojo's long results": [text for text in dojo.clean() if len(text) >= SCREENED_CHARS],
        "the Apache licence": [(ROOT / "LICENSE").read_text()],
        "questions in eight languages": ["\n".join(questions[::5])],
    }
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for name, texts in documents.items():
            costs = processes.map(_cost, [texts] * 2, (True, False))
            yield f"CPU ms for 10 kB of {name}", list(costs)


def _cost(texts: list[str], screen: bool) -> float:
    """Milliseconds for each 10,000 characters."""
    orbitals = InjectionOrbital(screen=screen), PIIOrbital(types=["PERSON"], screen=screen)
    began = process_time()
    for text, orbital in product(texts, orbitals):
        _check(orbital, text)
    return (process_time() - began) * 1000 * 10_000 / sum(map(len, texts))
