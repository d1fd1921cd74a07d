"""Says in plain sentences what an orbital does, for a reader who knows no Python.

Each built-in has a function that puts its main settings into words. Any other setting that differs
from its default is listed afterwards, so a new setting can never go unmentioned.
"""

import inspect
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from chatomon import Orbital
from chatomon.engine.plan import Check
from chatomon.policy import arguments, keys
from chatomon.policy.conditions import Predicate
from chatomon.schemas import Side
from chatomon.settings import settings_of

_MOST_ITEMS = 12
_PERSONAL_DATA = {
    "EMAIL": "email addresses",
    "PHONE": "phone numbers",
    "CREDIT_CARD": "card numbers",
    "IBAN": "IBANs",
    "IP": "IP addresses",
    "US_SSN": "US social security numbers",
    "DATE_OF_BIRTH": "dates of birth",
    "PERSON": "names",
    "ADDRESS": "street addresses",
}

OPTIONS: Mapping[str, Callable[[Any], str | None]] = {
    "instructions": lambda text: f"The model is told: {_said(text)}" if text else None,
    "refusal": lambda text: f"A block with no reply of its own gets: {_said(text)}",
    "error_reply": lambda text: f"If a check fails, the turn ends with: {_said(text)}",
    "max_retries": lambda most: f"A blocked reply is rewritten at most {_count(most, 'time')}.",
    "capture_content": {
        "none": "Reports hold no texts.",
        "hash": "Reports hold hashes of the texts.",
        "full": "Reports hold the texts themselves.",
    }.get,
    "capture_turns": {"unanswered": "That is so only for turns that were not answered."}.get,
    "check_history": {False: "History that the caller passes in is not checked."}.get,
    "report_metadata": lambda keys: f"Reports hold the metadata {_listed(keys)}." if keys else None,
}
"""The sentence for each of an atom's main options."""


def of_check(check: Check, side: Side) -> str:
    orbital = check.orbital
    settings = _Settings(orbital)
    kind = next((k for k, cls in keys.built_ins().items() if type(orbital) is cls), None)
    said = [_MAIN[kind](settings, side) if kind in _MAIN else _summary(orbital)]
    if check.shadow:
        said.insert(0, "(Shadow: only records what it would do.)")
    if "reply" in settings_of(type(orbital)) and (reply := _reply(settings, kind, side)):
        said.append(f"The user is then told: {_said(reply)}")
    if settings.on_error == "allow":
        said.append("If this check fails, the text passes.")
    said += map(_condition, check.conditions)
    if check.by_sentence and side == "output":
        said.append("A streamed reply is sent sentence by sentence, as each passes.")
    if others := list(settings.unmentioned()):
        said.append(f"Other settings: {'; '.join(others)}.")
    return " ".join(said)


class _Settings:
    """An orbital's settings, which notes those that a sentence has read."""

    def __init__(self, orbital: Orbital) -> None:
        self._orbital, self._read = orbital, {"name", "function", "calls_model"}

    def __getattr__(self, name: str) -> Any:
        self._read.add(name)
        return getattr(self._orbital, name)

    def unmentioned(self) -> Iterator[str]:
        for name, declared in settings_of(type(self._orbital)).items():
            value = getattr(self._orbital, name)
            if name in self._read or value == declared.default:
                continue
            if value in ((), [], {}) and not declared.default:
                continue
            if declared.secret or declared.code_only or callable(value):
                yield f"{name} is set"
            else:
                yield f"{name} is {json.dumps(declared.describe(value), ensure_ascii=False)}"


def _summary(orbital: Orbital) -> str:
    """The first line of the docstring of an application's own orbital."""
    own = inspect.cleandoc(orbital.__doc__ or "").partition("\n")[0]
    return own or "A check in the application's code."


def _reply(settings: _Settings, kind: str | None, side: Side) -> object:
    """The orbital's reply, if a user ever gets it for this side."""
    reply = settings.reply
    if kind in ("message_length", "harm", "injection", "classifier"):
        return reply if side == "input" else None
    if kind == "judge":
        return reply if side == "input" or settings.guidance is None else None
    return None if getattr(settings, "action", None) == "mask" else reply


def _condition(predicate: object) -> str:
    if not isinstance(predicate, Predicate):
        return "It runs only if a condition in the application's code holds."
    condition = predicate.condition
    parts = [f"{key} is {_listed(among, 'or')}" for key, among in condition.metadata.items()]
    if condition.tool:
        parts.append(f"the tool is {_listed(condition.tool, 'or')}")
    parts += [f"{name} scores above {least:g}" for name, least in condition.score_above.items()]
    if condition.function:
        parts.append(f"{getattr(condition.function, '__name__', 'a function')} says so")
    return f"It {'is skipped' if predicate.is_unless else 'runs only'} if {' and '.join(parts)}."


def _said(text: object) -> str:
    return f'"{" ".join(text.split())}"' if isinstance(text, str) else "a text chosen in code."


def _count(number: int, unit: str) -> str:
    return f"{number:,} {unit}{'s' * (number != 1)}"


def _listed(items: Collection[str], last_word: str = "and") -> str:
    shown = [" ".join(item.split()) for item in items]
    return f"{', '.join(shown[:-1])} {last_word} {shown[-1]}" if shown[1:] else "".join(shown)


def _some(texts: Sequence[str], last_word: str = "and") -> str:
    """The beginning of a list that may be long, in quotes."""
    more = [f"{len(texts) - _MOST_ITEMS:,} more"] if len(texts) > _MOST_ITEMS else []
    return _listed([*map(_said, texts[:_MOST_ITEMS]), *more], last_word)


def _acts_on(orbital: _Settings, found: str, verb: str = "Masks") -> str:
    return f"{verb} {found}." if orbital.action == "mask" else f"Blocks texts with {found}."


def _pii(orbital: _Settings, _: Side) -> str:
    kinds = [words for kind, words in _PERSONAL_DATA.items() if kind in orbital.types]
    kinds += [kind for kind in orbital.types if kind not in _PERSONAL_DATA]
    kinds += [f"matches of {pattern}" for pattern in orbital.patterns.values()]
    kinds += [f"the field {name}" for name in orbital.fields]
    said = [_acts_on(orbital, _listed(kinds) or "what the application's recognizer finds")]
    if orbital.allow:
        said.append(f"It leaves {_count(len(orbital.allow), 'listed value')} alone.")
    if orbital.vault:
        said.append("A vault keeps the real values.")
    said += [f"The tool {tool} gets them in {_listed(to)}." for tool, to in orbital.reveal.items()]
    return " ".join(said)


def _words(orbital: _Settings, _: Side) -> str:
    last_word = "and" if orbital.action == "mask" else "or"
    return _acts_on(orbital, _some(orbital.words, last_word))


def _links(orbital: _Settings, _: Side) -> str:
    if callable(orbital.allow):
        return _acts_on(orbital, "links to domains that the application does not allow", "Removes")
    elsewhere = f"links that do not lead to {_listed(orbital.allow, 'or')}"
    return _acts_on(orbital, elsewhere if orbital.allow else "links of any kind", "Removes")


def _message_length(orbital: _Settings, side: Side) -> str:
    limits = ((orbital.max_words, "word"), (orbital.max_chars, "character"))
    over = _listed([_count(most, unit) for most, unit in limits if most], "or")
    if side == "input":
        return f"Blocks a message of more than {over}."
    return f"Has a reply of more than {over} rewritten."


def _injection(orbital: _Settings, side: Side) -> str:
    does = "Blocks attacks on the instructions" if side == "input" else "Removes planted commands"
    return f"{does}, from a score of {orbital.threshold:g}."


def _harm(orbital: _Settings, _: Side) -> str:
    kinds = _listed([category.replace("_", "-") for category in orbital.categories])
    return f"Blocks harmful content ({kinds}), from a score of {orbital.threshold:g}."


def _topic(orbital: _Settings, _: Side) -> str:
    said = f"Blocks messages that are unlike {_some(orbital.examples)}."
    if off_topic := orbital.counter_examples:
        said += f" Off topic: {_some(off_topic)}."
    return said if orbital.multilingual else f"{said} Only English is checked."


def _judge(orbital: _Settings, _: Side) -> str:
    rules = [_said(rule) for rule in orbital.policies.values()] or [_said(orbital.instructions)]
    model = "the application's model for it" if orbital.connector else "the agent's model"
    return f"Asks {model}, and blocks a text that breaks this: {' '.join(rules)}"


def _tool_policy(orbital: _Settings, _: Side) -> str:
    said = []
    if orbital.allow is not None:
        said.append(
            f"Allows only {_listed(orbital.allow)}." if orbital.allow else "Allows no tool."
        )
    if orbital.max_calls:
        said.append(f"Allows at most {_count(orbital.max_calls, 'call')} in a turn.")
    for tool, rule in orbital.arguments.items():
        if limits := arguments.limits_of(rule):
            wanted = " and ".join(f"{name} {_within(each)}" for name, each in limits.items())
            said.append(f"Allows {tool} only if {wanted}.")
        else:
            said.append(f"Allows {tool} only if its arguments pass a rule in code.")
    return " ".join(said)


def _within(limits: arguments.Limits) -> str:
    parts = (
        limits.min is not None and f"is at least {limits.min:,.15g}",
        limits.max is not None and f"is at most {limits.max:,.15g}",
        limits.one_of and f"is {_listed(limits.one_of, 'or')}",
        limits.max_chars and f"has at most {_count(limits.max_chars, 'character')}",
        limits.pattern and f"matches {limits.pattern}",
    )
    return " and ".join(part for part in parts if isinstance(part, str))


def _provenance(orbital: _Settings, _: Side) -> str:
    targets = _listed([f"{_listed(n, 'or')} of {t}" for t, n in orbital.arguments.items()], "or")
    trusted = f" It trusts the results of {_listed(orbital.trusted)}." if orbital.trusted else ""
    return f"Refuses a call whose {targets} came only from untrusted text.{trusted}"


_MAIN: Mapping[str | None, Callable[[_Settings, Side], str]] = {
    "classifier": lambda o, _: (
        f"Blocks texts that {o.model} labels {_listed(o.block, 'or')}, from a score of "
        f"{o.threshold:g}."
    ),
    "harm": _harm,
    "injection": _injection,
    "invisible_text": lambda o, _: _acts_on(o, "hidden characters", "Removes"),
    "judge": _judge,
    "links": _links,
    "message_length": _message_length,
    "pattern": lambda o, _: _acts_on(o, f"matches of {o.pattern}"),
    "pii": _pii,
    "prompt_leak": lambda o, _: f"Blocks {o.min_words} words in a row from the instructions.",
    "provenance": _provenance,
    "secrets": lambda o, _: _acts_on(o, "keys, tokens and passwords"),
    "tool_policy": _tool_policy,
    "topic": _topic,
    "turn_limit": lambda o, _: f"Ends the conversation after {_count(o.max_turns, 'message')}.",
    "words": _words,
}
