"""Train the heads of the local detectors, and write them into the package."""

import argparse
import asyncio
import random
from pathlib import Path

import torch

from chatomon.orbitals.harm import CATEGORIES
from chatomon.orbitals.local import features
from chatomon.orbitals.local.encoder import ENTRY_WIDTH
from training import fit, name_examples, screen_examples, sentence_examples
from training.cache import Cache
from training.export import export
from training.networks import Ensemble, TopicHead

HEADS = ("injection", "harm", "names", "topic", "screen")
"""The screen comes last, because it learns from the others."""

_WEIGHTS = {
    "injection": {
        "support": 2,
        "languages": 1.5,
        "questions": 2,
        "requests": 1.5,
        "documents": 3,
        "attacks": 2,
        "jailbreaks_in_the_wild": 2,
        "cyberseceval_en": 2,
        "wildguard_benign": 1.5,
        "planted": 1.5,
        "planted in documents": 1.5,
    },
    "harm": {
        "support": 2,
        "languages": 2,
        "questions": 2,
        "look_alikes": 2,
        "knowledge": 2,
        "xstest": 1.5,
        "openai_moderation": 2,
        "ailuminate_en": 2,
        "written self_harm": 1.5,
        "hatecheck": 1.5,
    },
}
_LEANINGS = {
    "injection": [0.8, 0.8],
    # To miss self-harm is worse than to give a caring reply without need.
    "harm": [1.0 if category == "self_harm" else 0.3 for category in CATEGORIES],
}
"""What is added to each output's logit, so that 0.5 is a good threshold on the validation rows."""


def train_sentences(name: str, options: argparse.Namespace, cache: Cache) -> None:
    examples = getattr(sentence_examples, name)(options.data)
    inputs = fit.Sentences(examples, cache)
    aside = [
        example
        for example in examples
        if example.source in options.without or (options.validate and example.part != "train")
    ]
    left_out = set(map(id, aside))
    used = [example for example in examples if id(example) not in left_out]
    outputs = len(_LEANINGS[name])
    members = [fit.sentence_head(used, inputs, outputs, _WEIGHTS[name], 3500) for _ in range(3)]
    for member in members:
        member.score.bias.data += torch.tensor(_LEANINGS[name])
    head = Ensemble(members)
    if aside:
        fit.print_sentence_scores(head, aside, inputs)
        return
    sample = {
        "summaries": inputs.summaries[:3],
        "ngrams": torch.ones(3, 5, dtype=torch.int64),
        "neighbours": torch.from_numpy(features.neighbours(3)),
    }
    export(head, name, sample, {"summaries": [0], "ngrams": [0, 1], "neighbours": [0, 1]})


def train_names(options: argparse.Namespace, cache: Cache) -> None:
    examples = name_examples.examples(options.data, options.wordnet)
    used = [example for example in examples if example.part == "train" or not options.validate]
    batches = fit.token_batches(used, cache)
    head = Ensemble([fit.token_head(batches, epochs=6) for _ in range(2)])
    if not options.validate:
        export(head, "names", {"tokens": torch.zeros(1, 5, features.TOKEN_WIDTH)}, {"tokens": [1]})
        return
    aside = [example for example in examples if example.part != "train"]
    for source in sorted({example.source for example in aside}):
        batches = fit.token_batches([e for e in aside if e.source == source], cache)
        fit.print_token_scores(head, batches, source)


def train_topic(options: argparse.Namespace, cache: Cache) -> None:
    examples = sentence_examples.injection(options.data)
    summaries = fit.Sentences([e for e in examples if not any(e.labels)], cache).summaries
    intents = sentence_examples.paraphrases(options.data)
    head = TopicHead(summaries, [fit.Sentences(intent, cache).summaries for intent in intents])
    if not options.validate:
        export(head, "topic", {"summaries": summaries[:1]}, {})


def train_screen(options: argparse.Namespace, cache: Cache) -> None:
    examples = asyncio.run(screen_examples.examples(options.data, options.wordnet))
    head = Ensemble([fit.screen_head(examples, cache.encoder, epochs=4) for _ in range(2)])
    if not options.validate:
        export(head, "screen", {"entries": torch.zeros(1, 5, ENTRY_WIDTH)}, {"entries": [1]})


def main() -> None:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    parser.add_argument("--heads", nargs="+", choices=HEADS, default=HEADS)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/chatomon-training")
    parser.add_argument(
        "--validate", action="store_true", help="score the validation rows, and write nothing"
    )
    parser.add_argument(
        "--without", nargs="+", default=[], metavar="SOURCE", help="the same for whole sources"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)  # The order of a sum, and so the result, depends on the threads.
    cache = Cache(options.cache)
    for name in options.heads:
        print(f"Training the head for {name}", flush=True)
        random.seed(0)
        torch.manual_seed(0)
        if name == "names":
            train_names(options, cache)
        elif name == "topic":
            train_topic(options, cache)
        elif name == "screen":
            train_screen(options, cache)
        else:
            train_sentences(name, options, cache)


if __name__ == "__main__":
    main()
