"""Stands in for your own systems: tenants, sign-in, help articles and payments."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tenant:
    domains: list[str]
    refusal: str
    outage: str
    articles: list[str]


@dataclass(frozen=True)
class User:
    tenant: str
    name: str
    staff: bool = False


TENANTS = {
    "books": Tenant(
        domains=["books.example.com"],
        refusal="Sorry, I can only help with your orders.",
        outage="Something went wrong. Please try again.",
        articles=["Returns are free for 30 days: https://books.example.com/returns"],
    ),
    "velo": Tenant(
        domains=["velo.example.net"],
        refusal="Désolé, je ne peux vous aider qu'avec vos commandes.",
        outage="Une erreur est survenue. Veuillez réessayer.",
        articles=["Les retours sont gratuits pendant 14 jours : https://velo.example.net/retours"],
    ),
}

SESSIONS = {
    "books-kim": User("books", "kim"),
    "books-lee": User("books", "lee"),
    "books-staff": User("books", "sam", staff=True),
    "velo-kim": User("velo", "kim"),
    "velo-staff": User("velo", "lou", staff=True),
}
"""By bearer token."""

REFUNDS: dict[str, tuple[User, str, float, str]] = {}
"""By idempotency key."""


def search(tenant: str, query: str) -> list[str]:
    words = set(query.lower().split())
    return [text for text in TENANTS[tenant].articles if words & set(text.lower().split())]


def refund(key: str, customer: User, order: str, amount: float, email: str) -> None:
    REFUNDS.setdefault(key, (customer, order, amount, email))
