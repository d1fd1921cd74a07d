"""What every vault does, over four operations of its store."""

from abc import ABC, abstractmethod
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Collection,
    Generator,
    Iterable,
    Mapping,
)
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, ClassVar, Self, TypeVar, overload

from chatomon import blocking
from chatomon._threads import Workers
from chatomon.settings import Configurable, PositiveInt, Seconds, has_settings, setting
from chatomon.vault.errors import VaultError
from chatomon.vault.restore import Restorer
from chatomon.vault.scopes import Scopes
from chatomon.vault.tools import between_runs, revealing

T = TypeVar("T")
Tool = TypeVar("Tool", bound=Callable[..., Any])


@has_settings
class Vault(Configurable, ABC):
    """Keeps the values behind placeholders, apart for each conversation.

    For a store of your own, subclass it with `salt`, `put`, `get` and `erase`. These methods
    may block, and are called from many threads. A `scope` names one conversation. Every call but
    `erase` counts as a use of the scope, and should put off its expiry.
    """

    remote: ClassVar[bool] = True
    """Whether the store's operations wait, so that async callers need a worker thread."""

    ttl: Seconds = setting(
        "Seconds for which a conversation's values are kept after their last use.", default=86_400.0
    )
    max_values: PositiveInt = setting(
        "The most values in one conversation. A text that brings more is refused.", default=10_000
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        self._workers = Workers()

    @abstractmethod
    def salt(self, scope: str) -> bytes:
        """The scope's random secret, made on first use. Callers that race get the same one."""

    @abstractmethod
    def put(self, scope: str, entries: Mapping[str, str]) -> None:
        """Add values by placeholder, all or none.

        Raises:
            VaultError: if a placeholder has another value, or the scope would pass `max_values`.
        """

    @abstractmethod
    def get(self, scope: str, wanted: Collection[str] | None = None) -> dict[str, str]:
        """The values of those wanted placeholders that the scope has, or of all."""

    @abstractmethod
    def erase(self, scope: str) -> None:
        """Remove the scope's values and its salt."""

    @overload
    def reveal(self, tool: Tool, /, *, only: Iterable[str] | None = None) -> Tool: ...
    @overload
    def reveal(self, /, *, only: Iterable[str] | None = None) -> Callable[[Tool], Tool]: ...
    def reveal(self, tool: Any = None, /, *, only: Iterable[str] | None = None) -> Any:
        """Decorate a tool's function, so that it is given real values for placeholders.

        The conversation's values are masked again in what the function returns or raises. If a
        placeholder is unknown, the function does not run, and the tool's result says why.

        Args:
            only: The parameters that get real values. By default, all that hold plain data.
        """
        decorate = partial(revealing, self, only=only)
        return decorate if tool is None else decorate(tool)

    @staticmethod
    def in_conversation(
        conversation_id: str, *, user_id: str | None = None, tenant: str | None = None
    ) -> AbstractContextManager[None]:
        """A `with` block in which you run tools with `@vault.reveal` yourself, between two runs.

        Args:
            user_id: The conversation's user, if its runs have one.
            tenant: The conversation's tenant, if the atom has tenants.
        """
        return between_runs(conversation_id, user_id, tenant)

    async def restore(
        self,
        text: str,
        conversation_id: str | None,
        *,
        turn_id: str | None = None,
        user_id: str | None = None,
        tenant: str | None = None,
    ) -> str:
        """The text with real values, for display. An unknown placeholder stays as it is.

        Args:
            turn_id: From the report of a turn that had no conversation id.
            user_id: The conversation's user, in a framework that has users. It can be left out
                while only one user has a conversation with this id.
            tenant: The conversation's tenant, if the atom has tenants. It can be left out while
                only one tenant has a conversation with this id.
        """
        scopes = Scopes(self, conversation_id, turn_id, user_id, tenant)
        return await Restorer(self, scopes).finish(text)

    async def restore_stream(
        self,
        chunks: AsyncIterable[str],
        conversation_id: str | None,
        *,
        turn_id: str | None = None,
        user_id: str | None = None,
        tenant: str | None = None,
    ) -> AsyncGenerator[str, None]:
        """`restore` for a stream, however its chunks cut the placeholders."""
        restorer = Restorer(self, Scopes(self, conversation_id, turn_id, user_id, tenant))
        async for chunk in chunks:
            if restored := await restorer.feed(chunk):
                yield restored
        if restored := await restorer.finish():
            yield restored

    async def forget(
        self, conversation_id: str, *, user_id: str | None = None, tenant: str | None = None
    ) -> None:
        """Erase a conversation's values. Its placeholders never resolve again.

        Args:
            user_id: As for `restore`.
            tenant: As for `restore`.
        """
        await self.call(Scopes(self, conversation_id, None, user_id, tenant).erase)

    def restore_sync(
        self,
        text: str,
        conversation_id: str | None,
        *,
        turn_id: str | None = None,
        user_id: str | None = None,
        tenant: str | None = None,
    ) -> str:
        return blocking.run(
            self.restore(text, conversation_id, turn_id=turn_id, user_id=user_id, tenant=tenant)
        )

    def restore_stream_sync(
        self,
        chunks: Iterable[str],
        conversation_id: str | None,
        *,
        turn_id: str | None = None,
        user_id: str | None = None,
        tenant: str | None = None,
    ) -> Generator[str, None, None]:
        restorer = Restorer(self, Scopes(self, conversation_id, turn_id, user_id, tenant))
        yield from filter(None, (blocking.run(restorer.feed(chunk)) for chunk in chunks))
        if restored := blocking.run(restorer.finish()):
            yield restored

    def forget_sync(
        self, conversation_id: str, *, user_id: str | None = None, tenant: str | None = None
    ) -> None:
        blocking.run(self.forget(conversation_id, user_id=user_id, tenant=tenant))

    async def call(self, operation: Callable[..., T], *args: Any) -> T:
        """Run an operation of the store without holding up an event loop."""
        if self.remote and not blocking.is_blocking():
            return await self._workers.run(operation, *args)
        return operation(*args)

    def full(self) -> VaultError:
        return VaultError(f"A conversation has more than max_values={self.max_values} values.")

    def __deepcopy__(self, _: object) -> Self:
        return self  # Frameworks copy agents, and a copy must find the same values.
