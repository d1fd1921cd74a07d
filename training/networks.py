"""The heads. They are exported to ONNX, so this is the only place that defines them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from chatomon.orbitals.local import bert, features
from chatomon.orbitals.local.encoder import ENTRY_WIDTH

_HIDDEN = 96
_NGRAM_WIDTH = 4
_FACTS = ENTRY_WIDTH - bert.WIDTH


class SentenceHead(nn.Module):
    """Scores each sentence of a text, in the light of the sentences around it."""

    def __init__(self, outputs: int, summaries: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", summaries.mean(0))
        self.register_buffer("spread", summaries.std(0))
        self.register_buffer("is_meaning", torch.zeros(features.SUMMARY_WIDTH))
        self.is_meaning[features.MEANING] = 1
        self.read = nn.Linear(features.SUMMARY_WIDTH, _HIDDEN)
        self.ngrams = nn.Embedding(features.NGRAM_BUCKETS, _NGRAM_WIDTH, padding_idx=0)
        nn.init.zeros_(self.ngrams.weight)
        self.mix = nn.Linear(2 * (_HIDDEN + _NGRAM_WIDTH) + 3, _HIDDEN)
        self.score = nn.Linear(2 * _HIDDEN + _NGRAM_WIDTH, outputs)

    def forward(self, summaries: Tensor, ngrams: Tensor, neighbours: Tensor) -> Tensor:
        values = (summaries - self.mean) / self.spread
        count = (ngrams > 0).sum(1, keepdim=True).clamp(min=1).float()
        spelling = self.ngrams(ngrams).sum(1) / count.sqrt()
        if self.training:
            # Most examples are English. Only the meaning carries over to other languages, so
            # some sentences must be judged by their meaning alone.
            whole = (torch.rand(len(values), 1) > 0.25).float()
            values = _dropout(values * torch.maximum(whole, self.is_meaning), 0.5)
            spelling = spelling * whole * (torch.rand(len(values), 1) > 0.3)
        own = torch.cat(
            [_dropout(functional.gelu(self.read(values)), 0.1 * self.training), spelling], 1
        )
        company = neighbours.sum(1, keepdim=True)
        share = neighbours / company.clamp(min=1)
        meaning = functional.normalize(summaries[:, features.MEANING], dim=1)
        likeness = meaning @ meaning.T
        fit = [(likeness * share).sum(1, keepdim=True), (likeness * neighbours).amax(1, True)]
        context = torch.cat([own, share @ own, 4 * fit[0], 4 * fit[1], company.clamp(max=1)], 1)
        return self.score(torch.cat([own, functional.gelu(self.mix(context))], 1))


class TokenHead(nn.Module):
    """Scores each token of a sentence as nothing, a name or an address."""

    def __init__(self, outputs: int, tokens: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", tokens.mean(0))
        self.register_buffer("spread", tokens.std(0).clamp(min=0.1))
        self.read = nn.Linear(features.TOKEN_WIDTH, 128)
        self.context = nn.GRU(128 + features.TOKEN_FLAGS, 64, batch_first=True, bidirectional=True)
        self.score = nn.Linear(256, outputs)

    def forward(self, tokens: Tensor) -> Tensor:
        values = _dropout((tokens - self.mean) / self.spread, 0.4 * self.training, shared=True)
        own = _dropout(functional.gelu(self.read(values)), 0.15 * self.training)
        around, _ = self.context(torch.cat([own, tokens[..., -features.TOKEN_FLAGS :]], -1))
        return self.score(_dropout(torch.cat([own, around], -1), 0.15 * self.training))


class ScreenHead(nn.Module):
    """Guesses from a sentence's tokens alone what the heads for injection and names would find."""

    def __init__(self, entries: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", entries.mean(0))
        self.register_buffer("spread", entries.std(0))
        self.read = nn.Linear(ENTRY_WIDTH, _HIDDEN)
        self.context = nn.GRU(_HIDDEN + _FACTS, _HIDDEN // 2, batch_first=True, bidirectional=True)
        self.tag = nn.Linear(2 * _HIDDEN, 2)
        self.mix = nn.Linear(4 * _HIDDEN, _HIDDEN)
        self.score = nn.Linear(_HIDDEN, 2)

    def logits(self, entries: Tensor) -> tuple[Tensor, Tensor]:
        """Whether a sentence is an injection or foreign, and a token in a name or an address."""
        values = _dropout((entries - self.mean) / self.spread, 0.1 * self.training, shared=True)
        own = functional.gelu(self.read(values))
        around, _ = self.context(torch.cat([own, entries[..., -_FACTS:]], -1))
        tokens = torch.cat([own, around], -1)
        sentence = functional.gelu(self.mix(torch.cat([tokens.mean(1), tokens.amax(1)], -1)))
        return self.score(sentence), self.tag(tokens)

    def forward(self, entries: Tensor) -> Tensor:
        sentences, tags = self.logits(entries)
        return torch.cat([sentences, tags.amax(1)], 1)


class Ensemble(nn.Module):
    """The mean of heads that were trained alike. Their chance mistakes cancel out."""

    def __init__(self, members: list[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.stack([member(*inputs) for member in self.members]).mean(0)


class TopicHead(nn.Module):
    """Whitens the sentence embedding, so that a few strong directions do not decide every cosine.

    It then shrinks the directions in which wordings of one request differ.
    """

    def __init__(self, summaries: Tensor, paraphrases: list[Tensor]) -> None:
        super().__init__()
        meanings = summaries[:, features.MEANING]
        self.register_buffer("mean", meanings.mean(0))
        self.register_buffer("whiten", _whitening(meanings, damping=0.1))
        wordings = torch.cat([group - group.mean(0) for group in map(self, paraphrases)])
        self.whiten = self.whiten @ _whitening(wordings, damping=0.5)

    def forward(self, summaries: Tensor) -> Tensor:
        return functional.normalize((summaries[:, features.MEANING] - self.mean) @ self.whiten)


def _whitening(vectors: Tensor, damping: float) -> Tensor:
    variances, directions = torch.linalg.eigh(torch.cov(vectors.T))
    return directions / (variances + damping * variances.mean()).sqrt()


def _dropout(values: Tensor, rate: float, *, shared: bool = False) -> Tensor:
    """With `shared`, the tokens of a sentence lose the same features, which costs far less."""
    if not rate:
        return values
    shape = (len(values), 1, values.shape[2]) if shared else values.shape
    return values * ((torch.rand(shape) > rate) / (1 - rate))
