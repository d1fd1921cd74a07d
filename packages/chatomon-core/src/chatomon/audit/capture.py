"""How much content a report holds."""

import hmac
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, get_args

from chatomon import _payload, _validation
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import ModelCall, OrbitalResult, Outcome, TurnReport
from chatomon.schemas.frozen import FrozenDict

CaptureContent = Literal["none", "hash", "full"]
CaptureTurns = Literal["all", "unanswered"]

KEY_VARIABLE = "CHATOMON_CAPTURE_KEY"
_PROCESS_KEY = os.urandom(32)
_RESULT_TEXTS = ("message", "text", "reply", "guidance", "error")
_NO_CONTENT: dict[str, Any] = dict.fromkeys((*_RESULT_TEXTS, "annotations"))


def is_unanswered(outcome: Outcome) -> bool:
    """Whether a turn ended without the model's answer. A paused turn has not ended yet."""
    return outcome not in ("answered", "paused")


def unused_keywords(mode: object) -> dict[str, Any]:
    """The keywords of `Atom` that mean nothing in this mode, with their defaults."""
    unused: dict[str, Any] = {"capture_turns": "all"} if mode == "none" else {}
    if mode != "hash":
        unused["capture_key"] = None
    if mode != "full":
        unused["redactor"] = None
    return unused


class Capture:
    """Turns the raw content of a report into what the atom's settings allow.

    For a turn that is not covered, the engine collects no content in the first place.
    """

    def __init__(
        self,
        mode: CaptureContent,
        key: str | bytes | None,
        redactor: Callable[[str], str] | None,
        turns: CaptureTurns = "all",
    ) -> None:
        self.mode = _validation.choice("capture_content", mode, get_args(CaptureContent))
        self.turns = _validation.choice("capture_turns", turns, get_args(CaptureTurns))
        if turns != "all" and mode == "none":
            raise ChatomonConfigError('capture_turns needs capture_content="full" or "hash".')
        _validation.function("redactor", redactor)
        if redactor is not None and mode != "full":
            raise ChatomonConfigError('A redactor needs capture_content="full".')
        if key is not None and (mode != "hash" or not key or not isinstance(key, str | bytes)):
            raise ChatomonConfigError('capture_key is a secret text for capture_content="hash".')
        key = key or os.environ.get(KEY_VARIABLE) or _PROCESS_KEY
        self._key = key.encode() if isinstance(key, str) else key
        self._redactor = redactor

    def covers(self, outcome: Outcome) -> bool:
        """Whether the report of a turn with this outcome holds content."""
        return self.mode != "none" and (self.turns == "all" or is_unanswered(outcome))

    def apply(self, report: TurnReport) -> TurnReport:
        """A copy of the report in which every text is hashed, redacted or kept, by the mode."""
        return replace(
            report,
            input=tuple(map(self._result, report.input)),
            output=tuple(map(self._result, report.output)),
            tool_calls=tuple(map(self._result, report.tool_calls)),
            tool_results=tuple(map(self._result, report.tool_results)),
            history=tuple(map(self._old_result, report.history)),
            model_calls=tuple(map(self._model_call, report.model_calls)),
            **self._texts(report, "message", "reply"),
        )

    def _result(self, result: OrbitalResult) -> OrbitalResult:
        changes = self._texts(result, *_RESULT_TEXTS)
        if result.annotations:
            changes["annotations"] = self._values(result.annotations)
        return replace(result, **changes) if changes else result

    def _old_result(self, result: OrbitalResult) -> OrbitalResult:
        """A text in the caller's history belongs to an earlier turn, which may not be covered."""
        return self._result(result) if self.turns == "all" else replace(result, **_NO_CONTENT)

    def _model_call(self, call: ModelCall) -> ModelCall:
        return replace(
            call,
            messages=tuple(replace(m, content=self._text(m.content)) for m in call.messages or ()),
            calls=tuple(replace(c, arguments=self._values(c.arguments)) for c in call.calls or ()),
            **self._texts(call, "guidance", "text", "output"),
        )

    def _texts(self, record: object, *fields: str) -> dict[str, Any]:
        """The new text of each of these fields whose text must change."""
        return {
            field: captured
            for field in fields
            if (text := getattr(record, field)) is not None
            and (captured := self._text(text)) is not text
        }

    def _values(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        if not values:
            return FrozenDict()
        text, form = _payload.render(dict(values))
        if self.mode == "hash":  # The keys can hold content too, so the whole is hashed.
            return FrozenDict(hash=self._text(text))
        if form != "json":
            return FrozenDict(omitted="too deeply nested")
        if self._redactor is None and "\\u" not in text:  # JSON writes a NUL as an escape.
            return FrozenDict(_payload.loads(_payload.storable(text)))
        return FrozenDict(self._redacted(_payload.loads(text)))

    def _redacted(self, value: Any) -> Any:
        match value:
            case dict():
                return {self._text(key): self._redacted(item) for key, item in value.items()}
            case list():
                return [self._redacted(item) for item in value]
            case _:  # A number can be a card number, so the redactor sees numbers too.
                shown = self._text(str(value))
                return value if shown == str(value) else shown

    def _text(self, text: str) -> str:
        text = _payload.storable(text)
        if self.mode == "hash":
            return f"hmac:{hmac.digest(self._key, text.encode(), 'sha256')[:16].hex()}"
        if self._redactor is None:
            return text
        try:
            return str(self._redactor(text))
        except Exception as error:
            return f"[redactor failed: {type(error).__name__}]"
