"""The training loops."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import mean

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from chatomon.orbitals.local import features, sentences
from chatomon.orbitals.local.encoder import Encoder
from chatomon.orbitals.local.tagging import TAGS
from training.cache import Cache
from training.name_examples import UNSURE, Marked
from training.networks import ScreenHead, SentenceHead, TokenHead
from training.screen_examples import Labelled
from training.sentence_examples import Example

_IGNORED = -100
_ABSENT = -30.0
"""The logit of a sentence that is left out of a maximum."""


class Sentences:
    """The inputs of a `SentenceHead` for every sentence of some examples."""

    def __init__(self, examples: Sequence[Example], cache: Cache) -> None:
        texts = sorted({sentence for example in examples for sentence in example.sentences})
        self._row = {text: row for row, text in enumerate(texts)}
        self.summaries = torch.from_numpy(np.stack([cache.summary(text) for text in texts])).float()
        self._ngrams = [features.ngrams(text) for text in texts]

    def logits(self, head: nn.Module, batch: Sequence[Example]) -> Tensor:
        """By example, sentence and output. A head with categories gets a last output for any."""
        rows = [self._row[sentence] for example in batch for sentence in example.sentences]
        lengths = [len(example.sentences) for example in batch]
        logits = head(
            self.summaries[rows],
            torch.from_numpy(features.padded([self._ngrams[row] for row in rows])),
            torch.block_diag(*(torch.from_numpy(features.neighbours(n)) for n in lengths)),
        )
        if len(batch[0].labels) > logits.shape[1]:
            logits = torch.cat([logits, logits.amax(1, keepdim=True)], 1)
        return nn.utils.rnn.pad_sequence(logits.split(lengths), True, _ABSENT)


def sentence_head(
    examples: list[Example], inputs: Sentences, outputs: int, weights: dict[str, float], steps: int
) -> SentenceHead:
    """Most labels are about a whole text, so a text is scored by its worst sentence.

    Args:
        weights: How much more often than usual to draw from a source. Usually that goes by the
            square root of its size, for each label, so that large sources do not drown small ones.
    """
    head = SentenceHead(outputs, inputs.summaries)
    kinds = [(example.source, any(example.labels)) for example in examples]
    sizes = Counter(kinds)
    chances = np.cumsum([weights.get(kind[0], 1) / sizes[kind] ** 0.5 for kind in kinds])

    def loss() -> Tensor:
        batch = random.choices(examples, cum_weights=chances, k=48)
        logits = inputs.logits(head, batch)
        labels = torch.tensor([[-1.0 if v is None else v for v in e.labels] for e in batch])
        suspect = torch.ones(logits.shape[:2], dtype=torch.bool)
        for row, example in zip(suspect, batch, strict=True):
            if example.suspects:
                row[: example.suspects.start] = row[example.suspects.stop :] = False
        worst = logits.masked_fill(~suspect[..., None], _ABSENT).amax(1)
        bystander = logits.masked_fill(suspect[..., None], _ABSENT).amax(1)
        # Soft labels keep the head from growing sure of itself on a few thousand examples.
        targets = labels.clamp(0.002, 0.97)
        errors = functional.binary_cross_entropy_with_logits(worst, targets, reduction="none")
        return ((errors + 0.5 * functional.softplus(bystander)) * (labels >= 0)).mean()

    ngrams = [head.ngrams.weight]
    others = [p for p in head.parameters() if p is not head.ngrams.weight]
    _optimise(head, [{"params": others, "lr": 1e-3}, {"params": ngrams, "lr": 1e-2}], loss, steps)
    return head


def print_sentence_scores(head: nn.Module, examples: list[Example], inputs: Sentences) -> None:
    """For each source and label, the share of examples that are flagged at 0.5, 0.7 and 0.9."""
    scores = defaultdict(list)
    for example in examples:
        with torch.no_grad():
            worst = inputs.logits(head, [example])[0].amax(0).sigmoid().tolist()
        for output in range(len(worst)) if len(worst) == 2 else [-1]:
            if (label := example.labels[output]) is not None:
                scores[output, label, example.source].append(worst[output])
    for (output, label, source), values in sorted(scores.items()):
        shares = " ".join(f"{mean(v >= bar for v in values):.3f}" for bar in (0.5, 0.7, 0.9))
        print(f"output {output} label {label} {source:24} {len(values):5} flagged {shares}")


def token_batches(examples: list[Marked], cache: Cache) -> list[tuple[Tensor, Tensor]]:
    """Features and tags. The sentences of a batch have one length, so none needs padding."""
    by_length = defaultdict(list)
    for example in random.sample(examples, len(examples)):
        for values, tags in _tagged(example, cache):
            by_length[len(tags)].append((values, tags))
    batches = []
    for length, rows in by_length.items():
        size = max(1, 600 // length)
        for start in range(0, len(rows), size):
            values, tags = zip(*rows[start : start + size], strict=True)
            batches.append((torch.from_numpy(np.stack(values)), torch.tensor(tags)))
        rows.clear()
    return batches


def token_head(batches: list[tuple[Tensor, Tensor]], epochs: int) -> TokenHead:
    head = TokenHead(len(TAGS), torch.cat([v.flatten(0, 1) for v, _ in batches[::10]]).float())
    order = iter([batch for _ in range(epochs) for batch in random.sample(batches, len(batches))])

    def loss() -> Tensor:
        values, tags = next(order)
        logits = head(values.float()).flatten(0, 1)
        return functional.cross_entropy(logits, tags.flatten(), reduction="sum") / 600

    _optimise(head, [{"params": head.parameters(), "lr": 2e-3}], loss, epochs * len(batches))
    return head


def screen_head(examples: list[Labelled], encoder: Encoder, epochs: int) -> ScreenHead:
    by_length = defaultdict(list)
    for example in random.sample(examples, len(examples)):
        ids = encoder.token_ids(example.sentence)
        labels = [-1.0 if v is None else float(v) for v in (example.injection, example.is_foreign)]
        by_length[len(ids)].append((ids, labels, _screen_tags(example, ids, encoder)))
    batches = [
        tuple(map(torch.tensor, zip(*rows[start : start + size], strict=True)))
        for length, rows in by_length.items()
        for size in [max(1, 800 // length)]
        for start in range(0, len(rows), size)
    ]
    used = torch.cat([ids.flatten() for ids, _, _ in batches]).unique()
    entries = torch.from_numpy(encoder.entries(used.tolist()))
    head = ScreenHead(entries)
    order = iter([batch for _ in range(epochs) for batch in random.sample(batches, len(batches))])

    def error(logits: Tensor, labels: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            logits, labels.clamp(min=0), (labels >= 0).float(), reduction="sum"
        )

    def loss() -> Tensor:
        ids, labels, tags = next(order)
        of_sentences, of_tokens = head.logits(entries[torch.searchsorted(used, ids)])
        return error(of_sentences, labels) / 60 + error(of_tokens, tags) / 400

    _optimise(head, [{"params": head.parameters(), "lr": 3e-3}], loss, epochs * len(batches))
    return head


def _screen_tags(example: Labelled, ids: list[int], encoder: Encoder) -> list[list[float]]:
    """`token_ids` gives no places, so they are found by counting the tokens before a span."""
    tags = np.zeros((len(ids), len(TAGS) - 1))
    for kind, *places in example.spans:
        before = (example.sentence[: max(0, place)].rstrip() for place in places)
        first, end = (len(encoder.token_ids(text)) - 1 for text in before)
        tags[first:end] = [-1 if kind == UNSURE else kind == tag for tag in TAGS[1:]]
    return tags.tolist()


def print_token_scores(head: nn.Module, batches: list[tuple[Tensor, Tensor]], source: str) -> None:
    with torch.no_grad():
        chances = torch.cat([head(v.float()).softmax(-1)[..., 1].flatten() for v, _ in batches])
    tags = torch.cat([tags.flatten() for _, tags in batches])
    chances, names = chances[tags != _IGNORED], tags[tags != _IGNORED] == 1
    for bar in (0.2, 0.3, 0.4, 0.5, 0.6):
        found = chances >= bar
        f1 = 2 * (found & names).sum() / (found.sum() + names.sum())
        print(f"{source:14} F1 of names by token, at {bar}: {f1:.3f}")


def _tagged(example: Marked, cache: Cache) -> Iterator[tuple[np.ndarray, list[int]]]:
    marks = [0] * (len(example.text) + 1)
    for kind, start, end in example.spans:
        marks[start:end] = [_IGNORED if kind == UNSURE else TAGS.index(kind)] * (end - start)
    for start, end in sentences.split(example.text):
        sentence = example.text[start:end]
        tokens = cache.encoder.tokens(sentence)
        values = features.token_features(sentence, tokens, cache.states(tokens))
        tags = [marks[start + t.start] if t.end > t.start else _IGNORED for t in tokens]
        yield values.astype(np.float16), tags


def _optimise(head: nn.Module, groups: list[dict], loss: Callable[[], Tensor], steps: int) -> None:
    optimiser = torch.optim.AdamW(groups, weight_decay=0.1, fused=True)
    rates = [group["lr"] for group in groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, steps, pct_start=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        schedule.step()
    head.eval()
