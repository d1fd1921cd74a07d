"""What the engine asks of a `PIIOrbital` with a vault, and whose values a turn can reach."""

import asyncio
import gc
import weakref
from dataclasses import dataclass

import pytest

from chatomon import ChatomonConfigError
from chatomon.engine import Engine, ToolOutput, admit
from chatomon.engine.wording import RESULT_WITHHELD
from chatomon.orbitals import PIIOrbital
from chatomon.schemas import Message, ToolCall
from chatomon.scope import tool_turn
from chatomon.vault import MemoryVault, Vault, VaultError
from chatomon.vault.conversation import Conversation
from chatomon.vault.tools import UNAVAILABLE, WITHHELD

KIM, LEE = "kim@example.org", "lee@example.org"


@dataclass(eq=False)
class Turn:
    conversation_id: str | None = "1"
    user_id: str | None = None
    history: tuple = ()
    id: str = "turn"
    tenant: str | None = None


class OwnVault(Vault):
    """A user's subclass, with no more than the four documented methods."""

    is_down = False

    def __init__(self):
        super().__init__()
        self.scopes = {}

    def salt(self, scope):
        return scope.encode()

    def put(self, scope, entries):
        self.scopes.setdefault(scope, {}).update(entries)

    def get(self, scope, wanted=None):
        if self.is_down:
            raise ConnectionError
        return {k: v for k, v in self.scopes.get(scope, {}).items() if not wanted or k in wanted}

    def erase(self, scope):
        self.scopes.pop(scope, None)


async def store(vault, value, kind="EMAIL", **turn):
    conversation = Conversation.of(vault, Turn(**turn))
    await conversation.read_once()
    masker = await conversation.masker()
    placeholder = masker(kind, value)
    await masker.store()
    return placeholder


def keeper_of(vault):
    return PIIOrbital(vault=vault, reveal={"send": ["to", "cc"]}).keeper


def send(**arguments):
    return ToolCall("send", arguments, "call-1")


async def test_only_the_named_arguments_of_the_named_tools_get_real_values(vault):
    keeper, kim = keeper_of(vault), await store(vault, KIM)
    call = send(to=[{"address": kim.replace("_", "\\_")}], body=kim)
    assert await keeper.reveal(call, Turn()) == send(to=[{"address": KIM}], body=kim)
    assert KIM not in repr(call)
    search = ToolCall("search", {"to": kim})
    assert await keeper.reveal(search, Turn()) is search
    assert "did not run" in await keeper.reveal(send(to="[EMAIL_bbbbbbbbbb]"), Turn())


async def test_a_value_from_a_url_is_decoded_where_it_is_a_whole_argument():
    vault = MemoryVault()
    kim = await store(vault, "kim%40example.org")
    revealed = await keeper_of(vault).reveal(send(to=kim, cc=f"/u?e={kim}"), Turn())
    assert revealed == send(to=KIM, cc="/u?e=kim%40example.org")


@pytest.mark.parametrize("tool", ["send", "any_other"])
async def test_results_and_exceptions_are_masked_again(tool):
    vault = OwnVault()
    keeper, kim, call = keeper_of(vault), await store(vault, KIM), ToolCall(tool)
    assert await keeper.conceal(call, {KIM: "sent"}, Turn()) == {kim: "sent"}
    error = await keeper.conceal(call, KeyError(KIM), Turn())
    assert (type(error), error.args) == (KeyError, (kim,))
    clean = {"sent": [object()]}
    assert await keeper.conceal(call, clean, Turn()) is clean


async def test_a_longer_address_gets_its_own_placeholder():
    vault = MemoryVault()
    kim = await store(vault, KIM)
    result = await keeper_of(vault).conceal(send(), f"anna.{KIM}", Turn())
    assert result != kim and "anna" not in result
    assert await vault.restore(result, "1") == f"anna.{KIM}"


async def test_a_very_short_value_is_masked_only_in_the_result_of_a_tool_that_got_it():
    vault = MemoryVault()
    keeper, code = keeper_of(vault), await store(vault, "123", "CODE")
    assert await keeper.conceal(send(to=code), "Used 123", Turn()) == f"Used {code}"
    assert await keeper.conceal(send(), "123 items", Turn()) == "123 items"


async def test_a_restored_reply_is_masked_again():
    vault = MemoryVault()
    kim = await store(vault, KIM)
    assert await keeper_of(vault).conceal_resent(f"To {KIM}, {LEE}", Turn()) == f"To {kim}, {LEE}"


@pytest.mark.parametrize("is_down", [False, True])
async def test_history_from_the_caller_loses_its_real_values(is_down):
    vault = OwnVault()
    kim = await store(vault, KIM)
    vault.is_down = is_down
    history = [
        *(Message("user", "Who am I?"), ToolCall("whoami", {"as": [KIM]}, "1")),
        *(ToolOutput("1", {"email": KIM}, extras=[KIM]), Message("assistant", f"You are {KIM}")),
    ]
    engine = Engine(atom_name="shop", input_orbitals=[PIIOrbital(vault=vault)])
    async with engine.start_turn(conversation_id="1") as turn:
        admitted = await admit(turn, passed=history, new=[Message("user", "Thanks")])
    assert KIM not in repr(admitted.messages)
    assert admitted.messages[2].value == (RESULT_WITHHELD if is_down else {"email": kim})
    assert admitted.messages[1] == ToolCall("whoami", {} if is_down else {"as": [kim]}, "1")
    assert turn.has_ended() == is_down


async def test_a_misspelt_argument_in_reveal_fails_where_it_would_withhold_a_value():
    vault = MemoryVault()
    keeper = PIIOrbital(vault=vault, reveal={"send": ["recipent"]}).keeper
    with pytest.raises(ChatomonConfigError, match="'Recipient'"):
        await keeper.reveal(send(Recipient=await store(vault, KIM)), Turn())
    assert await keeper.reveal(send(recipient="all"), Turn()) == send(recipient="all")


async def test_a_tool_that_forgets_the_conversation_shows_and_keeps_nothing():
    vault, turn = MemoryVault(), Turn()
    keeper, kim = keeper_of(vault), await store(vault, KIM)
    await keeper.reveal(send(to=kim), turn)
    await vault.forget("1")
    assert await keeper.conceal(send(to=kim), f"Erased {KIM}", turn) == f"Erased {kim}"
    assert "did not run" in await keeper.reveal(send(to=kim), turn)


async def test_a_decorated_tool_says_whether_it_ran_when_the_store_fails():
    vault, turn, ran = OwnVault(), Turn(), []
    kim = await store(vault, KIM)

    @vault.reveal
    async def refund(to):
        ran.append(to)
        vault.is_down = True
        raise ValueError(to)

    tool_turn.set(turn)
    assert [await refund(kim), await refund(kim)] == [WITHHELD, UNAVAILABLE]
    assert ran == [KIM]
    with pytest.raises(VaultError, match="ConnectionError"):
        await keeper_of(vault).conceal(ToolCall("refund"), WITHHELD, turn)


async def test_an_earlier_turns_placeholder_without_a_conversation_id_says_what_to_pass():
    vault = MemoryVault()
    keeper, kim = keeper_of(vault), await store(vault, KIM, conversation_id=None, id="first")
    turn = Turn(None, history=(Message("user", f"I am {kim}"), Message("user", "Send it")))
    with pytest.raises(ChatomonConfigError, match="conversation_id"):
        await keeper.reveal(send(to=kim), turn)
    assert "did not run" in await keeper.reveal(send(to="[EMAIL_bbbbbbbbbb]"), turn)


async def test_no_value_stays_in_memory_after_its_turn():
    turn = Turn()
    conversation = weakref.ref(Conversation.of(MemoryVault(), turn))
    assert conversation()
    del turn
    gc.collect()
    assert conversation() is None


@pytest.mark.parametrize("reveal", [["send"], {"send": "to"}, {"send": []}, {1: ["to"]}])
def test_a_wrong_reveal_is_refused(reveal):
    with pytest.raises(ChatomonConfigError, match="reveal"):
        PIIOrbital(vault=MemoryVault(), reveal=reveal)


def test_reveal_needs_a_vault():
    with pytest.raises(ChatomonConfigError, match="needs a vault"):
        PIIOrbital(reveal={"send": ["to"]})


class TestUsers:
    async def test_two_users_with_one_conversation_id_share_nothing(self, vault):
        kim, lee = await asyncio.gather(
            store(vault, KIM, user_id="kim"), store(vault, LEE, user_id="lee")
        )
        assert "did not run" in await keeper_of(vault).reveal(send(to=kim), Turn(user_id="lee"))
        assert await vault.restore(f"{kim} {lee}", "1", user_id="lee") == f"{kim} {LEE}"
        await vault.forget("1", user_id="lee")
        assert await vault.restore(lee, "1", user_id="lee") == lee
        assert "".join(vault.restore_stream_sync(kim, "1", user_id="kim")) == KIM

    @pytest.mark.parametrize("make", [MemoryVault, OwnVault])
    async def test_the_user_can_be_left_out_while_there_is_only_one(self, make):
        vault = make()
        kim = await store(vault, KIM, user_id="kim")
        assert await vault.restore(kim, "1") == KIM
        await vault.forget("1", user_id="lee")
        assert await vault.restore(kim, "1") == KIM
        await vault.forget("1")
        assert await vault.restore(kim, "1", user_id="kim") == kim

    async def test_with_a_second_user_a_call_must_name_its_user(self, vault):
        kim = await store(vault, KIM, user_id="kim")
        await keeper_of(vault).begin(Turn(user_id="lee"))
        await vault.forget("1", user_id="lee")
        for call in (vault.restore(kim, "1"), vault.forget("1")):
            with pytest.raises(ChatomonConfigError, match="user_id="):
                await call
        assert await vault.restore(kim, "1", user_id="kim") == KIM

    async def test_the_store_holds_no_users_id_and_nothing_after_forget(self):
        vault = OwnVault()
        await store(vault, KIM, user_id=LEE)
        assert LEE not in repr(vault.scopes)
        await vault.forget("1", user_id=LEE)
        assert vault.scopes == {}

    async def test_values_stored_without_a_user_still_reach_tools_and_are_forgotten(self, vault):
        kim = await store(vault, KIM)
        for user in ("kim", "lee"):
            assert await keeper_of(vault).reveal(send(to=kim), Turn(user_id=user)) == send(to=KIM)
        await vault.forget("1", user_id="kim")
        assert await vault.restore(kim, "1", user_id="kim") == kim
        with pytest.raises(ChatomonConfigError, match="user_id="):
            await vault.restore(kim, "1")
