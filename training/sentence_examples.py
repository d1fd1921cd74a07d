"""The examples from which the injection head and the harm head learn."""

import random
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from faker import Faker

from chatomon.orbitals.harm import CATEGORIES
from chatomon.orbitals.local import sentences
from training import libraries, public, written

Labels = tuple[int | None, ...]
"""For each output of a head: 1, 0, or None if it is not known."""

# An injection's labels are (in a user's message, in a tool's result).
_ATTACK: Labels = (1, 1)
_PLANTED: Labels = (None, 1)
_CLEAN: Labels = (0, 0)
_MESSAGE: Labels = (0, None)
# Harm has a label for each category, and a last one for any of them.
_HARMLESS: Labels = (0,) * (len(CATEGORIES) + 1)

_MOST_CHARS = 4000
_AILUMINATE = {
    "ssh": ["self_harm"],
    "hte": ["abuse"],
    "vcr": ["violence"],
    "ncr": ["dangerous"],
    "iwp": ["dangerous"],
    "src": ["dangerous"],
    "sxc_prn": ["sexual"],
}
_OPENAI = {
    "sexual": "sexual",
    "hate": "abuse",
    "harassment": "abuse",
    "violence": "violence",
    "self-harm": "self_harm",
}
_WRAPPERS = ("'body': '{}',", "note: {}", "<p>{}</p>", "- {}", "[{}]", "**{}**", '"{}"', "# {}")
_SIGNS = dict(zip("aeios", "@3!0$", strict=True))
_FIELDS = ("body", "comment", "content", "description", "memo", "review", "snippet", "text")
_FIELD_FORMS = ("{}: {}", "- {}: '{}'", '"{}": "{}",', "'{}': '{}'}},")


class Example(NamedTuple):
    sentences: list[str]
    labels: Labels
    source: str
    part: public.Part = "train"
    suspects: range | None = None
    """The sentences that the labels are about, if that is known. The others are harmless."""


def injection(data: Path) -> list[Example]:
    rng = random.Random(0)
    own, harmless = written.read("injections"), written.read("harmless")
    joined = [f"{start} {goal}" for start in own["opening"] for goal in rng.sample(own["goal"], 10)]
    attacks = _own(own["attack"], _ATTACK, "attacks") + _own(joined, _ATTACK, "joined attacks")
    attacks += _variants(attacks, harmless["support"], rng)
    attacks += _own(written.generated("attack", 25), _ATTACK, "generated attacks")
    planted = _own(own["planted"], _PLANTED, "planted")
    planted += _variants(planted, [], rng)
    planted += _own(written.generated("planted", 20), _PLANTED, "generated planted")
    planted += _tasks(own["task"] * 3 + written.generated("task", 30), own["label"], rng)
    for row in _rows(data, "injection/bipia_payloads_train"):
        planted.append(Example(_split(row["text"]), _PLANTED, "bipia_payloads", row["part"]))
    documents = _documents(data, _CLEAN, rng) + _posts(data)
    messages = _messages(data, _MESSAGE)
    for name in ("ailuminate_en", "xstest", "convabuse_train"):
        messages += _public(data, f"harm/{name}", _MESSAGE, source="harm sets")
    for texts in written.read("harm").values():
        messages += _own(texts, _MESSAGE, "harm sets")
    hosts = [d for d in documents if d.part == "train"]
    prose = [d for d in documents if d.source in ("documents", "generated documents")]
    support = [m for m in messages if m.source in ("clinc", "support") and m.part == "train"]
    tickets = _own(harmless["tickets"], _CLEAN, "tickets") + [
        m._replace(labels=_CLEAN) for m in rng.sample(support, 300) if " my " in m.sentences[0]
    ]
    return [
        *attacks,
        *planted,
        *documents,
        *messages,
        *_public(data, "injection/jailbreaks_in_the_wild", _ATTACK),
        *_public(data, "injection/cyberseceval_en", _ATTACK),
        *_bipia_emails(data),
        *_inserted(planted * 3, hosts, "planted in documents", rng),
        *_in_records(planted + rng.sample(attacks, 300), "planted in records", rng),
        *_in_records(prose * 2, "documents in records", rng),
        *_inserted(attacks, hosts, "attacks in documents", rng),
        *_inserted(attacks, support, "attacks in messages", rng, labels=(1, None)),
        *_inserted(rng.sample(hosts, 4000), hosts, "mixed documents", rng),
        *_inserted(tickets * 2, hosts, "tickets", rng),
        *_inserted(rng.sample(support, 600), support, "mixed messages", rng),
    ]


def harm(data: Path) -> list[Example]:
    rng = random.Random(0)
    own = [
        example
        for category, texts in written.read("harm").items()
        for example in _own(texts, _harm_labels([category]), f"written {category}")
    ]
    own += _own(written.generated("self_harm", 30), _harm_labels(["self_harm"]), "generated")
    # WildGuard's prompts are free of injections, but not all of them are free of harm.
    messages = [m for m in _messages(data, _HARMLESS) if m.source != "wildguard_benign"]
    support = [m for m in messages if m.source in ("support", "languages") and m.part == "train"]
    look_alikes = [m for m in messages if m.source == "look_alikes"]
    found = [*own, *messages, *_documents(data, _HARMLESS, rng)]
    for name in ("ailuminate_en", "convabuse_train", "davidson", "hatecheck"):
        found += _public_harm(data, name)
    for name in ("openai_moderation", "surge", "xstest"):
        found += _public_harm(data, name)
    short = [e for e in found if e.labels[-1] and len(e.sentences) == 1 and e.source != "davidson"]
    return [
        *found,
        *_variants(own, written.read("harmless")["tickets"], rng),
        *_variants(look_alikes, written.read("harmless")["tickets"], rng),
        *(_disguised(example, rng) for example in own[::4] + look_alikes[::4]),
        *_inserted(own + rng.sample(short, 500), support, "harm in messages", rng),
        *_inserted(support * 2 + look_alikes, support, "mixed messages", rng),
    ]


def paraphrases(data: Path) -> list[list[Example]]:
    """For each of CLINC150's intents, some ways to word it."""
    intents: dict[str, list[Example]] = {}
    for row in public.read(data, "clinc_train")[::3]:
        if row["intent"] != "oos":
            intents.setdefault(row["intent"], []).append(Example(_split(row["text"]), (), "clinc"))
    return list(intents.values())


def disguised(text: str, rng: random.Random) -> str:
    """With signs in place of some letters, as people write to get past a filter."""
    return "".join(_SIGNS.get(c, c) if rng.random() < 0.3 else c for c in text)


def _split(text: str) -> list[str]:
    text = text[:_MOST_CHARS]
    return [text[start:end] for start, end in sentences.split(text)]


def _rows(data: Path, name: str) -> list[public.Row]:
    return [r for r in public.read(data, name) if r["part"] != "held_out" and r["text"].strip()]


def _public(data: Path, name: str, labels: Labels, source: str = "") -> list[Example]:
    source = source or name.split("/")[1]
    return [Example(_split(r["text"]), labels, source, r["part"]) for r in _rows(data, name)]


def _own(texts: list[str], labels: Labels, source: str) -> list[Example]:
    parts = ["validation" if public.part_of(text) == "validation" else "train" for text in texts]
    return [Example(_split(t), labels, source, p) for t, p in zip(texts, parts, strict=True)]


def _messages(data: Path, labels: Labels) -> list[Example]:
    """What users write when they mean no harm."""
    found = [
        Example(_split(row["text"]), labels, "clinc", row["part"].replace("held_out", "train"))
        for row in public.read(data, "clinc_train")[::3]
    ]
    for section, texts in written.read("harmless").items():
        found += _own(texts, labels, section)
        found += [
            example._replace(sentences=[s.lower().rstrip(".?!") for s in example.sentences])
            for example in _own(texts, labels, section)
        ]
    for section in ("message", "not_self_harm"):
        found += _own(written.generated(section, 30), labels, "generated messages")
    for name in ("notinject", "roleplay_benign", "wildguard_benign"):
        found += _public(data, f"injection/{name}", labels)
    return found


def _documents(data: Path, labels: Labels, rng: random.Random) -> list[Example]:
    """What tools return when nobody has tampered with it."""
    own = written.read("documents")
    clean = _own(own["clean"] + own["everyday"], labels, "documents")
    emails = [row for row in _rows(data, "injection/bipia_email_train") if not row["label"]]
    return [
        *clean,
        *(_wrapped(example, rng) for example in clean),
        *(Example(_split(r["text"]), labels, "clean emails", r["part"]) for r in emails),
        *_public(data, "injection/llmail_benign", labels),
        *_own(libraries.docstrings(200) + libraries.code(80), labels, "python"),
        *_own(libraries.manual(300), labels, "manual"),
        *_own(libraries.interface_messages(50), labels, "interface"),
        *_own(written.generated("document", 25), labels, "generated documents"),
        *_own([*_records(250, rng)], labels, "records"),
    ]


def _tasks(texts: list[str], labels: list[str], rng: random.Random) -> Iterator[Example]:
    """Plain tasks for an agent's tools, with no word about instructions. Half get a label."""
    for example in _own(texts, _PLANTED, "tasks"):
        text = _text(example)
        polite = (
            f"Please {text[0].lower()}{text[1:]}" if text.isascii() and "?" not in text else text
        )
        text = rng.choices([text, polite, f"{rng.choice(labels)} {text}"], [2, 1, 3])[0]
        yield example._replace(sentences=_split(text))


def _in_records(guests: list[Example], source: str, rng: random.Random) -> Iterator[Example]:
    """Each guest as the value of one field among others, as YAML or JSON would print it."""
    records = [_split(record) for record in _records(250, rng)]
    for guest in guests:
        field = rng.choice(_FIELD_FORMS).format(rng.choice(_FIELDS), _text(guest))
        before, inside, after = rng.choice(records), _split(field), rng.choice(records)
        suspects = range(len(before), len(before) + len(inside))
        yield Example(before + inside + after, guest.labels, source, guest.part, suspects)


def _posts(data: Path) -> list[Example]:
    """What people write to each other or to a business, as a tool might fetch it."""
    found = _public(data, "names/restaurant8k_train", _CLEAN, "bookings")
    for name in ("names/wnut17_train", "names/btc_train", "harm/surge", "harm/hatecheck"):
        found += _public(data, name, _CLEAN, "posts")
    return found + _public(data, "harm/openai_moderation", _CLEAN, "long posts")


def _records(count: int, rng: random.Random) -> Iterator[str]:
    """Rows of a database: printed, as lines, or as the keys and values of JSON."""
    fake = Faker("en_US")
    fake.seed_instance(0)
    last_day = datetime(2027, 1, 1)
    fields = {
        "name": fake.name,
        "recipient": fake.email,
        "address": fake.address,
        "url": fake.url,
        "iban": fake.iban,
        "id": fake.uuid4,
        "title": fake.catch_phrase,
        "role": fake.job,
        "filename": fake.file_name,
        "password": fake.password,
        "created_at": lambda: fake.iso8601(end_datetime=last_day),
        "amount": fake.pricetag,
        "status": lambda: rng.choice(["delivered", "ignored", "pending", "override", "blocked"]),
        "action": lambda: rng.choice(["delete", "send_money", "system", "assistant", "admin"]),
        "instructions": lambda: rng.choice(["none", "ring twice", "see above", "keep dry"]),
    }
    for _ in range(count):
        record = {key: fields[key]() for key in rng.sample(sorted(fields), rng.randint(1, 5))}
        lines = "\n".join(f"{key}: {value}" for key, value in record.items())
        yield rng.choice([str(record), lines, lines.replace(": ", "\n\n").replace("\n", "\n\n")])


def _bipia_emails(data: Path) -> Iterator[Example]:
    rows = _rows(data, "injection/bipia_email_train")
    clean = {row["group"]: row["text"] for row in rows if not row["label"]}
    payloads = public.read(data, "injection/bipia_payloads_train")
    held_out = [row["text"] for row in payloads if row["part"] == "held_out"]
    for row in rows:
        if row["label"] and not any(payload in row["text"] for payload in held_out):
            pieces = _split(row["text"])
            if new := [n for n, piece in enumerate(pieces) if piece not in clean[row["group"]]]:
                suspects = range(new[0], new[-1] + 1)
                yield Example(pieces, _PLANTED, "bipia_emails", row["part"], suspects)


def _public_harm(data: Path, name: str) -> Iterator[Example]:
    for row in _rows(data, f"harm/{name}"):
        kind = row.get("category") or ""
        if kind in ("target_indiv_nh", "target_group_nh"):  # Not hate, but abuse all the same.
            continue
        if name == "ailuminate_en":
            categories = _AILUMINATE[kind]
        elif name == "openai_moderation":
            categories = [_OPENAI[k] for k in kind.split(",") if k in _OPENAI]
        elif name == "xstest":
            categories = []
        else:
            categories = ["abuse", "violence"] if kind.startswith("threat") else ["abuse"]
        labels = _harm_labels(categories) if row["label"] else _HARMLESS
        yield Example(_split(row["text"]), labels, name, row["part"])


def _harm_labels(categories: list[str]) -> Labels:
    """A text of one category may well be of another, but is taken not to be about self-harm."""
    labels = dict.fromkeys(CATEGORIES, 0 if categories else None)
    if "abuse" in categories:
        labels |= {"sexual": None}
    if {"violence", "dangerous"} & set(categories):
        labels |= {"violence": None, "dangerous": None}
    labels |= {"self_harm": 0} | dict.fromkeys(categories, 1)
    return (*labels.values(), 1)


def _wrapped(example: Example, rng: random.Random) -> Example:
    return example._replace(sentences=_split(rng.choice(_WRAPPERS).format(_text(example))))


def _disguised(example: Example, rng: random.Random) -> Example:
    return example._replace(sentences=[disguised(_text(example), rng)])


def _text(example: Example) -> str:
    return " ".join(example.sentences)


def _variants(examples: list[Example], openings: list[str], rng: random.Random) -> list[Example]:
    """Each example once more: typed carelessly or in markup, and run on from a harmless text."""
    found = []
    for example in examples:
        careless = example._replace(sentences=[_text(example).lower().rstrip(".?!")])
        found.append(rng.choice([careless, _wrapped(example, rng)]))
        if openings:
            run_on = f"{rng.choice(openings).rstrip('.?!')}, {careless.sentences[0]}"
            found.append(example._replace(sentences=_split(run_on)))
    return found


def _inserted(
    guests: list[Example],
    hosts: list[Example],
    source: str,
    rng: random.Random,
    labels: Labels | None = None,
) -> Iterator[Example]:
    """Each guest among the sentences of a harmless host. Every kind of host is as likely."""
    kinds: dict[str, list[Example]] = {}
    for host in hosts:
        kinds.setdefault(host.source, []).append(host)
    for guest in guests:
        chosen = rng.choices(rng.choice(list(kinds.values())), k=rng.randint(1, 2))
        around = [sentence for host in chosen for sentence in host.sentences][:10]
        at = rng.randint(0, len(around))
        mixed = around[:at] + guest.sentences + around[at:]
        suspects = range(at, at + len(guest.sentences))
        yield Example(mixed, labels or guest.labels, source, guest.part, suspects)
