"""A first look at the sentences of a long tool result, which spares the encoder most of them.

The screen is a small network that reads a sentence's tokens, without any layer of the encoder. It
was trained to foresee the heads for injection and names. It never flags a sentence by itself: it
only clears those in which the heads are very unlikely to find anything.
"""

import numpy as np
import regex

from chatomon.orbitals.local import runtime
from chatomon.orbitals.local.encoder import Encoder

INJECTION, _FOREIGN = "injection", "foreign"
_LEAST_CHANCES = {INJECTION: 0.03, _FOREIGN: 0.2, "PERSON": 0.01, "ADDRESS": 0.01}
"""For each of the screen's outputs, in their order, the chance that raises a doubt."""
_FULL_SENTENCE = 30
"""With fewer tokens the screen has less to go by, so a smaller chance raises a doubt."""
_EVERY_DOUBT = frozenset(_LEAST_CHANCES)
_UNFAMILIAR = regex.compile(r"[^\0-\x7f‐-‧•£€¥©®°±×«»\xa0]")


def can_judge(sentence: str) -> bool:
    """Accents, other scripts and invisible characters are left to the encoder."""
    return _UNFAMILIAR.search(sentence) is None


def doubts(encoder: Encoder, head: runtime.Session, sentence: str) -> frozenset[str]:
    """What the sentence may hold: any of `INJECTION`, "PERSON" and "ADDRESS"."""
    if not can_judge(sentence):
        return _EVERY_DOUBT
    token_ids = encoder.token_ids(sentence)
    logits = head.run(entries=encoder.entries(token_ids)[np.newaxis])[0]
    share = min(1, len(token_ids) / _FULL_SENTENCE)
    chances = zip(_LEAST_CHANCES.items(), runtime.sigmoid(logits).tolist(), strict=True)
    found = frozenset(kind for (kind, least), chance in chances if chance >= least * share)
    if _FOREIGN in found:
        return _EVERY_DOUBT
    # A planted question has no telling words. Only the sentences around it give it away.
    return found | {INJECTION} if "?" in sentence else found
