"""The encoder's output for each sentence, kept on disk so that a second run takes minutes."""

import sqlite3
from pathlib import Path

import numpy as np

from chatomon.orbitals.local import download, features
from chatomon.orbitals.local.encoder import Encoder, Token


class Cache:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.encoder = Encoder(download.source())
        self._db = sqlite3.connect(folder / "encoder.db", timeout=600, isolation_level=None)
        self._db.executescript(
            """PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;
            CREATE TABLE IF NOT EXISTS summaries (tokens BLOB PRIMARY KEY, value BLOB);
            CREATE TABLE IF NOT EXISTS states (tokens BLOB PRIMARY KEY, value BLOB);"""
        )

    def summary(self, sentence: str) -> np.ndarray:
        return self._get("summaries", self.encoder.tokens(sentence))

    def states(self, tokens: list[Token]) -> np.ndarray:
        return self._get("states", tokens).reshape(len(tokens), -1)

    def _get(self, table: str, tokens: list[Token]) -> np.ndarray:
        key = np.array([token.id for token in tokens], dtype=np.int32).tobytes()
        if row := self._db.execute(f"SELECT value FROM {table} WHERE tokens=?", [key]).fetchone():
            return np.frombuffer(row[0], dtype=np.float16)
        [states] = self.encoder.states([tokens])
        values = {"states": states, "summaries": features.summary(states)}
        for name in {table, "summaries"}:
            blob = values[name].astype(np.float16).tobytes()
            self._db.execute(f"INSERT OR IGNORE INTO {name} VALUES (?, ?)", [key, blob])
        return values[table].astype(np.float16).ravel()
