"""The orbital for personal data. It imports each search when a text first needs that search."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from chatomon import _validation
from chatomon._text.spans import Mask, word_start
from chatomon._text.view import View, unfinished_escape
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals import detector
from chatomon.orbitals.masking import MaskingOrbital, Span, merge
from chatomon.orbitals.masking.orbital import Find
from chatomon.orbitals.pii import detection, numbering
from chatomon.orbitals.pii.reversible import VaultKeeper
from chatomon.schemas import OrbitalContext
from chatomon.settings import (
    ArgumentsByTool,
    Filled,
    Rule,
    Texts,
    has_settings,
    setting,
)
from chatomon.vault import Vault, placeholders

if TYPE_CHECKING:
    from chatomon.orbitals.local.names import NameFinder

Recognizer = Callable[[str], Iterable[tuple[str, int, int]]]

Finder = Callable[[View], Iterable[Span]]
"""One search for personal data. The spans that it gives are in the raw text."""

_PUNCTUATION = re.compile(r"[ ()./+-]")
_PUNCTUATED_FREELY = ("PHONE", "CREDIT_CARD", "IBAN", "US_SSN")
_SHORT_ANSWER = re.compile(r"\s*+(?:[^\d\s]{1,12} ){0,3}[\d(][^\n]{4,40}\s*")
_MODEL_TYPES = ("PERSON", "ADDRESS")
"""The types that need the local model."""
_ALL_TYPES = (*detection.TYPES, *_MODEL_TYPES)


def _types(name: str, value: Any) -> tuple[str, ...]:
    kinds = _validation.texts(name, value)
    return tuple(_validation.choice(f"Each of {name}", kind, _ALL_TYPES) for kind in kinds)


def _patterns(name: str, patterns: Any) -> dict[str, str]:
    if not isinstance(patterns, Mapping):
        raise ChatomonConfigError(f"{name} must be a dict, such as {{'MEMBER_ID': r'M-\\d{{6}}'}}.")
    for kind, pattern in patterns.items():
        if not isinstance(kind, str) or not placeholders.TYPE.fullmatch(kind):
            raise ChatomonConfigError(
                f"A pattern's name must be in capitals, such as 'MEMBER_ID', not {kind!r}."
            )
        _validation.text(f"The pattern for {kind}", pattern)
    return dict(patterns)


def _fields(name: str, fields: Any) -> dict[str, str]:
    if not isinstance(fields, Mapping):
        raise ChatomonConfigError(f"{name} must be a dict, such as {{'member_no': 'MEMBER_ID'}}.")
    for key, kind in fields.items():
        if not isinstance(key, str) or not any(map(str.isalnum, key)):
            raise ChatomonConfigError(f"Each key of {name} must be a name, not {key!r}.")
        if not isinstance(kind, str) or not placeholders.TYPE.fullmatch(kind):
            raise ChatomonConfigError(
                f"Each type in {name} must be in capitals, such as 'MEMBER_ID', not {kind!r}."
            )
    return dict(fields)


def _vault(name: str, vault: Any) -> Vault:
    if not isinstance(vault, Vault):
        raise ChatomonConfigError(f"{name} must be a vault, such as MemoryVault(), not {vault!r}.")
    return vault


_Types = Annotated[
    Collection[str],
    Rule(_types, {"type": "array", "items": {"type": "string", "enum": list(_ALL_TYPES)}}),
]
_TEXT_BY_NAME = {"type": "object", "additionalProperties": {"type": "string"}}
_Patterns = Annotated[Mapping[str, str], Rule(_patterns, _TEXT_BY_NAME)]
_Fields = Annotated[Mapping[str, str], Rule(_fields, _TEXT_BY_NAME)]


@has_settings
class PIIOrbital(MaskingOrbital):
    """Masks personal data, or blocks the text that holds it."""

    label = "pii"
    subject = "personal data"
    lookbehind = detection.REACH
    keys_are_labels = True
    reads_escapes = True

    types: _Types = setting(
        "Which of the built-in types to look for. PERSON and ADDRESS need chatomon-core[local].",
        default=detection.DEFAULT_TYPES,
    )
    allow: Texts = setting(
        "A list of values to leave alone, such as your support address, in any case or grouping.",
        default=(),
        secret=True,
    )
    patterns: Filled[_Patterns] = setting(
        "Types of your own: a regular expression for each name.", default=None
    )
    fields: Filled[_Fields] = setting(
        "Values to mask by where they stand: a type for each JSON key or column.", default=None
    )
    recognizer: Annotated[Recognizer, Rule(_validation.function)] | None = setting(
        "A function from a text to more (type, start, end), such as names. It runs on a worker "
        "thread, and replies are held until they are whole.",
        default=None,
    )
    calls_model: bool = setting(
        "Whether the recognizer reaches a remote service.", default=False, in_config=False
    )
    regions: Texts = setting(
        "Country codes such as US. A number that is valid in one of these countries is a phone, "
        "even with no grouping or word to show it.",
        default=(),
    )
    vault: Annotated[Vault, Rule(_vault)] | None = setting(
        "Makes masking reversible, with a placeholder for each value.", default=None
    )
    reveal: Filled[ArgumentsByTool] = setting(
        "For each tool's name, the arguments that get real values from the vault.", default=None
    )
    screen: bool = setting(
        "Whether a long tool result is searched for names and addresses only in the sentences "
        "that a fast first look has doubts about.",
        default=True,
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        self.types, self.allow = tuple(sorted(self.types)), tuple(sorted(self.allow))
        self.patterns, self.fields = self.patterns or {}, self.fields or {}
        for region in self.regions:
            if region not in numbering.known_regions():
                raise ChatomonConfigError(
                    f"Each of regions must be a country code such as 'US' or 'GB', not {region!r}."
                )
        if self.vault and self.action == "block":
            raise ChatomonConfigError("A vault keeps masked values, so it needs action='mask'.")
        self.reveal = self.reveal or {}
        if self.reveal and not self.vault:
            raise ChatomonConfigError("reveal needs a vault, such as vault=MemoryVault().")
        self.keeper = VaultKeeper(self, self.vault, self.reveal) if self.vault else None
        if not (self.types or self.patterns or self.fields or self.recognizer):
            raise ChatomonConfigError("PIIOrbital needs types, patterns, fields or a recognizer.")
        self._own_types = {kind: self._compile(pattern) for kind, pattern in self.patterns.items()}
        self._keyed = None
        if self.fields:
            from chatomon.orbitals.pii.keyed import KeyedValues

            self._keyed = KeyedValues(self.fields)
        self._own_names = {*self.patterns, *self.fields.values()}
        self._names = None
        if model_types := set(self.types) & set(_MODEL_TYPES):
            from chatomon.orbitals.local.names import NameFinder

            self._names = NameFinder(model_types)
            self.inline_chars, self.longest_text = 0, detector.MAX_CHARS
        self._finders = self._chosen_finders(self._names.find if self._names else None)
        self._ignores_words = (
            self.streams
            and not self._own_names
            and set(self.types) <= set(detection.DEFAULT_TYPES)
            and (type(self).find, type(self).pending) == (PIIOrbital.find, PIIOrbital.pending)
        )
        """Whether plain words, which are most of a stream, can be let out without any search."""
        self._allowed = {_spelling(v, loosely) for v in self.allow for loosely in (False, True)}
        if self.recognizer or self.patterns:
            self.inline_chars = 0

    def find(self, text: str) -> list[Span]:
        """The personal data in a text, in order and without overlaps."""
        return self._find_with(self._finders, text)

    @property
    def streams(self) -> bool:
        patterns_stream = all(pattern.streams for pattern in self._own_types.values())
        return super().streams and patterns_stream and not self.recognizer

    def pending(self, text: str) -> int:
        from chatomon.orbitals.pii.searches import pending

        view = View(text)
        cuts = [pending(view.text, self.types)]
        if self._keyed:
            cuts.append(self._keyed.pending(view))
        if self._names:
            cuts.append(self._names.pending(view.text))
        patterns = self._own_types.values()
        cuts += (pattern.pending(view.text) for pattern in patterns)
        return min([view.raw_start(min(cuts)), *(pattern.pending(text) for pattern in patterns)])

    def settled(self, text: str) -> int:
        if self.needs_no_check(text):
            return word_start(text)
        from chatomon.orbitals.pii.emails import unspaced_name_start

        # Not a part of `pending`, which is asked again of what is left: that would hold it all.
        view = View(text[: unfinished_escape(text)])
        return super().settled(text[: view.raw_start(unspaced_name_start(view.text))])

    def needs_no_check(self, piece: str, preceding: str = "") -> bool:
        return self._ignores_words and detection.is_plain_words(piece)

    def context_after(self, preceding: str, piece: str) -> str:
        from chatomon._text.layout import context_after

        return context_after(preceding, piece, self.lookbehind, self._is_label)

    def is_mask(self, text: str, kind: str) -> bool:
        name = placeholders.type_of(text) if placeholders.PLACEHOLDER.match(text) else text[1:-1]
        return name == kind or name in _ALL_TYPES or name in self._own_names

    def named_tools(self) -> Collection[str]:
        return self.reveal.keys()

    def _preceding(self, ctx: OrbitalContext) -> str:
        """A short message is read as the answer to the last reply: "Your phone number?"."""
        if ctx.side == "input" and _SHORT_ANSWER.fullmatch(ctx.message) and ctx.history:
            from chatomon.orbitals.pii.evidence import lead_in

            return lead_in(ctx.history[-1].content)
        return ctx.preceding

    async def _finder(self, ctx: OrbitalContext) -> Find:
        find: Find = self.find
        if self._names and type(self).find is PIIOrbital.find:
            find = await self._work(partial(self._with_names_found, self._names), ctx)
        if self.keeper:
            find = await self.keeper.finder(ctx, find, self._is_allowed)
        if "EMAIL" not in self.types or (ctx.side == "output" and self.streams):
            return find

        def find_with_spaced_emails(text: str) -> list[Span]:
            spaced = detection.find_spaced_emails(text)
            return [*find(text), *(span for span in spaced if not self._is_allowed(text, span))]

        return find_with_spaced_emails

    async def _masker(
        self, ctx: OrbitalContext
    ) -> tuple[Mask, Callable[[], Awaitable[None]] | None]:
        return await (self.keeper.masker(ctx) if self.keeper else super()._masker(ctx))

    def _with_names_found(self, names: "NameFinder", ctx: OrbitalContext) -> Find:
        """`find` for one message, after the model has read all of that message's values at once."""
        texts = self._searched_texts(ctx)
        screened = self.screen and detector.is_long_result(ctx)
        spans = names.find_in_each(list(map(View, texts)), screened=screened)
        found = dict(zip(texts, spans, strict=True))
        return partial(self._find_with, self._chosen_finders(lambda view: found[view.raw]))

    def _find_with(self, finders: list[Finder], text: str) -> list[Span]:
        view = View(text)
        spans = [span for finder in finders for span in finder(view)]
        if self.allow:
            spans = [span for span in spans if not self._is_allowed(text, span)]
        return merge(spans) if spans else spans

    def _chosen_finders(self, find_names: Finder | None) -> list[Finder]:
        """The searches that the settings ask for. Of two equal spans, the first gives the type."""
        finders: list[Finder] = []
        if self._keyed:
            finders.append(self._keyed.find)
        if self.types:
            finders.append(partial(detection.find, types=self.types, regions=self.regions))
        if self.patterns:
            finders.append(self._find_patterns)
        if find_names:
            finders.append(find_names)
        if self.recognizer:
            finders.append(partial(self._recognize, self.recognizer))
        return finders

    def _compile(self, pattern: str) -> MaskingOrbital:
        from chatomon.orbitals.pattern import PatternOrbital

        return PatternOrbital(pattern, action="mask", timeout=self.timeout)

    def _is_label(self, name: str) -> bool:
        from chatomon.orbitals.pii.evidence import is_label

        return is_label(name) or bool(self._keyed and self._keyed.is_key(name))

    def _find_patterns(self, view: View) -> Iterator[Span]:
        for kind, pattern in self._own_types.items():
            decoded = view.to_raw(pattern.find(view.text)) if view.text != view.raw else []
            yield from (span._replace(type=kind) for span in (*pattern.find(view.raw), *decoded))

    def _recognize(self, recognizer: Recognizer, view: View) -> list[Span]:
        text = view.text
        spans = [Span(*found) for found in recognizer(text)]
        for kind, start, end in spans:
            if not placeholders.TYPE.fullmatch(kind) or not 0 <= start <= end <= len(text):
                raise ChatomonConfigError(
                    "A recognizer must give types in capitals, such as PERSON, and offsets that "
                    "lie within the text."
                )
        return view.to_raw(spans)

    def _is_allowed(self, text: str, span: Span) -> bool:
        value = text[span.start : span.end]
        return _spelling(value, span.type in _PUNCTUATED_FREELY) in self._allowed


def _spelling(value: str, loosely: bool) -> str:
    value = View(value).text.strip().casefold()
    return _PUNCTUATION.sub("", value) if loosely else value
