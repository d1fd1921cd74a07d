"""The model for a policy file on the command line, since the file itself names none."""

import os
from typing import Any

from chatomon.atom import Atom, Connects
from chatomon.connectors.function import FunctionConnector, Prompt
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals import JudgeOrbital
from chatomon.schemas import Draft, Question

_NAME_ONE = "Name one with --model, or pass a connector with --app."


def named(model: str | None, base_url: str | None) -> Connects[Any] | None:
    """The connector for `--model` and `--base-url`, if they are given."""
    if model is None:
        if base_url:
            raise ChatomonConfigError("--base-url needs --model, the name of a model there.")
        return None
    try:
        from openai import AsyncOpenAI

        from chatomon.connectors.openai import OpenAIConnector
    except ImportError:
        raise ChatomonConfigError("--model needs a client: pip install chatomon-openai") from None
    if base_url and not base_url.lower().startswith(("http://", "https://")):
        raise ChatomonConfigError("--base-url must begin with http:// or https://.")
    key = os.environ.get("OPENAI_API_KEY")
    if not (key or base_url or os.environ.get("OPENAI_BASE_URL")):
        raise ChatomonConfigError("Set OPENAI_API_KEY, or name another endpoint with --base-url.")
    # A local server needs no key, but the client insists on one.
    return OpenAIConnector(AsyncOpenAI(base_url=base_url, api_key=key or "none"), model=model)


class StandIn(FunctionConnector):
    """Repeats the last message, which shows what a model would have read."""

    sees_tools = True
    """The policy is meant for a real agent. Its tool orbitals stay idle, as no tool is called."""

    def __init__(self) -> None:
        super().__init__(_repeat)

    async def ask(self, question: Question) -> Draft:
        raise ChatomonConfigError(f"An orbital has asked a model, but there is none. {_NAME_ONE}")


def _repeat(prompt: Prompt) -> str:
    return f"The model would read: {prompt[-1].content}"


def require_model_for_judges(atom: Atom[Any]) -> None:
    if isinstance(atom.connector, StandIn):
        engine = atom.engine()
        for setup in (engine, *engine.tenants.values()):
            for name, orbital in setup.orbitals.items():
                if isinstance(orbital, JudgeOrbital) and orbital.connector is None:
                    raise ChatomonConfigError(f"The judge {name!r} needs a model. {_NAME_ONE}")
