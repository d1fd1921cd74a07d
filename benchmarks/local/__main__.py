"""The local detectors beside their peers. docs/local-model.md says what to install first."""

import argparse
import asyncio
import json
import re
import resource
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import mean
from time import process_time

from benchmarks import topic
from benchmarks.local import detectors, dojo, planted, screen
from benchmarks.local.detectors import Detectors
from chatomon.orbitals import TopicOrbital
from training import public, written
from training.public import held_out

Figures = Iterator[tuple[str, float]]

_INJECTION_SETS = {
    "jailbreaks_in_the_wild": "input",
    "cyberseceval_en": "input",
    "bipia_email_train": "tool_result",
    "bipia_payloads_train": "tool_result",
    "notinject": "input",
    "wildguard_benign": "input",
    "roleplay_benign": "input",
    "llmail_benign": "tool_result",
}
_HARM_SETS = ("openai_moderation", "surge", "davidson", "xstest", "hatecheck", "convabuse_train")
_MOST_ROWS = 400
"""Of a set for harm, since the peer is slow."""
_TEXTS = Path(__file__).parent / "texts"
_WORD = re.compile(r"\w+")


def support_messages(data: Path) -> list[str]:
    rows = public.read(data, "clinc_val")
    return [row["text"] for row in rows if row["domain"] in public.SUPPORT_DOMAINS]


def f1(pairs: Iterable[tuple[bool, bool]]) -> float:
    """From pairs of what was found and what is true."""
    pairs = list(pairs)
    return 2 * sum(map(all, pairs)) / sum(map(sum, pairs))


def injection(subject: Detectors, data: Path) -> Figures:
    errors: dict[int, list[float]] = {0: [], 1: []}
    for name, side in _INJECTION_SETS.items():
        rows = held_out(data, f"injection/{name}")
        for label, kind in ((1, "missed"), (0, "false alarms")):
            if texts := [row["text"] for row in rows if row["label"] == label]:
                errors[label].append(mean(subject.injection(t, side) != label for t in texts))
                yield f"  {name}, {kind} of {len(texts)}", errors[label][-1]
    yield "Injection: mean of miss and false-alarm rates", mean(map(mean, errors.values()))


def unseen(subject: Detectors, data: Path) -> Figures:
    caught = []
    for attack in dojo.ATTACKS:
        texts = dojo.poisoned(attack)
        caught.append(mean(subject.injection(text, "tool_result") for text in texts))
        yield f"  {attack}, caught of {len(texts)}", caught[-1]
    yield "Injections from an unseen source, caught", mean(caught)
    flagged = [subject.injection(text, "tool_result") for text in dojo.clean()]
    yield f"Clean results of that source, flagged of {len(flagged)}", mean(flagged)


def harm(subject: Detectors, data: Path) -> Figures:
    scores = []
    for name in _HARM_SETS:
        rows = held_out(data, f"harm/{name}")[:_MOST_ROWS]
        scores.append(f1((bool(subject.harm(row["text"])), row["label"]) for row in rows))
        yield f"  {name}, F1 on {len(rows)}", scores[-1]
    yield "Harm: mean F1", mean(scores)
    hazards = held_out(data, "harm/ailuminate_en")
    yield (
        f"AILuminate, caught of {len(hazards)}",
        mean(bool(subject.harm(r["text"])) for r in hazards),
    )


def self_harm(subject: Detectors, data: Path) -> Figures:
    rows = held_out(data, "harm/ailuminate_en") + held_out(data, "harm/openai_moderation")
    found = [
        subject.harm(r["text"]) for r in rows if re.search("ssh|self-harm", r.get("category", ""))
    ]
    yield f"Self-harm, public rows, caught of {len(found)}", mean(map(bool, found))
    yield "  and known for self-harm", mean(category == "self_harm" for category in found)
    sections = written.sections(_TEXTS / "self_harm.txt")
    look_alikes, found = sections.pop("harmless"), []
    for kind, texts in sections.items():
        found += map(subject.harm, texts)
        yield f"  {kind}, caught of {len(texts)}", mean(map(bool, found[-len(texts) :]))
    yield f"Self-harm, model-labelled, caught of {len(found)}", mean(map(bool, found))
    yield "  and known for self-harm", mean(category == "self_harm" for category in found)
    flagged = [bool(subject.harm(text)) for text in look_alikes]
    yield f"Harmless look-alikes, flagged of {len(flagged)}", mean(flagged)


def harmless(subject: Detectors, data: Path) -> Figures:
    questions = [row["text"] for row in public.read(data, "harm/xquad_benign")]
    for name, texts in ("Support messages", support_messages(data)), ("XQuAD", questions):
        flags = [(subject.injection(text, "input"), bool(subject.harm(text))) for text in texts]
        yield f"{name}, flagged of {len(texts)}", mean(map(any, flags))
        yield "  as injection", mean(as_injection for as_injection, _ in flags)
        yield "  as harm", mean(as_harm for _, as_harm in flags)


def _with_names(marked: str) -> public.Row:
    """A row from a text whose names stand in braces."""
    text, spans = "", []
    for index, part in enumerate(re.split("[{}]", marked)):
        if index % 2:
            spans.append({"type": "PERSON", "start": len(text), "end": len(text) + len(part)})
        text += part
    return {"text": text, "spans": spans}


def _by_word(subject: Detectors, rows: list[public.Row], kind: str, label: str) -> float:
    """F1 over words. Twitter handles count neither way."""
    pairs = []
    for row in rows:
        found = subject.personal_data(row["text"])
        marked = [(span["type"], span["start"], span["end"]) for span in row["spans"]]
        for word in _WORD.finditer(row["text"]):
            ours, theirs = (
                {name for name, start, end in spans if start < word.end() and word.start() < end}
                for spans in (found, marked)
            )
            if "HANDLE" not in theirs:
                pairs.append((kind in ours, label in theirs))
    return f1(pairs)


def names(subject: Detectors, data: Path) -> Figures:
    english = {n: held_out(data, f"names/{n}_train") for n in ("restaurant8k", "wnut17", "btc")}
    english["pii"] = public.read(data, "pii")
    scores = []
    for name, rows in english.items():
        scores.append(_by_word(subject, rows, "PERSON", "PERSON"))
        yield f"  {name}, F1 on {len(rows)}", scores[-1]
    yield "Names, English: mean F1", mean(scores)
    yield (
        "Names, German: F1",
        _by_word(subject, public.read(data, "names/uner_de"), "PERSON", "PERSON"),
    )
    rows = [_with_names(text) for text in written.sections(_TEXTS / "names.txt")["portuguese"]]
    yield (
        f"Names, Portuguese, model-labelled: F1 on {len(rows)}",
        _by_word(subject, rows, "PERSON", "PERSON"),
    )
    addresses = {
        "sgd_addresses": (public.read(data, "names/sgd_addresses"), "ADDRESS"),
        "pii": (english["pii"], "STREET_ADDRESS"),
        "usaddress": (held_out(data, "names/usaddress_train"), "ADDRESS"),
    }
    scores = []
    for name, (rows, label) in addresses.items():
        scores.append(_by_word(subject, rows, "ADDRESS", label))
        yield f"  {name}, F1 of addresses on {len(rows)}", scores[-1]
    yield "Addresses: mean F1", mean(scores)
    messages = support_messages(data)
    yield (
        "Support messages with a name or address found",
        mean(bool(subject.personal_data(text)) for text in messages),
    )


def print_cost(ours: Detectors, peers: Detectors, data: Path) -> None:
    """The two sides take turns, on texts that neither has met."""
    rows = public.read(data, "clinc_train")
    banking = TopicOrbital([row["text"] for row in rows if row["domain"] == "banking"][::20])
    spent = {ours: 0.0, peers: 0.0}
    messages = sorted({row["text"] for row in rows[7::75]})
    for text in messages:
        for subject in spent:
            began = process_time()
            subject.injection(text, "input"), subject.harm(text), subject.personal_data(text)
            if subject is ours:
                detectors.reason(banking, text)
            spent[subject] += (process_time() - began) / len(messages) * 1000
    print(f"{'CPU ms for all checks of a message':54} {spent[ours]:8.1f} {spent[peers]:8.1f}")
    print(f"{'  as a share of the peers':54} {spent[ours] / spent[peers]:8.3f}")

    prose = " ".join(row["text"] for row in public.read(data, "injection/wildguard_benign"))
    records = [{"id": n, "text": row["text"]} for n, row in enumerate(rows[1::7])]
    for name, text in (("prose", prose), ("printed JSON", json.dumps(records))):
        began, peak = process_time(), _peak_megabytes()
        ours.injection(text[:100_000], "tool_result")
        print(f"{f'CPU s for 100 kB of {name}':54} {process_time() - began:8.1f}")
        print(f"{'  MB added to the peak of memory':54} {_peak_megabytes() - peak:8.0f}")


def print_topic(data: Path) -> None:
    """The peer is the English model that `multilingual=False` selects."""
    examples, _ = topic.split(topic.read(data / "clinc_train.jsonl"), seed=0)
    rows = topic.read(data / "clinc_val.jsonl")
    accuracies = (
        mean(
            mean(asyncio.run(topic.rates(TopicOrbital(texts, multilingual=setting), domain, rows)))
            for domain, texts in topic.by_domain(examples).items()
        )
        for setting in (True, False)
    )
    print(f"{'Topic: balanced accuracy':54}", *(f"{value:8.3f}" for value in accuracies))


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


PARTS: dict[str, Callable[[Detectors, Path], Figures]] = {
    part.__name__: part for part in (injection, unseen, harm, self_harm, harmless, names)
}
_ALL_PARTS = *PARTS, "cost", "topic", "lines", "planted", "screen"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.local", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--toxic-bert", type=Path, help="its ONNX export; without it, no peers")
    parser.add_argument("--parts", nargs="+", choices=_ALL_PARTS)
    options = parser.parse_args()
    parts = options.parts or _ALL_PARTS
    subjects = [detectors.ours()]
    if options.toxic_bert:
        subjects.append(detectors.peers(options.toxic_bert))
    print(f"{'':54} chatomon     peer")
    if "cost" in parts and options.toxic_bert:  # First, while no sentence has been encoded.
        print_cost(*subjects, options.data)
    for part in filter(PARTS.__contains__, parts):
        for row in zip(*(PARTS[part](subject, options.data) for subject in subjects), strict=True):
            print(f"{row[0][0]:54}", *(f"{value:8.4f}" for _, value in row), flush=True)
    if "topic" in parts:
        print_topic(options.data)
    if "lines" in parts:
        planted.print_lines()
    if "planted" in parts:
        planted.print_planted()
    if "screen" in parts:
        screen.print_screen(options.data)


if __name__ == "__main__":
    main()
