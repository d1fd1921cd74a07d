"""Turns the policy file into the guard through which requests are run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from chatomon import Atom, ChatomonConfigError
from chatomon.audit import JsonLinesSink
from chatomon.connectors.base import Connector, Guard
from chatomon.connectors.openai.gateway.clients import Client
from chatomon.connectors.openai.gateway.settings import Settings
from chatomon.connectors.openai.gateway.upstream import Endpoint, UpstreamCalls
from chatomon.connectors.openai.protocol import ask
from chatomon.policy import Policy
from chatomon.schemas import Draft, Message, Question
from chatomon.vault import MemoryVault, RedisVault, SQLiteVault, Vault

VAULT_KEY_VARIABLE = "CHATOMON_VAULT_KEY"
_PARTS = ("orbitals", "vault", "objects")
"""The keywords of `Atom.from_policy` with which the file is read."""


class GatewayConnector(Connector[Guard]):
    """Builds no agent: the gateway runs each request on the guard itself.

    `model` is the upstream's model that judges ask. Without it, they ask each request's own.
    """

    sends_tenant_instructions = True

    def __init__(self, endpoint: Endpoint, model: str | None) -> None:
        super().__init__(turn_metadata=_metadata_of)
        self._endpoint, self._model = endpoint, model

    def for_request(self, body: object) -> "GatewayConnector":
        """The connector that answers `ctx.ask` in this request."""
        match body:
            case {"model": str(model)} if not self._model:
                return GatewayConnector(self._endpoint, model)
        return self

    def build(self, guard: Guard) -> Guard:
        return guard

    async def ask(self, question: Question) -> Draft:
        return await ask(UpstreamCalls(self._endpoint), self._model or "", question)

    def chat(
        self, agent: Guard, conversation_id: str | None = None, history: Sequence[Message] = ()
    ) -> NoReturn:
        raise ChatomonConfigError("Talk to a gateway over HTTP, with any OpenAI client.")


def _metadata_of(client: Client) -> dict[str, str]:
    return {"client": client.name} | ({"tenant": client.tenant} if client.tenant else {})


class PolicyLoader:
    """Holds what must outlive each version of the file, such as the vault."""

    def __init__(self, settings: Settings, endpoint: Endpoint) -> None:
        self._settings = settings
        self._keywords = keywords = dict(settings.app() if settings.app else {})
        for name, option in ("on_turn", "reports"), ("vault", "vault"):
            if keywords.get(name) and getattr(settings, option):
                raise ChatomonConfigError(f"--app gives {name} already. Leave out --{option}.")
        keywords["connector"] = GatewayConnector(endpoint, settings.judge_model)
        if settings.reports:
            keywords["on_turn"] = JsonLinesSink(settings.reports)
        self._parts = {name: keywords.pop(name) for name in _PARTS if name in keywords}
        self._vault = self._parts.get("vault") or _open_vault(settings.vault)
        self._policy: Policy | None = None

    def load(self, path: Path) -> Guard:
        if self._policy:
            policy = self._policy.reread()
        else:
            policy = Policy.read(path, **self._parts, spare_vault=self._vault)
        atom: Atom[Guard] = Atom.from_policy(policy, **self._keywords)
        if self._settings.keys:
            atom = _reporting_the_client(atom)
        elif atom.tenants:
            raise ChatomonConfigError(
                f"{path} has tenants, and a client's key chooses its tenant. Add --keys."
            )
        is_in_memory = isinstance(self._vault, MemoryVault)
        if self._settings.workers > 1 and is_in_memory and _masks_reversibly(atom):
            raise ChatomonConfigError(
                f"{path} needs a vault, and a vault in memory serves only one process. For "
                "several workers, give --vault a SQLite file or a Redis URL."
            )
        guard = atom.build()
        self._policy = policy
        return guard


def _open_vault(place: str | None) -> Vault:
    if place is None:
        return MemoryVault()
    key = os.environ.get(VAULT_KEY_VARIABLE) or None
    return RedisVault(place, key=key) if "://" in place else SQLiteVault(place, key=key)


def _masks_reversibly(atom: Atom[Guard]) -> bool:
    engine = atom.engine()
    return any(setup.keepers for setup in (engine, *engine.tenants.values()))


def _reporting_the_client(atom: Atom[Guard]) -> Atom[Guard]:
    def with_client(keywords: Mapping[str, Any]) -> dict[str, Any]:
        reported = keywords.get("report_metadata", atom.report_metadata)
        return {**keywords, "report_metadata": tuple(dict.fromkeys(("client", *reported)))}

    tenants = {tenant: with_client(keywords) for tenant, keywords in atom.tenants.items()}
    return replace(atom, tenants=tenants, **with_client({}))
