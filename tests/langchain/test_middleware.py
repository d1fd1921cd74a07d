"""The user's own middleware, typed output, and graphs that were built already."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    ModelResponse,
    after_model,
    before_agent,
    dynamic_prompt,
    wrap_model_call,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from chatomon import ChatomonConfigError, TurnRefused, Verdict, orbital
from chatomon.connectors.langchain import LangChainConnector
from tests.langchain.support import (
    EMAIL,
    PLACEHOLDER,
    REFUSAL,
    THREAD,
    Heard,
    Scripted,
    agent,
    atom,
    calls,
    dump,
    say,
    scripted,
    texts,
)


class Order(BaseModel):
    note: str


class Declined(BaseModel):
    reason: str


def test_a_model_that_a_middleware_swaps_in_is_guarded():
    fallback = ModelFallbackMiddleware(scripted("a walrus", "Fine."))
    graph = agent(scripted(OSError()), middleware=[fallback])
    assert "".join(m.text for m, _ in graph.stream(say("Hi"), stream_mode="messages")) == "Fine."


def test_middleware_sees_the_real_model_and_orbitals_ask_the_one_that_it_chose():
    chosen = scripted("Fine.", "Judged.")

    @wrap_model_call
    def route(request, handler):
        assert isinstance(request.model, Scripted)
        return handler(request.override(model=chosen))

    @orbital
    async def judge(ctx):
        return Verdict.edit(await ctx.ask("Well?"))

    connector = LangChainConnector(scripted(), middleware=[route])
    assert (
        texts(atom(connector, output_orbitals=[judge]).build().invoke(say("Hi")))[-1] == "Judged."
    )


@wrap_model_call
def cache(request, handler):
    return AIMessage(f"Ask {EMAIL}")


@wrap_model_call
def changes_the_response(request, handler):
    response = handler(request)
    response.result[0].content = f"Ask {EMAIL}"
    return response


@after_model
def changes_the_state(state, runtime):
    return {"messages": [AIMessage(f"Ask {EMAIL}", id=state["messages"][-1].id)]}


@before_agent(can_jump_to=["end"])
def answers_first(state, runtime):
    return {"messages": [AIMessage(f"Ask {EMAIL}")], "jump_to": "end"}


@pytest.mark.parametrize("own", [cache, changes_the_response, changes_the_state, answers_first])
def test_a_reply_that_a_middleware_writes_passes_the_output_chain(saver, own):
    heard = Heard()
    graph = agent(scripted("Fine."), middleware=[own], checkpointer=saver)
    assert texts(graph.invoke(say("Hi"), {**THREAD, "callbacks": [heard]})) == ["Hi", "Ask [email]"]
    assert EMAIL not in dump(saver) + heard.text


@pytest.mark.parametrize("text", ["", "One moment."])
@pytest.mark.parametrize(("thought", "is_kept"), [(f"Ask {EMAIL}", False), ("Look first", True)])
def test_reasoning_beside_a_middlewares_call_stays_only_if_it_passes(saver, text, thought, is_kept):
    def find():
        """Find a parcel."""
        return "Found."

    @wrap_model_call
    def plans(request, handler):
        if len(request.messages) > 1:
            return handler(request)
        blocks = [{"type": "reasoning", "reasoning": thought}, {"type": "text", "text": text}]
        return AIMessage(blocks, tool_calls=calls("find").tool_calls)

    graph = agent(scripted("Fine."), tools=[find], middleware=[plans], checkpointer=saver)
    assert texts(graph.invoke(say("Hi"), THREAD)) == ["Hi", text, "Found.", "Fine."]
    assert (thought in dump(saver)) is is_kept


@pytest.mark.parametrize("own", [cache, answers_first])
def test_a_middleware_cannot_answer_a_blocked_message(own):
    state = agent(scripted(), middleware=[own]).invoke(say("a walrus"))
    assert texts(state) == [PLACEHOLDER, REFUSAL]


def test_a_cached_typed_reply_passes_the_output_chain():
    @wrap_model_call
    def typed_cache(request, handler):
        return ModelResponse([AIMessage(EMAIL)], Order(note=EMAIL))

    state = agent(scripted(), middleware=[typed_cache], response_format=Order).invoke(say("Hi"))
    assert state["structured_response"] == Order(note="[email]")
    assert EMAIL not in repr(state)


async def test_a_middleware_keeps_its_own_state_and_the_reply_is_checked_once():
    class Counting(AgentMiddleware):
        calls = 0

        async def aafter_model(self, state, runtime):
            self.calls += 1
            return {"messages": state["messages"][-1:]}

    own, reports = Counting(), []
    connector = LangChainConnector(scripted("Fine."), middleware=[own])
    await atom(connector, on_turn=reports.append).build().ainvoke(say("Hi"))
    assert own.calls == 1
    assert [result.name for result in reports[0].output] == ["no_walrus", "mask"]


@pytest.mark.parametrize("strategy", [ToolStrategy, ProviderStrategy])
def test_a_typed_agents_refusal_is_stored_and_raised(saver, strategy):
    graph = agent(scripted(), response_format=strategy(Order), checkpointer=saver)
    with pytest.raises(TurnRefused) as refused:
        graph.invoke(say("a walrus"), THREAD)
    assert (refused.value.reply, refused.value.report.outcome) == (REFUSAL, "blocked")
    assert texts(graph.get_state(THREAD).values) == [PLACEHOLDER, REFUSAL]


def test_a_typed_refusal_finds_its_own_member_of_a_union():
    connector = LangChainConnector(scripted(), response_format=ToolStrategy(Order | Declined))
    graph = atom(connector, typed_refusal=lambda reply: Declined(reason=reply)).build()
    assert graph.invoke(say("a walrus"))["structured_response"] == Declined(reason=REFUSAL)


def test_the_models_profile_still_chooses_the_strategy():
    model = scripted('{"note": "Fine."}', profile={"structured_output": True})
    state = agent(model, response_format=Order).invoke(say("Hi"))
    assert state["structured_response"] == Order(note="Fine.")


def test_a_second_output_call_is_not_stored_unchecked():
    twice = calls("Order", note="Fine.")
    twice.tool_calls += calls("Order", "call-2", note="a walrus").tool_calls
    state = agent(scripted(twice), response_format=Order).invoke(say("Hi"))
    assert state["structured_response"] == Order(note="Fine.")
    assert "walrus" not in repr(state)


def test_from_agent_keeps_the_middleware_in_order_and_leaves_the_original(saver):
    order = []

    def noting(name):
        def note(request, handler):
            order.append(name)
            return handler(request)

        return wrap_model_call(note, name=name)

    def save(text: str):
        """Save a note."""

    model = scripted(calls("save", text=EMAIL), "a walrus")
    own = [noting("a"), dynamic_prompt(lambda request: "Be brief."), noting("b"), noting("c")]
    own.append(HumanInTheLoopMiddleware({"save": True}))
    original = create_agent(model, [save], middleware=own, checkpointer=saver, name="bot")
    connector = LangChainConnector.from_agent(original.with_config(tags=["mine"]))
    graph = atom(connector, instructions="Be kind.").build()

    (paused,) = graph.invoke(say("Hi"), THREAD)["__interrupt__"]
    assert paused.value["action_requests"][0]["args"] == {"text": "[email]"}
    assert (order, graph.name, graph.config["tags"]) == (["a", "b", "c"], "bot", ["mine"])
    assert model.requests[0][0][0].text == "Be brief.\n\nBe kind."
    other = {"configurable": {"thread_id": "other"}}
    assert texts(original.invoke(say("a walrus"), other)) == ["a walrus"] * 2


def test_from_agent_refuses_what_it_cannot_guard():
    model = scripted()
    for given, advice in [
        (agent(model), "guarded already"),
        (model | (lambda message: message), "pass its chat model"),
        ("gpt", "A chat model is needed"),
    ]:
        with pytest.raises(ChatomonConfigError, match=advice):
            LangChainConnector.from_agent(given)


def test_an_unknown_keyword_is_refused_at_once():
    with pytest.raises(ChatomonConfigError, match="max_tokens"):
        LangChainConnector(scripted(), max_tokens=10)


@pytest.mark.parametrize("options", [{}, {"middleware": [dynamic_prompt(lambda request: "Hi.")]}])
def test_a_sync_run_asks_through_the_models_sync_client(options):
    class SyncOnly(Scripted):
        async def _agenerate(self, messages, **_):
            raise RuntimeError("This client belongs to another loop.")

    @orbital
    async def judge(ctx):
        return Verdict.edit(await ctx.ask("Well?"))

    connector = LangChainConnector(SyncOnly(script=["Fine.", "Judged."]), **options)
    graph = atom(connector, output_orbitals=[judge]).build()
    assert texts(graph.invoke(say("Hi")))[-1] == "Judged."
