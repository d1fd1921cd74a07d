"""A vault in a file.

A conversation is one row. Each operation is one transaction on a connection of its own, so threads
and forked processes share no connection.

Three things make erasure real. `secure_delete` overwrites freed pages with zeros. The file has a
rollback journal, because a write-ahead log keeps old pages. And each row has a page of padding
before its salt and values: SQLite moves the beginning of a row between pages and leaves stale
copies behind, but it never moves the overflow pages that hold the rest.
"""

from __future__ import annotations

import json
import os
import secrets
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from chatomon.errors import ChatomonConfigError
from chatomon.settings import Rule, has_settings, setting
from chatomon.vault.encryption import EncryptingVault
from chatomon.vault.errors import VaultError, clash

if TYPE_CHECKING:
    from sqlite3 import Connection

FILE_FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"chtv")
_PAGE_BYTES = 1024
_SCHEMA = (
    f"""CREATE TABLE conversations (
        scope TEXT NOT NULL PRIMARY KEY,
        expires REAL NOT NULL,
        format TEXT NOT NULL,
        padding BLOB NOT NULL DEFAULT (zeroblob({_PAGE_BYTES})),
        salt TEXT NOT NULL,
        entries TEXT NOT NULL
    )""",
    "CREATE INDEX conversations_by_expiry ON conversations (expires)",
    "CREATE INDEX conversations_by_format ON conversations (format)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FILE_FORMAT}",
)
_BUSY_SECONDS = 20
_GRACE = 0.001
"""Values are kept longer by this share of `ttl`, so that reads in quick succession write once."""
_ROTATION_BATCH = 200

# Threads queue on this lock, because SQLite's own waiting is polling. A fork waits for the lock
# too: a child that inherits an open connection would find the file locked for ever.
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Row(NamedTuple):
    """A row of the table `conversations`."""

    scope: str
    expires: float
    format: str
    salt: str
    entries: dict[str, str]
    """By placeholder, as the cipher of `format` wrote them."""


def _file(name: str, path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or str(path) in ("", ":memory:"):
        raise ChatomonConfigError(
            f"{name} must name a file, such as 'vault.db', not {path!r}. For no file, use "
            "MemoryVault()."
        )
    return Path(path).absolute()


@has_settings
class SQLiteVault(EncryptingVault):
    """For the threads and processes of one machine. Its values survive a restart or a crash.

    Raises:
        VaultError: if the file cannot be opened, is no vault, or is encrypted with another key.
    """

    path: Annotated[str | os.PathLike[str], Rule(_file, {"type": "string"})] = setting(
        "The vault's file. A missing file is created, readable only by its owner.",
        kw_only=False,
        in_config=False,
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        with self._transaction() as db:
            self._check_keys(db)

    def salt(self, scope: str) -> bytes:
        with self._transaction() as db:
            if (row := self._use(db, scope)) is None:
                _write(db, row := self._new_row(scope))
        return self._keyring.cipher_for(row.format).read_salt(scope, row.salt)

    def put(self, scope: str, entries: Mapping[str, str]) -> None:
        new = self._keyring.current.write(scope, entries)
        with self._transaction() as db:
            row = self._with_current_key(self._use(db, scope) or self._new_row(scope))
            if any(row.entries.get(placeholder, text) != text for placeholder, text in new.items()):
                raise clash()
            row.entries.update(new)
            if len(row.entries) > self.max_values:
                raise self.full()
            _write(db, row)

    def get(self, scope: str, wanted: Collection[str] | None = None) -> dict[str, str]:
        with self._transaction() as db:
            if (row := self._use(db, scope)) is None:
                return {}
        names = row.entries if wanted is None else row.entries.keys() & wanted
        stored = {placeholder: row.entries[placeholder] for placeholder in names}
        return self._keyring.cipher_for(row.format).read(scope, stored)

    def erase(self, scope: str) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM conversations WHERE scope = ?", [scope])

    def rotate(self) -> int:
        query = "SELECT scope FROM conversations WHERE scope > ? AND format != ? ORDER BY scope"
        changed, last_scope = 0, ""
        while True:
            with self._transaction() as db:
                arguments = [last_scope, self._keyring.current.format, _ROTATION_BATCH]
                scopes = [scope for (scope,) in db.execute(f"{query} LIMIT ?", arguments)]
                for row in filter(None, (_read(db, scope) for scope in scopes)):
                    _write(db, self._with_current_key(row))
            if not scopes:
                return changed
            changed, last_scope = changed + len(scopes), scopes[-1]

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        """The file, locked and without expired conversations. An exception undoes all changes."""
        import sqlite3

        try:
            with _lock:
                Path(self.path).touch(mode=0o600)
                connection = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
                with closing(connection) as db:
                    db.execute("PRAGMA secure_delete = ON")
                    db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
                    db.execute("BEGIN IMMEDIATE")
                    self._check_file(db)
                    db.execute("DELETE FROM conversations WHERE expires <= ?", [time()])
                    yield db
                    db.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            raise VaultError(f"The vault's file {self.path} cannot be used: {error}.") from error

    def _check_file(self, db: Connection) -> None:
        """Create the tables in an empty file, and refuse a file that is not in our format."""
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID:
            if db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise VaultError(
                    f"{self.path} is another program's database. Give the vault its own file."
                )
            for statement in _SCHEMA:
                db.execute(statement)
        elif version != FILE_FORMAT:
            raise VaultError(
                f"{self.path} is in format {version}: a later version of chatomon wrote it. "
                "Upgrade this worker."
            )

    def _check_keys(self, db: Connection) -> None:
        """Fail at start-up if the file has encrypted values and no key of ours opens any."""
        formats = db.execute("SELECT DISTINCT format FROM conversations WHERE format != '1'")
        encrypted = [format for (format,) in formats]
        if encrypted and self._keyring.by_format.keys().isdisjoint(encrypted):
            self._keyring.cipher_for(encrypted[0])

    def _use(self, db: Connection, scope: str) -> _Row | None:
        """The conversation, if it exists. This puts off its expiry."""
        if (row := _read(db, scope)) is None:
            return None
        self._keyring.cipher_for(row.format)  # A vault with the wrong key must change nothing.
        if not time() + self.ttl <= row.expires <= self._expiry():
            row = row._replace(expires=self._expiry())
            db.execute("UPDATE conversations SET expires = ? WHERE scope = ?", [row.expires, scope])
        return row

    def _new_row(self, scope: str) -> _Row:
        cipher = self._keyring.current
        salt = cipher.write_salt(scope, secrets.token_bytes(16))
        return _Row(scope, self._expiry(), cipher.format, salt, {})

    def _with_current_key(self, row: _Row) -> _Row:
        current = self._keyring.current.format
        if row.format == current:
            return row
        salt, entries = self._keyring.rewrite(row.scope, row.format, row.salt, row.entries)
        return row._replace(format=current, salt=salt, entries=entries)

    def _expiry(self) -> float:
        return time() + self.ttl * (1 + _GRACE)


def _read(db: Connection, scope: str) -> _Row | None:
    query = "SELECT expires, format, salt, entries FROM conversations WHERE scope = ?"
    if (columns := db.execute(query, [scope]).fetchone()) is None:
        return None
    expires, format, salt, entries = columns
    return _Row(scope, expires, format, salt, json.loads(entries))


def _write(db: Connection, row: _Row) -> None:
    db.execute(
        "REPLACE INTO conversations (scope, expires, format, salt, entries) VALUES (?, ?, ?, ?, ?)",
        [row.scope, row.expires, row.format, row.salt, json.dumps(row.entries)],
    )
