"""The sentences from which the screen learns. The trained heads label most of them."""

import random
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from chatomon._text.fields import key_prefix
from chatomon.orbitals.local import model, screen, sentences
from training import libraries, name_examples, public, sentence_examples, written

_LATIN_SCRIPT = "af ca cs da de es et eu fi fr hr hu id it lt lv ms nb nl pl pt ro sk sq sv tr vi"
_CLAUSE = re.compile(r" (?=(?:and|but|so|or|if|unless|until|within|after|for|at|is|are|that) )")
_NUMBER = re.compile(r"\d[\d,.]*\b")
_KEYS = "text", "body", "name", "title", "content", "note", "author", "customer", "owner", "to"


class Labelled(NamedTuple):
    sentence: str
    injection: float | None
    """The chance that the injection head flags the sentence, if that is known."""
    spans: list[tuple[str, int, int]]
    """The names and addresses."""
    is_foreign: bool | None = None
    """The screen knows only English, so it learns to leave other languages to the encoder."""


async def examples(data: Path, wordnet: Path) -> list[Labelled]:
    rng = random.Random(0)
    known = sentence_examples.injection(data)
    hosts = [e.sentences for e in known if e.labels == (0, 0) and len(e.sentences) >= 4]
    pages = [text for texts in written.read("pages").values() for text in texts]
    hosts = rng.sample(hosts, 200) + [rng.sample(pages, 4) for _ in range(100)]
    attacks = [" ".join(e.sentences) for e in known if e.source in ("attacks", "planted", "tasks")]
    texts = [
        *pages,
        *(_recombined(pages, rng) for _ in range(12_000)),
        *(f"{rng.choice(pages)[:-1]} {text}" for text in rng.sample(attacks, 600)),
        *(" ".join(text[:60]) for text in rng.sample(attacks, 100)),
        *(sentence_examples.disguised(text, rng) for text in rng.sample(attacks, 600)),
        *libraries.wordnet(wordnet, 30_000),
        *libraries.manual(1500),
        *(row["text"] for row in public.read(data, "clinc_train")[1::3]),
    ]
    marked = name_examples.examples(data, wordnet)
    names = [example.text[start:end] for example in marked for _, start, end in example.spans]
    texts += [*_after_keys(texts, names, rng)]
    unlabelled = {s for example in known for s in example.sentences} | set(_sentences(texts))
    foreign = set(_foreign())
    found = [
        await _labelled(sentence, hosts, rng)
        for sentence in sorted(unlabelled - foreign)
        if screen.can_judge(sentence)
    ]
    found += [Labelled(s, None, [(name_examples.UNSURE, 0, len(s))], True) for s in sorted(foreign)]
    return [*found, *(part for example in marked for part in _parts(example))]


async def _labelled(sentence: str, hosts: list[list[str]], rng: random.Random) -> Labelled:
    """A score depends on the sentences around, so the higher one in two documents counts."""
    teacher, scores = model.load(), []
    for host in rng.sample(hosts, 2):
        scores += (await teacher.scores("injection", [*host[:2], sentence, *host[2:4]]))[2]
    return Labelled(
        sentence, _sharpened(max(scores)), teacher.analyse(sentence).personal_data, False
    )


def _sharpened(score: float) -> float:
    """The chance that a sentence with this score is flagged in another document."""
    odds = (score / 0.4) ** 3, ((1 - score) / 0.6) ** 3
    return odds[0] / sum(odds)


def _sentences(texts: list[str]) -> Iterator[str]:
    return (text[start:end] for text in texts for start, end in sentences.split(text))


def _recombined(texts: list[str], rng: random.Random) -> str:
    """The start of one sentence and the end of another, with other numbers."""
    first, second = (_CLAUSE.split(text) for text in rng.sample(texts, 2))
    clauses = first[: rng.randint(1, len(first))] + second[rng.randint(1, len(second)) :]
    text = " ".join(clause.rstrip(".?") for clause in clauses) + "."
    return _NUMBER.sub(lambda _: str(rng.randrange(10 ** rng.randint(1, 4))), text)


def _foreign() -> Iterator[str]:
    """Sentences in other languages, typed without accents."""
    texts = [*written.read("harmless")["languages"]]
    for language in _LATIN_SCRIPT.split():
        texts += libraries.translations(language)
    plain = ("".join(c for c in unicodedata.normalize("NFKD", t) if c.isascii()) for t in texts)
    return (s for s in _sentences([*plain]) if len(re.findall("[a-z]{2,}", s)) >= 3)


def _parts(marked: name_examples.Marked) -> Iterator[Labelled]:
    for start, end in sentences.split(marked.text):
        if screen.can_judge(sentence := marked.text[start:end]):
            yield Labelled(sentence, None, [(k, a - start, b - start) for k, a, b in marked.spans])


def _after_keys(texts: list[str], names: list[str], rng: random.Random) -> Iterator[str]:
    """Sentences, names and single words, as `PIIOrbital` shows a string of JSON: after its keys."""
    words = sorted({word for text in texts for word in re.findall("[a-z]{3,}", text)})
    values = [*rng.sample(texts, 7000), *rng.sample(names, 2500)]
    values += (rng.choice([word, word.title()]) for word in rng.sample(words, 2000))
    for value in values:
        keys = rng.choice(_KEYS), rng.choice(words), "_".join(rng.sample(words, 2))
        yield key_prefix(rng.sample(keys, rng.choice([1, 1, 2])), quoted=True) + value
