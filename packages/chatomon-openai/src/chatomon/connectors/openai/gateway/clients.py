"""Who may send requests: the holders of client keys, or else the programs on this machine."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from chatomon.connectors.openai.gateway.errors import HTTPError
from chatomon.errors import ChatomonConfigError

SHORTEST_KEY = 16
_KEY = re.compile(rf"[!-~]{{{SHORTEST_KEY},}}")
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Client:
    name: str
    """Vault entries and cached decisions belong to this name."""
    tenant: str | None


def local_client(headers: Mapping[str, str]) -> Client:
    """The one client of a gateway without keys. A web page in a local browser is refused."""
    # A page can point its own host name at loopback. It then counts as the same origin.
    is_renamed = not _LOOPBACK_HOST.fullmatch(headers.get("host", ""))
    if is_renamed or "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise HTTPError(
            403,
            "not_a_local_program",
            "Without --keys, the gateway answers no web page, and only under the names "
            "localhost, 127.0.0.1 and [::1].",
        )
    return Client("local", None)


class ClientKeys:
    """The clients of a keys file, which has a TOML table for each. No error quotes a key."""

    def __init__(self, path: Path) -> None:
        self._by_digest: dict[bytes, Client] = {}
        try:
            tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            for position, (name, table) in enumerate(tables.items(), 1):
                self._add(position, name, table)
        except tomllib.TOMLDecodeError as error:
            raise ChatomonConfigError(f"{path} is not TOML: {error}.") from None
        except ValueError as error:
            raise ChatomonConfigError(f"{path}: {error}.") from None

    def _add(self, position: int, name: str, table: object) -> None:
        if not isinstance(table, dict):  # The name may then be a key.
            raise ValueError(f'entry {position} is no table. Write [name], and then key = "..."')
        if table.keys() - {"key", "tenant"}:
            raise ValueError(f"[{name}] has a setting other than key and tenant")
        keys, tenant = table.get("key"), table.get("tenant", name)
        if not isinstance(tenant, str) or not tenant:
            raise ValueError(f"the tenant of [{name}] must be a name in quotes")
        for key in keys if isinstance(keys, list) else [keys]:
            if not isinstance(key, str) or not _KEY.fullmatch(key):
                raise ValueError(
                    f"[{name}] needs a key of at least {SHORTEST_KEY} ASCII characters, "
                    "without spaces"
                )
            owner = self._by_digest.setdefault(_digest(key), Client(name, tenant))
            if owner.name != name:
                raise ValueError(f"[{name}] has the same key as [{owner.name}]")

    def client(self, headers: Mapping[str, str]) -> Client:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        # The time that a lookup by digest takes tells nothing about a key.
        if scheme.lower() == "bearer" and (client := self._by_digest.get(_digest(key.strip()))):
            return client
        raise HTTPError(
            401,
            "invalid_api_key",
            "Send one of the gateway's client keys, as Authorization: Bearer KEY.",
            headers=[(b"www-authenticate", b"Bearer")],
        )


def _digest(key: str) -> bytes:
    return sha256(key.encode()).digest()
