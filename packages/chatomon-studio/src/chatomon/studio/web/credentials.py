"""Finds the credentials that the user's code holds, so that they can be kept from the page.

A key that is set in code may have any shape, so it is known by the name under which it is kept:
an attribute of a provider's client, a header, or a variable of the user's own. Under any other
name, it is known once an error quotes it. The terminal has the whole error, so a doubtful text
counts as a key.
"""

import re
import sys
import sysconfig
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import chatomon

_CREDENTIAL = re.compile(
    r"(api|access|account|private|secret|subscription)[-_]?key"
    r"|secret|passw|credential|authorization|token$",
    re.I,
)
_CREDENTIAL_IN_USERS_CODE = re.compile(rf"{_CREDENTIAL.pattern}|key$", re.I)
"""Libraries name many things `key` that are no secret."""
_HARMLESS_NAME = re.compile(
    r"^__|(?<![a-z])(model|deployment|host|region|version|name|file|folder|dir|path)s?$", re.I
)
_ADDRESS = re.compile(r"\w+://|[./~]*/")
KEY_LIKE = re.compile(r"(?=\S*\d)\S{8,}|\S{12,}")
_LONG_WORD = re.compile(r"[\w+-]{16,}", re.ASCII)
_LETTER_BESIDE_DIGIT = re.compile(r"(?=[a-z]\d|\d[a-z])", re.I)
_FEWEST_IF_RANDOM = 3
"""Of letters beside a digit. A name such as `gpt-4o-mini-2024-07-18` has fewer."""
_MOST_OBJECTS = 30_000
_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), *chatomon.__path__)

Named = tuple[str, Any, re.Pattern[str]]
"""A value with its name, and the pattern for the names of credentials where the value is kept."""


def is_users_code(filename: str) -> bool:
    return not (filename.startswith((*_LIBRARIES, "<")) or "site-packages" in filename)


def credentials_in(root: object) -> Iterator[str]:
    """The credentials in an object, and in the nearest objects that can be reached from it."""
    for name, text, pattern in _texts(root):
        words = text.split() if pattern.search(name) else []
        if len(words) in (1, 2) and KEY_LIKE.fullmatch(words[-1]):  # After "Bearer".
            yield words[-1]


def quoted_from_code(error: BaseException) -> set[str]:
    """The texts in an error that may be keys, and that a global or a literal of the user holds.

    Local variables are left out, since they hold a tool's arguments, such as a parcel's number.
    """
    frames, said = _users_frames(error), str(error)
    variables = [frame.f_globals for frame in frames]
    literals = [frame.f_code.co_consts for frame in frames]
    return {
        *_random_words(said, [variables, literals]),
        *_whole_values(said, variables),
        # A literal is more often the error's own message, or the name of a field.
        *(t for t in _whole_values(said, literals) if t != said and not t.isidentifier()),
    }


def _random_words(said: str, code: object) -> set[str]:
    """The words of an error that look random, and that stand within any text of the code."""
    words = _LONG_WORD.findall(said)
    random = {w for w in words if len(_LETTER_BESIDE_DIGIT.findall(w)) >= _FEWEST_IF_RANDOM}
    held = (word for _, text, _ in _texts(code) for word in _LONG_WORD.findall(text))
    return random.intersection(held) if random else random


def _whole_values(said: str, code: object) -> Iterator[str]:
    """The values in the user's own data that an error quotes, and that are as long as a key."""
    for name, text, _ in _texts(code, _is_users_data):
        is_harmless = _HARMLESS_NAME.search(name) or _ADDRESS.match(text)
        if KEY_LIKE.fullmatch(text) and text in said and not is_harmless:
            yield text


def _is_users_data(value: object) -> bool:
    if type(value) in (dict, list, tuple, SimpleNamespace):
        return True
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None)
    return bool(file and is_users_code(file))


def _users_frames(error: BaseException) -> list[FrameType]:
    frames = traceback.walk_tb(error.__traceback__)
    return [frame for frame, _ in frames if is_users_code(frame.f_code.co_filename)]


def _texts(root: object, enters: Callable[[object], bool] = lambda _: True) -> Iterator[Named]:
    """The texts that can be reached from an object, the nearest first."""
    waiting, seen = deque([root]), {id(root)}
    kept = [root]  # An id is unique only while its object lives.
    while waiting and len(seen) < _MOST_OBJECTS:
        for name, value, pattern in _contents(waiting.popleft()):
            if type(value) is str:
                yield name, value, pattern
            elif id(value) not in seen and enters(value):
                seen.add(id(value))
                kept.append(value)
                waiting.append(value)


def _contents(holder: Any) -> Iterator[Named]:
    """What an object refers to. No property is read, since a lazy one may open a client."""
    kind = type(holder)
    if issubclass(kind, type | ModuleType):
        return
    if issubclass(kind, dict):
        yield from _named(holder)
    elif kind in (list, tuple):
        yield from (("", item, _CREDENTIAL) for item in list(holder))
    elif kind is MethodType:
        yield from _named({"self": holder.__self__, "function": holder.__func__})
    elif kind is FunctionType:
        yield from _variables(holder)
    elif issubclass(kind, BaseException):
        yield from _named({"cause": holder.__cause__, "context": holder.__context__})
        for frame in _users_frames(holder):
            yield from _named({**frame.f_globals, **frame.f_locals}, _CREDENTIAL_IN_USERS_CODE)
    for attribute in ("__dict__", "__pydantic_private__"):
        with suppress(AttributeError, TypeError):
            yield from _named(object.__getattribute__(holder, attribute))


def _variables(function: FunctionType) -> Iterator[Named]:
    """The variables that a function has closed over and, in the user's code, its globals."""
    code = function.__code__
    is_users = is_users_code(code.co_filename)
    variables = dict(function.__globals__) if is_users else {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            variables[name] = cell.cell_contents
    return _named(variables, _CREDENTIAL_IN_USERS_CODE if is_users else _CREDENTIAL)


def _named(values: dict[Any, Any], pattern: re.Pattern[str] = _CREDENTIAL) -> Iterator[Named]:
    for name, value in list(dict.items(values)):
        if name != "__builtins__":
            yield name if type(name) is str else "", value, pattern
