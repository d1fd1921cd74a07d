"""A regular expression of the user's own."""

import re
from typing import Any

import regex

from chatomon import settings
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.masking import MaskAction, MaskingOrbital, Span
from chatomon.schemas import ErrorPolicy, ReplyText

_LOOK_SECONDS = 0.005
"""The most time that a stream spends, on the event loop, on asking what can be released."""

# The syntax for which a partial match tells whether later text matters. It leaves out anchors,
# lookarounds, back-references, and whatever else makes a match depend on more than its own text.
_PLAIN_SYNTAX = re.compile(
    r"""(?:
        \\[^0-9ABbGKLMmRXZgz] | \\[bB](?![*+?{])
      | \[\^?\]?(?:\\[^b]|[^\\\[\]])*+\]
      | \((?:\?:|\?P?<\w+>|\?[ais]+[:)]|(?![?*]))
      | (?:[*+?]|\{[0-9,]+\})(?!\+)
      | [^\\\[(^$*+?{]
    )*+""",
    re.VERBOSE,
)
_BOUNDARY = re.compile(r"\\[bB]|(\\.)", re.DOTALL)


class PatternOrbital(MaskingOrbital):
    """Blocks or masks the matches of a regular expression.

    The search runs on a worker thread, and is stopped at `timeout`.

    Args:
        pattern: In the syntax of the `regex` package, which extends that of `re`.
        ignore_case: Whether case is ignored.
        action: `"block"`, or `"mask"`, which puts `[PATTERN]` in the place of each match.
        reply: What the user is told of a block, on any side.
        guidance: What the model is told of a block, in place of the default.
    """

    lookbehind = 1
    inline_chars = 0

    def __init__(
        self,
        pattern: str,
        *,
        ignore_case: bool = False,
        action: MaskAction = "block",
        reply: ReplyText | None = None,
        guidance: str | None = None,
        name: str | None = None,
        timeout: float = 5.0,
        on_error: ErrorPolicy = "block",
    ) -> None:
        super().__init__(
            action=action,
            reply=reply,
            guidance=guidance,
            name=name,
            timeout=timeout,
            on_error=on_error,
        )
        self.pattern = settings.text("pattern", pattern)
        self.ignore_case = settings.choice("ignore_case", ignore_case, (True, False))
        flags = regex.IGNORECASE if ignore_case else 0
        try:
            self._whole = regex.compile(pattern, flags)
        except regex.error as error:
            raise ChatomonConfigError(f"pattern is not a regular expression: {error}.") from None
        self._unfinished = None
        if _PLAIN_SYNTAX.fullmatch(pattern):
            # No text holds a lone surrogate, so this matches only in part: wherever the pattern
            # can reach the text's end. Without word boundaries, it errs towards holding back.
            loose = _BOUNDARY.sub(lambda escape: escape[1] or "(?:)", pattern)
            self._unfinished = regex.compile(rf"(?:{loose})\ud800", flags)

    def find(self, text: str) -> list[Span]:
        matches = self._whole.finditer(text, concurrent=True, timeout=self.timeout)
        return [Span("PATTERN", *match.span()) for match in matches]

    @property
    def streams(self) -> bool:
        return super().streams and self._unfinished is not None

    def pending(self, text: str) -> int:
        if self._unfinished is None:
            return 0
        try:
            match = self._unfinished.search(text, partial=True, timeout=_LOOK_SECONDS)
        except TimeoutError:
            return 0
        return match.start() if match else len(text)

    def config(self) -> dict[str, Any]:
        return {**super().config(), "pattern": self.pattern, "ignore_case": self.ignore_case}
