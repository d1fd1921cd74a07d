import asyncio
import inspect
import traceback
from dataclasses import dataclass
from typing import NamedTuple

import pytest
from pydantic import BaseModel, computed_field

from chatomon import ChatomonConfigError
from chatomon.engine import Engine
from chatomon.orbitals import PIIOrbital
from chatomon.vault import MemoryVault

KIM, CARD = "kim@example.org", "4111 1111 1111 1111"


@pytest.fixture
def vault():
    return MemoryVault()


class Scene:
    """A turn in which the user has given an address and a card."""

    async def begin(self, vault, conversation_id="a"):
        self.engine = Engine(atom_name="shop", input_orbitals=[PIIOrbital(vault=vault)])
        self.turn = self.engine.start_turn(conversation_id=conversation_id)
        admitted = await self.engine.run_input(self.turn, f"{KIM} and {CARD}")
        self.kim, self.card = admitted.message.split(" and ")
        return self

    def call(self, tool, *args, **kwargs):
        with self.turn.in_tool():
            return tool(*args, **kwargs)


@pytest.fixture
async def scene(vault):
    return await Scene().begin(vault)


class Contact(BaseModel):
    email: str


@dataclass(frozen=True)
class Parcel:
    to: Contact


class Pair(NamedTuple):
    first: str
    second: int


async def test_a_sync_tool_gets_the_value_and_the_model_the_placeholder(vault, scene):
    seen = []

    @vault.reveal
    def send(to: str, subject: str = "Receipt") -> str:
        seen.append(to)
        return f"{subject} sent to {to}."

    assert scene.call(send, scene.kim) == f"Receipt sent to {scene.kim}."
    with scene.turn.in_tool():
        assert await asyncio.to_thread(send, to=scene.kim) == f"Receipt sent to {scene.kim}."
    assert seen == [KIM, KIM]


async def test_an_async_tool_keeps_its_signature(vault, scene):
    async def send(to: str, *, copies: int = 1) -> dict:
        """Send a receipt."""
        return {"right": to == KIM, "to": [to] * copies}

    tool = vault.reveal(send)
    assert inspect.iscoroutinefunction(tool)
    assert (inspect.signature(tool), tool.__doc__) == (inspect.signature(send), send.__doc__)
    with scene.turn.in_tool():
        assert await tool(scene.kim, copies=2) == {"right": True, "to": [scene.kim] * 2}


async def test_nested_arguments_are_revealed_in_copies(vault, scene):
    def nested(email):
        return {"parcels": [Parcel(Contact(email=email))], email: Pair(f"cc {email}", 1)}

    seen, given = [], nested(scene.kim)

    @vault.reveal
    def ship(*orders, **extra):
        seen.extend([orders, extra])
        return orders[0]

    assert scene.call(ship, given, note=scene.card) == nested(scene.kim) == given
    assert seen == [(nested(KIM),), {"note": CARD}]


async def test_a_framework_context_and_parameters_not_chosen_are_left_alone(vault, scene):
    @dataclass
    class Context:
        client: object
        history: list

    context, seen = Context(object(), [scene.kim, "[EMAIL_bbbbbbbbbb]"]), []
    scene.call(vault.reveal(lambda ctx, to: seen.extend([ctx, to])), context, scene.kim)
    assert seen[0] is context and seen[1] == KIM

    tool = vault.reveal(only=["to"])(lambda to, body: seen.append((to, body)))
    scene.call(tool, scene.kim, scene.card)
    assert seen[2] == (KIM, scene.card)


async def test_a_placeholder_without_its_brackets_is_understood(vault, scene):
    assert scene.call(vault.reveal(lambda to: to == KIM), scene.kim[1:-1]) is True


@pytest.mark.parametrize(
    "made_up",
    [
        *("[EMAIL_bbbbbbbbbb]", "[EMAIL_1]", "[EMAIL]", "[email_bbbbbbbbbb]"),
        *("[EMAIL\\_bbbbbbbbbb]", "EMAIL_bbbbbbbbb", "[PERSON_bbbbbbbbb]"),
    ],
)
async def test_an_unknown_placeholder_is_an_error_for_the_model(vault, scene, made_up):
    ran = []
    result = scene.call(vault.reveal(lambda to: ran.append(to)), [scene.kim, made_up])
    assert not ran
    assert result.startswith("Error") and made_up in result and scene.kim not in result


@pytest.mark.parametrize("conversation_id", ["a", None])
async def test_another_conversations_placeholder_is_unknown(vault, conversation_id):
    mine = await Scene().begin(vault, conversation_id)
    other = await Scene().begin(vault, conversation_id and "b")
    tool = vault.reveal(lambda to: to == KIM)
    assert mine.call(tool, mine.kim) is True
    assert "unknown" in other.call(tool, mine.kim)


@pytest.mark.parametrize(
    "spelling",
    ["KIM@EXAMPLE.ORG", "kim%40example.org", "4111111111111111", "4111-1111-1111-1111"],
)
async def test_a_value_in_another_spelling_is_masked_and_restores_as_it_stood(
    vault, scene, spelling
):
    result = scene.call(vault.reveal(lambda: f"Found <{spelling}>."))
    assert spelling not in result
    assert await vault.restore(result, "a") == f"Found <{spelling}>."


async def test_values_in_numbers_bytes_iterators_and_objects_are_masked(vault, scene):
    class Customer:
        def __init__(self):
            self.email = KIM

    tool = vault.reveal(lambda: [4111111111111111, KIM.encode(), iter([KIM]), Customer(), 7])
    card, raw, items, customer, seven = scene.call(tool)
    assert card.startswith("[CREDIT_CARD_") and scene.kim in customer and KIM not in customer
    assert (raw, items, seven) == (scene.kim.encode(), [scene.kim], 7)


class Retry(Exception):
    def __init__(self, message):
        super().__init__(message)
        self.message = message


async def test_an_exception_keeps_its_type_and_loses_the_value(vault, scene):
    @vault.reveal
    async def send(to):
        try:
            raise KeyError(to)
        except KeyError as error:
            raise Retry(f"No mailbox {to}") from error

    with pytest.raises(Retry) as raised, scene.turn.in_tool():
        await send(scene.kim)
    assert raised.value.message == str(raised.value) == f"No mailbox {scene.kim}"
    assert KIM not in "".join(traceback.format_exception(raised.value))


async def test_an_exception_that_cannot_be_cleaned_is_replaced(vault, scene):
    with pytest.raises(Exception, match="ValidationError") as raised:
        scene.call(vault.reveal(lambda to: Contact(email=[to])), scene.kim)
    assert raised.value.__context__ is None
    assert KIM not in "".join(traceback.format_exception(raised.value))


def test_outside_a_turn_only_a_placeholder_is_refused(vault):
    tool = vault.reveal(lambda to: to)
    assert tool("Kim") == "Kim"
    with pytest.raises(ChatomonConfigError, match="outside a turn"):
        tool("[EMAIL_bbbbbbbbbb]")


def test_wrong_uses_are_refused_at_decoration(vault):
    def streaming():
        yield ""

    with pytest.raises(ChatomonConfigError, match="returns its result"):
        vault.reveal(streaming)
    with pytest.raises(ChatomonConfigError, match="'to'"):
        vault.reveal(lambda to: to, only=["too"])


async def test_a_short_value_is_masked_only_as_a_whole_word(vault):
    names = PIIOrbital(vault=vault, recognizer=lambda _: [("PERSON", 0, 2)])
    engine = Engine(atom_name="shop", input_orbitals=[names])
    turn = engine.start_turn()
    al = (await engine.run_input(turn, "Al")).message
    with turn.in_tool():
        assert vault.reveal(lambda who: f"Also call {who}.")(al) == f"Also call {al}."


async def test_a_value_in_a_computed_field_of_a_result_is_masked(vault, scene):
    class Mailbox(BaseModel):
        user: str
        host: str

        @computed_field
        def address(self) -> str:
            return f"{self.user}@{self.host}"

    tool = vault.reveal(lambda user: Mailbox(user=user, host="example.org"))
    assert scene.call(tool, "kim")["address"] == scene.kim
    assert scene.call(tool, "lee") == Mailbox(user="lee", host="example.org")
