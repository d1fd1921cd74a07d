"""The orbital."""

import inspect
import re
from collections.abc import Callable, Iterable
from copy import copy
from functools import lru_cache
from typing import Any

from chatomon import settings
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.fingerprint import describe
from chatomon.orbitals.links.addresses import Allowlist, host_of
from chatomon.orbitals.links.search import Search, unfinished
from chatomon.orbitals.masking import MaskAction, MaskingOrbital, Span
from chatomon.schemas import ErrorPolicy, OrbitalContext, ReplyText, Verdict

_HOST = re.compile(r"[^\s/\\?#@:*,.][^\s/\\?#@:*,]*|\[[0-9A-Fa-f:]+\]")
_SCHEME = re.compile(r"(?!https?\Z)[a-z][a-z0-9+]*", re.IGNORECASE)


class LinksOrbital(MaskingOrbital):
    """Removes links that lead off the list, in plain text, Markdown and HTML, or blocks for them.

    Args:
        allow: Domains, such as `"example.com"`. Each includes its subdomains. Or a quick
            function of the context that gives them, for a tenant's own list, say.
        schemes: Those besides http and https that pass wherever they lead, such as `"tel"`.
        bare_domains: Whether `example.org` counts as a link without `https://` or `www.`. Chat
            apps link it, and `notes.md` too.
        action: `"mask"`, which puts `(link removed)` in the address's place, or `"block"`.
        reply: What the user is told of a block, on any side.
        guidance: What the model is told of a block, in place of the default.
    """

    lookbehind = 0
    # `check` only chooses the list, so what the base class says of its own still holds.
    suspends, piecewise, settled = False, True, MaskingOrbital.settled

    def __init__(
        self,
        allow: Iterable[str] | Callable[[OrbitalContext], Iterable[str]] = (),
        *,
        schemes: Iterable[str] = (),
        bare_domains: bool = True,
        action: MaskAction = "mask",
        reply: ReplyText | None = None,
        guidance: str | None = None,
        name: str | None = None,
        timeout: float = 30.0,
        on_error: ErrorPolicy = "block",
    ) -> None:
        super().__init__(
            action=action,
            reply=reply,
            guidance=guidance,
            name=name,
            timeout=timeout,
            on_error=on_error,
        )
        if inspect.iscoroutinefunction(allow):
            raise ChatomonConfigError(
                "allow must be a plain function, as a stream calls it for every word. Load the "
                "domains before the turn, and pass them in its metadata."
            )
        self.allow = allow if callable(allow) else settings.texts("allow", allow)
        self.schemes = settings.texts("schemes", schemes)
        for scheme in self.schemes:
            if not _SCHEME.fullmatch(scheme):
                raise ChatomonConfigError(
                    f'schemes takes names such as "mailto" or "tel", not {scheme!r}. Links with '
                    "http and https are decided by allow."
                )
        self.bare_domains = settings.choice("bare_domains", bare_domains, (True, False))
        self._admit(() if callable(self.allow) else self.allow)

    async def check(self, ctx: OrbitalContext) -> Verdict:
        orbital = self
        if callable(self.allow):
            orbital = copy(self)  # Turns with other lists run at the same time.
            orbital._admit(settings.texts("allow", self.allow(ctx)))
        return await super(LinksOrbital, orbital).check(ctx)

    def find(self, text: str) -> Iterable[Span]:
        return self._links.refused(text)

    def pending(self, text: str) -> int:
        return unfinished(text)

    def mask(self, kind: str, value: str) -> str:
        # Square brackets would make a new Markdown link of any round ones that follow.
        return "(link removed)"

    def config(self) -> dict[str, Any]:
        return {
            **super().config(),
            "allow": describe(self.allow) if callable(self.allow) else list(self.allow),
            "schemes": list(self.schemes),
            "bare_domains": self.bare_domains,
        }

    def _admit(self, domains: tuple[str, ...]) -> None:
        self.subject = f"a link outside {', '.join(domains)}" if domains else "a link"
        self._links = _search(domains, self.schemes, self.bare_domains)


@lru_cache(maxsize=1024)
def _search(domains: tuple[str, ...], schemes: tuple[str, ...], bare_domains: bool) -> Search:
    return Search(Allowlist(map(_listed_host, domains), schemes), bare_domains=bare_domains)


def _listed_host(entry: str) -> str:
    if not _HOST.fullmatch(entry) or not (host := host_of(entry)):
        raise ChatomonConfigError(
            f'allow takes domains such as "example.com", not {entry!r}. Leave out the scheme, '
            "port, path and any wildcard: a domain includes its subdomains."
        )
    return host
