"""What the orbitals that find and mask spans of text have in common."""

from chatomon.orbitals.masking.orbital import MaskAction, MaskingOrbital
from chatomon.orbitals.masking.spans import UNSPACED, Span, merge, word_start

__all__ = ["UNSPACED", "MaskAction", "MaskingOrbital", "Span", "merge", "word_start"]
