"""The conversation of one turn, and the views of it that orbitals get as `ctx.history`."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import chain, islice
from typing import Any

from chatomon.schemas import History, Message
from chatomon.schemas.conversation import user_turns


class Conversation:
    """The trusted messages, which are converted only on demand, then those that this run checks."""

    def __init__(self, trusted: Sequence[Message]) -> None:
        self.trusted = trusted
        self.given: list[Message] = []
        self._user_turns = [0]
        """At index n, how many of the first n given messages are the user's."""
        self._digests: list[bytes] = []
        """At index n, a digest of the conversation before given message n."""

    def append(self, message: Message) -> None:
        self.given.append(message)
        self._user_turns.append(self._user_turns[-1] + (message.role == "user"))

    def replace(self, index: int, message: Message) -> None:
        if message is not self.given[index]:
            self.given[index] = message
            del self._digests[index + 1 :]

    def so_far(self) -> "Prefix":
        return Prefix(self, len(self.given))

    def user_turns(self, count: int) -> int:
        return user_turns(self.trusted) + self._user_turns[count]

    def digest(self, count: int) -> bytes:
        """Each digest builds on the one before, so that all of them together take linear time."""
        digests = self._digests
        if not digests:
            digests.append(b"")
            for message in self.trusted:
                digests[0] = _digest(digests[0], message)
        for message in self.given[len(digests) - 1 : count]:
            digests.append(_digest(digests[-1], message))
        return digests[count]


class Prefix(History):
    """The conversation before one of its given messages. Making a prefix copies nothing."""

    def __init__(self, conversation: Conversation, count: int) -> None:
        super().__init__(tuple)  # Nothing is loaded: each method reads the conversation.
        self._conversation, self._count = conversation, count

    def __len__(self) -> int:
        return len(self._conversation.trusted) + self._count

    def __iter__(self) -> Iterator[Message]:
        return chain(self._conversation.trusted, islice(self._conversation.given, self._count))

    def __getitem__(self, index: Any) -> Any:
        positions = range(len(self))[index]
        if isinstance(positions, range):
            return tuple(map(self._at, positions))
        return self._at(positions)

    def _at(self, position: int) -> Message:
        trusted = self._conversation.trusted
        if position < len(trusted):
            return trusted[position]
        return self._conversation.given[position - len(trusted)]

    def user_turns(self) -> int:
        return self._conversation.user_turns(self._count)

    def digest(self) -> bytes:
        return self._conversation.digest(self._count)


def _digest(before: bytes, message: Message) -> bytes:
    written = ascii((message.role, message.content, message.attachments)).encode()
    return blake2b(before + written, digest_size=16).digest()
