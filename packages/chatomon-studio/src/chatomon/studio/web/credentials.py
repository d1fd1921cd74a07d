"""Finds the credentials that the user's code holds, so that they can be kept from the page.

A key that is set in code may have any shape, so it is known by the name under which it is kept:
an attribute of a provider's client, a header, or a variable of the user's own.
"""

import re
import sysconfig
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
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
_MOST_OBJECTS = 30_000
_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), *chatomon.__path__)

Named = tuple[str, Any, re.Pattern[str]]
"""A value with its name, and the pattern for the names of credentials where the value is kept."""


def is_users_code(filename: str) -> bool:
    return not (filename.startswith((*_LIBRARIES, "<")) or "site-packages" in filename)


def credentials_in(root: object) -> Iterator[str]:
    """The credentials in an object, and in the nearest objects that can be reached from it."""
    waiting, seen = deque([root]), {id(root)}
    kept = [root]  # An id is unique only while its object lives.
    while waiting and len(seen) < _MOST_OBJECTS:
        for name, value, pattern in _contents(waiting.popleft()):
            if type(value) is str:
                words = value.split() if pattern.search(name) else []
                if len(words) in (1, 2) and _KEY_LIKE.fullmatch(words[-1]):  # After "Bearer".
                    yield words[-1]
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
        for frame, _ in traceback.walk_tb(holder.__traceback__):
            if is_users_code(frame.f_code.co_filename):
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
