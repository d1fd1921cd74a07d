"""What a policy file can hold. An orbital's keys are the settings that its class declares."""

import inspect
from collections.abc import Iterable, Mapping
from functools import cache

from chatomon import orbitals
from chatomon.audit.capture import CaptureContent, CaptureTurns
from chatomon.engine import wording
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.base import Orbital
from chatomon.settings import Configurable, Count, Setting, Text, Texts, setting, settings_of

VERSION = 1
PARALLEL = "parallel"
VAULT = "vault"
"""The setting that takes the application's vault. In a file it is `true` or `false`."""

CONDITIONS = {
    "when": "Run the orbital only if all of this holds.",
    "unless": "Skip the orbital if all of this holds.",
}


class Options(Configurable):
    """The keywords of `Atom` that are data. A tenant can change each."""

    instructions: Text | None = setting("The system text for the model.", default=None)
    refusal: Text = setting(
        "What the user is told of a block that has no reply of its own.", default=wording.REFUSAL
    )
    error_reply: Text = setting(
        "What the user is told when a check fails or times out.", default=wording.ERROR_REPLY
    )
    placeholder: Text = setting(
        "What is stored in the place of a blocked message.", default=wording.PLACEHOLDER
    )
    max_retries: Count = setting("The most rewrites in one turn.", default=2)
    check_history: bool = setting(
        "Whether history that the caller passes in goes through the input chain.", default=True
    )
    capture_content: CaptureContent = setting(
        "Whether reports hold texts, keyed hashes of them, or neither.", default="none"
    )
    capture_turns: CaptureTurns = setting("Which turns' reports hold content.", default="all")
    report_metadata: Texts = setting("The keys of the metadata to copy into reports.", default=())


class Switches(Configurable):
    """How an orbital runs. These stand in its entry, or at one of its places in a chain."""

    enabled: bool = setting("Set it to false to switch the orbital off.", default=True)
    shadow: bool = setting(
        "Whether the orbital only records what it would have done.", default=False
    )
    by_sentence: bool = setting(
        "Whether a streamed reply is checked, and sent, sentence by sentence.", default=False
    )


GROUP_KEYS = (*settings_of(Switches), *CONDITIONS)


@cache
def built_ins() -> Mapping[str, type[Orbital]]:
    """The built-in orbitals by their `type` in a file."""
    exported = (getattr(orbitals, name) for name in dir(orbitals))
    return {
        cls.default_name(): cls
        for cls in exported
        if inspect.isclass(cls) and issubclass(cls, Orbital) and not inspect.isabstract(cls)
    }


def types_with(own: Iterable[type[Orbital]]) -> dict[str, type[Orbital]]:
    """The built-in types, and the application's own classes."""
    types = dict(built_ins())
    for cls in own:
        if taken := settings_of(cls).keys() & {"type", *GROUP_KEYS}:
            raise ChatomonConfigError(
                f"{cls.__name__} has a setting {min(taken)!r}, which means something else in a "
                "policy file. Rename the setting, or pass an instance."
            )
        if types.setdefault(cls.default_name(), cls) is not cls:
            raise ChatomonConfigError(
                f"Two types are named {cls.default_name()!r}. Rename the class {cls.__name__}."
            )
    return types


def settings_in_file(cls: type[Orbital]) -> dict[str, Setting]:
    """An orbital's name is the key of its entry, and so is no setting there."""
    return {name: each for name, each in settings_of(cls).items() if name != "name"}
