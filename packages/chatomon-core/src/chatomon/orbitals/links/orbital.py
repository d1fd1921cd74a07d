"""The orbital."""

import re
from collections.abc import Iterable
from typing import Any

from chatomon import settings
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.links.addresses import Allowlist, host_of
from chatomon.orbitals.links.search import Search, unfinished
from chatomon.orbitals.masking import MaskAction, MaskingOrbital, Span
from chatomon.schemas import ErrorPolicy, ReplyText

_HOST = re.compile(r"[^\s/\\?#@:*,.][^\s/\\?#@:*,]*|\[[0-9A-Fa-f:]+\]")
_SCHEME = re.compile(r"(?!https?\Z)[a-z][a-z0-9+]*", re.IGNORECASE)


class LinksOrbital(MaskingOrbital):
    """Removes links that lead off the list, in plain text, Markdown and HTML, or blocks for them.

    Args:
        allow: Domains, such as `"example.com"`. Each includes its subdomains.
        schemes: Those besides http and https that pass wherever they lead, such as `"tel"`.
        bare_domains: Whether `example.org` counts as a link without `https://` or `www.`. Chat
            apps link it, and `notes.md` too.
        action: `"mask"`, which puts `(link removed)` in the address's place, or `"block"`.
        reply: What the user is told of a block, on any side.
        guidance: What the model is told of a block, in place of the default.
    """

    lookbehind = 0

    def __init__(
        self,
        allow: Iterable[str] = (),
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
        self.allow = settings.texts("allow", allow)
        self.schemes = settings.texts("schemes", schemes)
        for scheme in self.schemes:
            if not _SCHEME.fullmatch(scheme):
                raise ChatomonConfigError(
                    f'schemes takes names such as "mailto" or "tel", not {scheme!r}. Links with '
                    "http and https are decided by allow."
                )
        self.bare_domains = settings.choice("bare_domains", bare_domains, (True, False))
        self.subject = f"a link outside {', '.join(self.allow)}" if self.allow else "a link"
        allowlist = Allowlist(map(_listed_host, self.allow), self.schemes)
        self._links = Search(allowlist, bare_domains=bare_domains)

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
            "allow": list(self.allow),
            "schemes": list(self.schemes),
            "bare_domains": self.bare_domains,
        }


def _listed_host(entry: str) -> str:
    if not _HOST.fullmatch(entry) or not (host := host_of(entry)):
        raise ChatomonConfigError(
            f'allow takes domains such as "example.com", not {entry!r}. Leave out the scheme, '
            "port, path and any wildcard: a domain includes its subdomains."
        )
    return host
