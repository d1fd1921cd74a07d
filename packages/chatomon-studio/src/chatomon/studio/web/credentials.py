"""Finds the credentials that the user's code holds, so that they can be kept from the page.

A key that is set in code may have any shape, so it is known by the name under which it is kept:
an attribute of a provider's client, a header, or a variable of the user's own. Under any other
name, it is known only once an error quotes it, and only if it looks random.
"""

import re
import sysconfig
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import chatomon

_CREDENTIAL = re.compile(
    r"(api|access|account|private|secret|subscription)[-_]?key"
    r"|secret|passw|credential|authorization|token$",
    re.I,
)
_CREDENTIAL_IN_USERS_CODE = re.compile(rf"{_CREDENTIAL.pattern}|key$", re.I)
"""Libraries name many things `key` that are no secret."""
_KEY_LIKE = re.compile(r"(?=\S*\d)\S{8,}|\S{12,}")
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
        if len(words) in (1, 2) and _KEY_LIKE.fullmatch(words[-1]):  # After "Bearer".
            yield words[-1]


def random_words_from_code(error: BaseException) -> set[str]:
    """The words of an error that look random, and that a global or a literal of the user holds.

    Local variables are left out, since they hold a tool's arguments, such as a parcel's number.
    """
    words = _LONG_WORD.findall(str(error))
    random = {w for w in words if len(_LETTER_BESIDE_DIGIT.findall(w)) >= _FEWEST_IF_RANDOM}
    if not random:
        return random
    code = [(frame.f_globals, frame.f_code.co_consts) for frame in _users_frames(error)]
    held = (word for _, text, _ in _texts(code) for word in _LONG_WORD.findall(text))
    return random.intersection(held)


def _users_frames(error: BaseException) -> list[FrameType]:
    frames = traceback.walk_tb(error.__traceback__)
    return [frame for frame, _ in frames if is_users_code(frame.f_code.co_filename)]


def _texts(root: object) -> Iterator[Named]:
    """The texts that can be reached from an object, the nearest first."""
    waiting, seen = deque([root]), {id(root)}
    kept = [root]  # An id is unique only while its object lives.
    while waiting and len(seen) < _MOST_OBJECTS:
        for name, value, pattern in _contents(waiting.popleft()):
            if type(value) is str:
                yield name, value, pattern
            elif id(value) not in seen:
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
