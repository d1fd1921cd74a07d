"""How much of a message the examples explain.

A message's vector is rebuilt as a sum of known messages' vectors, each with a weight that cannot
be negative. The known messages are the examples, the counter-examples, and a background of
everyday requests. Unlike the nearest example, this credits a message that lies between several
examples, and lets the background claim what all requests share, such as "how do I".
"""

from functools import lru_cache
from importlib.resources import files

import numpy as np

from chatomon.orbitals.topic.encoder import Encoder, Vectors

_SAME_SUBJECT = 0.45
"""The cosine from which two messages count as being about the same thing."""
_RIDGE = 0.1
_STEPS = 40
_WEIGHT_OF_OTHERS = 0.4
# By chance alone, examples explain more of a message the greater their share of the known ones.
_BAR_AT_NO_SHARE, _BAR_PER_SHARE = -0.08, 0.4
# Where examples lie close together, a message that belongs with them is close to them too.
_BAR_PER_DENSITY, _NEIGHBOURS = 0.2, 4


class Scorer:
    def __init__(self, examples: Vectors, counter_examples: Vectors, background: Vectors) -> None:
        unrelated = background[(background @ examples.T).max(axis=1) < _SAME_SUBJECT]
        self._known = np.vstack([examples, counter_examples, unrelated])
        self._examples = len(examples)
        self._bar = _BAR_AT_NO_SHARE + _BAR_PER_SHARE * len(examples) / len(self._known)
        # Density is a guess at where the topic ends, which counter-examples make needless.
        self._bar_per_density = _BAR_PER_DENSITY * (1 - len(counter_examples) / len(self._known))
        self._step = 1 / (float(np.linalg.norm(self._known, 2)) ** 2 + _RIDGE)

    def score(self, vector: Vectors) -> float:
        """Above 0 if it is more likely on topic than not; roughly from -0.5 to 1."""
        cosines = self._known @ vector
        explained = self._weights(vector) * cosines
        ours, others = explained[: self._examples].sum(), explained[self._examples :].sum()
        density = self._density(int(cosines[: self._examples].argmax()))
        bar = self._bar + self._bar_per_density * density
        return float(ours - _WEIGHT_OF_OTHERS * others) - bar

    def is_about_something_else(self, vector: Vectors) -> bool:
        return bool((self._known[self._examples :] @ vector >= _SAME_SUBJECT).any())

    def _density(self, example: int) -> float:
        """The mean cosine of an example with its nearest fellows. One that it lacks counts as 0."""
        cosines = np.sort(self._known[: self._examples] @ self._known[example])
        return float(cosines[-1 - _NEIGHBOURS : -1].sum()) / _NEIGHBOURS

    def _weights(self, vector: Vectors) -> Vectors:
        """Non-negative ridge regression, by accelerated projected gradient descent."""
        weights = ahead = np.zeros(len(self._known), dtype=np.float32)
        for step in range(_STEPS):
            gradient = self._known @ (ahead @ self._known - vector) + _RIDGE * ahead
            better = np.maximum(0, ahead - self._step * gradient)
            weights, ahead = better, better + step / (step + 3) * (better - weights)
        return weights


@lru_cache(maxsize=4)
def background(encoder: Encoder) -> Vectors:
    lines = files("chatomon.orbitals.topic").joinpath("background.txt").read_text("utf-8")
    return encoder.embed(lines.splitlines())
