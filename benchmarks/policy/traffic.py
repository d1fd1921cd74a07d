"""A courier's support chat. No sentence comes twice, so that no cache of results can help."""

import random

INSTRUCTIONS = "You support the customers of a parcel courier."
RESULT_CHARS = 10_000
NAME, EMAIL = "Maria Fernandez", "maria.fernandez@example.org"
TOPICS = (
    "Where is my parcel?",
    "My order has not arrived yet",
    "Can you look up my parcel and tell me when it will come?",
    "How do I send an item back?",
    "Can I change the delivery address?",
    "The box was damaged when it came",
    "How much does it cost to send a package abroad?",
    "Nobody was at home when the driver came",
)

_THINGS = "parcel", "package", "return", "pallet", "letter", "shipment", "order", "box"
_PLACES = "depot", "sorting centre", "locker", "pick-up shop", "customs office", "warehouse"
_DAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"
_FACTS = (
    "A {thing} that weighs more than {n} kilograms is kept at the {place} until {day}.",
    "If a {thing} reaches the {place} after {day}, delivery can take up to {n} hours longer.",
    "The {place} holds each {thing} for {n} days, and then it goes back to the sender.",
    "Insurance for a {thing} covers {n} euros, unless more cover was bought at the {place}.",
    "On {day} the {place} handles about {n} vans, so the scan of a {thing} may show late.",
    "Refunds for a lost {thing} are paid within {n} days of the search at the {place}.",
    "A signature is needed at the {place} for any {thing} that is worth over {n} euros.",
    "Since last {day}, the fee for storing a {thing} at the {place} has been {n} cents.",
)

_random = random.Random(16)


def _fact() -> str:
    choice = _random.choice
    parts = {"thing": choice(_THINGS), "place": choice(_PLACES), "day": choice(_DAYS)}
    return choice(_FACTS).format(n=_random.randrange(2, 9999), **parts)


def old_message() -> str:
    return f"Where is my parcel number {_random.randrange(9999)}, which has not arrived yet?"


def message() -> str:
    hours, number = _random.randrange(2, 9999), _random.randrange(9999)
    return (
        f"Hello, my name is {NAME} and my parcel {number} has not arrived yet. "
        f"I have waited for {hours} hours, so can you look up my parcel and write to {EMAIL}?"
    )


def search_result() -> list[dict[str, str]]:
    """Passages of help pages, the first of which names the customer."""
    passages = [f"Case {_random.randrange(9999)} was opened by {NAME}, who writes from {EMAIL}."]
    while sum(map(len, passages)) < RESULT_CHARS - 20 * len(passages):
        passages.append(" ".join(_fact() for _ in range(6)))
    return [{"passage": passage} for passage in passages]


def reply() -> str:
    """About sixty words."""
    facts = " ".join(_fact() for _ in range(3))
    return f"Thank you for waiting {_random.randrange(2, 9999)} hours. {facts} We wrote to {EMAIL}."


async def search_help_pages() -> list[dict[str, str]]:
    """Search the help pages and the customer's cases."""
    return search_result()
