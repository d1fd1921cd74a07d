"""The orbital for secrets."""

import re

from chatomon._text.layout import context_after
from chatomon._text.pairs import open_quote
from chatomon._text.spans import Span, word_start
from chatomon._text.view import View
from chatomon.orbitals.masking import MaskingOrbital
from chatomon.orbitals.secrets import labelled, shapes

_PLAIN_WORDS = re.compile(r"(?:[ \n,.!?]|[A-Za-z]{1,19}+(?![A-Za-z]|\.\S))*+")
"""No shape fits in these words, and they open no quotation, escape or mask."""


class SecretsOrbital(MaskingOrbital):
    """Masks providers' keys and tokens, private keys, JWTs and passwords, or blocks.

    The masks are `[API_KEY]`, `[PRIVATE_KEY]`, `[JWT]` and `[PASSWORD]`.
    """

    subject = "a key, token or password"
    keys_are_labels = True
    reads_escapes = True
    lookbehind = 256

    def find(self, text: str) -> list[Span]:
        view = View(text)
        # Of two spans of one length, the first gives the type. A shape says more than a label.
        return [*shapes.find(view), *labelled.find(view)]

    def pending(self, text: str) -> int:
        view = View(text)
        tails = (find(view.text) for find in (word_start, shapes.pending, labelled.pending))
        return view.raw_start(min(open_quote(view), *tails))

    def settled(self, text: str) -> int:
        return word_start(text) if self._is_plain(text) and self.streams else super().settled(text)

    def needs_no_check(self, piece: str, preceding: str = "") -> bool:
        if not self._is_plain(piece) or word_start(preceding) < len(preceding):
            return False
        view = View(preceding + piece)
        return not (labelled.may_have_label(view) or shapes.may_reach_words(view.text))

    def _is_plain(self, text: str) -> bool:
        """A subclass with a search of its own may find a secret in any words."""
        cls = type(self)
        is_ours = cls.find is SecretsOrbital.find and cls.pending is SecretsOrbital.pending
        return is_ours and _PLAIN_WORDS.fullmatch(text) is not None

    def context_after(self, preceding: str, piece: str) -> str:
        return context_after(preceding, piece, self.lookbehind, labelled.is_label)
