"""Which scopes of a store hold a conversation's values.

| Scope | Holds the values of |
|---|---|
| `conversation:<id>` | A conversation whose id is unique. |
| `user:<owner>:<id>` | A conversation whose id is unique only for each user, or each tenant. |
| `turn:<id>` | A turn without a conversation id. |

An owner is the hash of the user, followed by `@` and the hash of the tenant if there is one.
`conversation:<id>` records the first owner of that id, and whether there is a second. So a caller
that names no user or no tenant is served while only one owner can be meant. Values that were stored
there with no owner belong to every owner of the id.
"""

from collections.abc import Collection
from hashlib import sha256

from chatomon.errors import ChatomonConfigError
from chatomon.vault.errors import VaultError
from chatomon.vault.store import Store

SCOPE_KINDS = ("conversation:", "user:", "turn:")

# These are stored like values, under names that no placeholder has.
_FIRST_OWNER, _MORE_USERS, _MORE_TENANTS = _RECORDS = (
    "[first user]",
    "[more users]",
    "[more tenants]",
)


class Scopes:
    """The scopes of one conversation. The methods block, so run them with `Vault.call`."""

    def __init__(
        self,
        vault: Store,
        conversation_id: str | None,
        turn_id: str | None,
        user_id: str | None,
        tenant: str | None = None,
    ) -> None:
        self._vault, self._conversation_id = vault, conversation_id
        self._user = self._tenant = ""
        self.has_id = conversation_id not in (None, "")
        if self.has_id:
            self._common = f"conversation:{conversation_id}"
            self._user, self._tenant = _hash(user_id), _hash(tenant)
        elif turn_id:
            self._common = f"turn:{turn_id}"
        else:
            raise ChatomonConfigError(
                "A vault needs the conversation's id. For a turn that had none, pass the turn_id "
                "of its report."
            )
        self._owner = _owner(self._user, self._tenant)
        self.own = self._scope_of(self._owner) if self._owner else self._common
        """Where new values go."""

    def read_for_turn(self) -> dict[str, str]:
        """All values, by placeholder. This records the owner, and puts off the values' expiry."""
        records, values = self._read_common(None)
        if self._owner:
            self._record_owner(records)
        for owner in _with_earlier_name(self._owner, records):
            values |= self._vault.get(self._scope_of(owner))
        return values

    def read_for_display(self, wanted: Collection[str]) -> dict[str, str]:
        records, values = self._read_common([*wanted, *_RECORDS])
        for owner in _with_earlier_name(self._meant_owner(records), records):
            values |= self._vault.get(self._scope_of(owner), wanted)
        return values

    def erase(self) -> None:
        records, values = self._read_common(None)
        owners = _with_earlier_name(self._meant_owner(records), records)
        for owner in owners:
            self._vault.erase(self._scope_of(owner))
        has_others = _MORE_USERS in records or _MORE_TENANTS in records
        has_others |= _FIRST_OWNER in records and records[_FIRST_OWNER] not in owners
        if values or not has_others:
            self._vault.erase(self._common)
            if has_others:
                self._vault.put(self._common, records)

    def _scope_of(self, owner: str) -> str:
        return f"user:{owner}:{self._conversation_id}"

    def _read_common(self, wanted: Collection[str] | None) -> tuple[dict[str, str], dict[str, str]]:
        """The records of owners, and the values."""
        values = dict(self._vault.get(self._common, wanted))
        return {name: values.pop(name) for name in _RECORDS if name in values}, values

    def _record_owner(self, records: dict[str, str]) -> None:
        if _FIRST_OWNER not in records:
            try:
                self._vault.put(self._common, {_FIRST_OWNER: self._owner})
                return
            except VaultError:
                records, _ = self._read_common(_RECORDS)
                if _FIRST_OWNER not in records:  # No other owner won a race, so the store failed.
                    raise
        first_user, _, first_tenant = records[_FIRST_OWNER].partition("@")
        differs = {_MORE_USERS: first_user != self._user}
        differs[_MORE_TENANTS] = first_tenant != self._tenant
        if news := {name: "yes" for name in differs if differs[name] and name not in records}:
            self._vault.put(self._common, news)

    def _meant_owner(self, records: dict[str, str]) -> str:
        """The owner, with whatever the caller has left out taken from the records."""
        if not self._user and _MORE_USERS in records:
            raise ChatomonConfigError(
                "Several users have a conversation with this id. Pass user_id= to say whose "
                "values you mean."
            )
        if not self._tenant and _MORE_TENANTS in records:
            raise ChatomonConfigError(
                "Several tenants have a conversation with this id. Pass tenant= to say whose "
                "values you mean."
            )
        first_user, _, first_tenant = records.get(_FIRST_OWNER, "").partition("@")
        return _owner(self._user or first_user, self._tenant or first_tenant)


def _hash(name: object) -> str:
    """A user's id may itself be an email address."""
    if name is None:
        return ""
    return sha256(str(name).encode(errors="surrogatepass")).hexdigest()[:32]


def _owner(user: str, tenant: str) -> str:
    return f"{user}@{tenant}" if tenant else user


def _with_earlier_name(owner: str, records: dict[str, str]) -> list[str]:
    """The owner, if any. A user who began before the atom had tenants has a second name."""
    user, _, tenant = owner.partition("@")
    if user and tenant and records.get(_FIRST_OWNER) == user:
        return [user, owner]
    return [owner] if owner else []
