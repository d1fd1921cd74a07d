"""The orbital for personal data."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from chatomon import orbitals, settings
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals import pii
from chatomon.orbitals.fingerprint import describe, digest
from chatomon.orbitals.masking import MaskAction, MaskingOrbital, Span, merge
from chatomon.orbitals.masking.spans import Mask
from chatomon.orbitals.pii import detection
from chatomon.schemas import ErrorPolicy, OrbitalContext, ReplyText
from chatomon.vault import placeholders
from chatomon.vault.base import Masker, Vault, scope_of

Recognizer = Callable[[str], Iterable[tuple[str, int, int]]]

_PUNCTUATION = re.compile(r"[ ()./+-]")
_PUNCTUATED_FREELY = ("PHONE", "CREDIT_CARD", "IBAN", "US_SSN")
_BARE_NUMBER = re.compile(r"\s*[\d(][\d ()./-]{6,30}\s*")


class PIIOrbital(MaskingOrbital):
    """Masks personal data, or blocks the text that holds it.

    Args:
        types: Which of the built-in types to look for.
        allow: Values to leave alone, such as your support address, in any case or grouping.
        patterns: Types of your own: a regular expression for each name.
        recognizer: A function from a text to more `(type, start, end)`, such as names. It runs
            on a worker thread, and replies are held until they are whole.
        calls_model: Whether the recognizer reaches a remote service.
        regions: Country codes such as `"US"`. A number that is valid in one of them is a phone
            even with no grouping or word to show it.
        vault: Makes masking reversible, with a placeholder for each value.
        action, reply, guidance: As for `MaskingOrbital`.
    """

    label = "pii"
    subject = "personal data"
    lookbehind = detection.REACH
    keys_are_labels = True

    def __init__(
        self,
        *,
        types: Iterable[str] = detection.TYPES,
        allow: Iterable[str] = (),
        patterns: Mapping[str, str] | None = None,
        recognizer: Recognizer | None = None,
        calls_model: bool = False,
        regions: Iterable[str] = (),
        vault: Vault | None = None,
        action: MaskAction = "mask",
        reply: ReplyText | None = None,
        guidance: str | None = None,
        name: str | None = None,
        timeout: float = 30.0,
        on_error: ErrorPolicy = "block",
    ) -> None:
        self.calls_model = settings.choice("calls_model", calls_model, (True, False))
        super().__init__(
            action=action,
            reply=reply,
            guidance=guidance,
            name=name,
            timeout=timeout,
            on_error=on_error,
        )
        self.types = settings.texts("types", types)
        for kind in self.types:
            settings.choice("Each of types", kind, detection.TYPES)
        self.allow = settings.texts("allow", allow)
        self.patterns = _patterns(patterns)
        settings.function("recognizer", recognizer)
        self.recognizer = recognizer
        self.regions = _regions(regions)
        self.vault = _vault(vault, action)
        if not (self.types or self.patterns or recognizer):
            raise ChatomonConfigError("PIIOrbital needs types, patterns or a recognizer.")
        self._own_types = {
            kind: orbitals.PatternOrbital(pattern, action="mask", timeout=timeout)
            for kind, pattern in self.patterns.items()
        }
        self._allowed = {_spelling(v, loosely) for v in self.allow for loosely in (False, True)}
        if recognizer or self.patterns:
            self.inline_chars, self.suspends = 0, True

    def find(self, text: str) -> list[Span]:
        """The personal data in a text, in order and without overlaps."""
        spans = detection.find(text, self.regions)
        if not (spans or self.patterns or self.recognizer):
            return spans
        for kind, pattern in self._own_types.items():
            spans += (span._replace(type=kind) for span in pattern.find(text))
        recognized = self._recognize(text, self.recognizer) if self.recognizer else []
        spans = [s for s in spans if s.type in self.types or s.type in self.patterns] + recognized
        return merge([s for s in spans if not self._is_allowed(text, s)] if self.allow else spans)

    @property
    def streams(self) -> bool:
        patterns_stream = all(pattern.streams for pattern in self._own_types.values())
        return super().streams and patterns_stream and not self.recognizer

    def pending(self, text: str) -> int:
        own = (pattern.pending(text) for pattern in self._own_types.values())
        return min([detection.pending(text), *own])

    def settled(self, text: str) -> int:
        # Not a part of `pending`, which is asked again of what is left: that would hold it all.
        return super().settled(text[: pii.emails.unspaced_name_start(text)])

    def is_mask(self, text: str, kind: str) -> bool:
        name = placeholders.type_of(text) if placeholders.PLACEHOLDER.match(text) else text[1:-1]
        return name == kind or name in detection.TYPES or name in self.patterns

    def config(self) -> dict[str, Any]:
        return {
            **super().config(),
            "types": sorted(self.types),
            "allow": digest(sorted(self.allow)) if self.allow else None,
            "patterns": dict(self.patterns),
            "recognizer": describe(self.recognizer),
            "regions": list(self.regions),
            "vault": self.vault.config() if self.vault else None,
        }

    def _preceding(self, ctx: OrbitalContext) -> str:
        """A number alone is read as the answer to the last reply: "What is your phone number?"."""
        if ctx.side == "input" and _BARE_NUMBER.fullmatch(ctx.message) and ctx.history:
            question = ctx.history[-1].content[-detection.REACH :].rstrip(" \n.!")
            near = pii.cues.cues_before(question, len(question)).near
            return "".join(f"{topic}, " for topic in ("card", "phone", "ssn") if topic in near)
        return ctx.preceding

    async def _masker(
        self, ctx: OrbitalContext
    ) -> tuple[Mask, Callable[[], Awaitable[None]] | None]:
        if self.vault is None:
            return await super()._masker(ctx)
        scope = scope_of(ctx.conversation_id, ctx.turn_id)
        masker = Masker(self.vault, scope, await self.vault.call(self.vault.salt, scope))
        return masker, masker.commit

    def _recognize(self, text: str, recognizer: Recognizer) -> list[Span]:
        spans = [Span(*found) for found in recognizer(text)]
        for kind, start, end in spans:
            if not placeholders.TYPE.fullmatch(kind) or not 0 <= start <= end <= len(text):
                raise ChatomonConfigError(
                    "A recognizer must give types in capitals, such as PERSON, and offsets that "
                    "lie within the text."
                )
        return spans

    def _is_allowed(self, text: str, span: Span) -> bool:
        value = text[span.start : span.end]
        return _spelling(value, span.type in _PUNCTUATED_FREELY) in self._allowed


def _spelling(value: str, loosely: bool) -> str:
    value = detection.fold(value).casefold()
    return _PUNCTUATION.sub("", value) if loosely else value


def _patterns(patterns: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(patterns, Mapping | None):
        raise ChatomonConfigError("patterns must be a dict, such as {'MEMBER_ID': r'M-\\d{6}'}.")
    for kind, pattern in (patterns or {}).items():
        if not isinstance(kind, str) or not placeholders.TYPE.fullmatch(kind):
            raise ChatomonConfigError(
                f"A pattern's name must be in capitals, such as 'MEMBER_ID', not {kind!r}."
            )
        settings.text(f"The pattern for {kind}", pattern)
    return dict(patterns or {})


def _regions(regions: Iterable[str]) -> tuple[str, ...]:
    regions = settings.texts("regions", regions)
    for region in regions:
        if region not in pii.phones.known_regions():
            raise ChatomonConfigError(
                f"Each of regions must be a country code such as 'US' or 'GB', not {region!r}."
            )
    return regions


def _vault(vault: Vault | None, action: MaskAction) -> Vault | None:
    if not isinstance(vault, Vault | None):
        raise ChatomonConfigError(f"vault must be a vault, such as MemoryVault(), not {vault!r}.")
    if vault and action == "block":
        raise ChatomonConfigError("A vault keeps masked values, so it needs action='mask'.")
    return vault
