"""The orbital for links: its settings, and the list of domains for each check."""

import inspect
import re
from collections.abc import Callable, Iterable
from copy import copy
from functools import lru_cache
from typing import Annotated, Any

from chatomon import _validation
from chatomon._text.domains import host_of
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.links.addresses import Allowlist
from chatomon.orbitals.links.search import Search, unfinished
from chatomon.orbitals.masking import MaskingOrbital, Span
from chatomon.schemas import OrbitalContext, Verdict
from chatomon.settings import (
    Rule,
    Texts,
    has_settings,
    setting,
)

_HOST = re.compile(r"[^\s/\\?#@:*,.][^\s/\\?#@:*,]*|\[[0-9A-Fa-f:]+\]")
_SCHEME = re.compile(r"(?!https?\Z)[a-z][a-z0-9+]*", re.IGNORECASE)


def _domains(name: str, value: Any) -> Any:
    if inspect.iscoroutinefunction(value):
        raise ChatomonConfigError(
            f"{name} must be a plain function, as a stream calls it for every word. Load the "
            "domains before the turn, and pass them in its metadata."
        )
    return value if callable(value) else _validation.texts(name, value)


Domains = Annotated[
    Iterable[str] | Callable[[OrbitalContext], Iterable[str]],
    Rule(_domains, {"type": "array", "items": {"type": "string"}}),
]


@has_settings
class LinksOrbital(MaskingOrbital):
    """Removes links that lead off the list, in plain text, Markdown and HTML, or blocks for them.

    A masked address becomes `(link removed)`.
    """

    lookbehind = 64
    reads_escapes = True
    # `check` only chooses the list, so what the base class says of its own still holds.
    piecewise = True
    settled = MaskingOrbital.settled

    allow: Domains = setting(
        "Domains, such as example.com. Each includes its subdomains. Or a quick function of the "
        "context that gives the domains, such as a tenant's own list.",
        default=(),
        kw_only=False,
    )
    schemes: Texts = setting(
        "Schemes besides http and https that pass wherever they lead, such as tel.", default=()
    )
    bare_domains: bool = setting(
        "Whether example.org counts as a link without https:// or www. Chat apps link it.",
        default=True,
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        for scheme in self.schemes:
            if not _SCHEME.fullmatch(scheme):
                raise ChatomonConfigError(
                    f'schemes takes names such as "mailto" or "tel", not {scheme!r}. Links with '
                    "http and https are decided by allow."
                )
        self._admit(() if callable(self.allow) else tuple(self.allow))

    async def check(self, ctx: OrbitalContext) -> Verdict:
        orbital = self
        if callable(self.allow):
            orbital = copy(self)  # Turns with other lists run at the same time.
            orbital._admit(_validation.texts("allow", self.allow(ctx)))
        return await super(LinksOrbital, orbital).check(ctx)

    def find(self, text: str) -> Iterable[Span]:
        return self._links.refused(text)

    def pending(self, text: str) -> int:
        return unfinished(text)

    def mask(self, kind: str, value: str) -> str:
        # Square brackets would make a new Markdown link of any round ones that follow.
        return "(link removed)"

    def _admit(self, domains: tuple[str, ...]) -> None:
        self.subject = f"a link outside {', '.join(domains)}" if domains else "a link"
        self._links = _search(domains, tuple(self.schemes), self.bare_domains)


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
