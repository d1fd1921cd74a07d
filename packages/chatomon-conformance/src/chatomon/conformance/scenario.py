"""How a scenario is declared, and when a harness may leave it out."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, get_args

from chatomon.conformance.environment import Environment
from chatomon.conformance.harness import Feature, Harness, Mode, OptionalFeature
from chatomon.conformance.server import Reply, unsupported

Body = TypeVar("Body", bound=Callable[..., Awaitable[None]])

NOT_OFFERED = "the harness does not offer it"
NOT_IN_PROTOCOL = "the provider's protocol has none"
_ONLY_IN_PROTOCOLS: dict[Feature, tuple[str, ...]] = {
    "provider_history": ("responses", "anthropic"),
    "repeated_ids": ("chat", "responses", "gemini"),
    "shared_ids": ("chat", "gemini"),
    "thinking_budget": ("anthropic", "bedrock"),
}


@dataclass(frozen=True)
class Scenario:
    name: str
    topic: str
    body: Callable[[Environment], Awaitable[None]]
    covers: tuple[str, ...]
    """Keys of `claims.CLAIMS`."""
    needs: tuple[Feature, ...]
    leak: bool
    """Whether an agent without a guard must fail it with a `Leak`."""
    unguarded_may_raise: bool
    """Whether an agent without a guard may raise its framework's own error instead."""
    only_in: Callable[[Mode], bool]
    """False for a mode in which the scenario has no meaning, such as cancelling a sync call."""
    provider_sends: Reply | None
    """If set, the scenario needs a harness whose `protocol` can carry this reply."""

    async def run(self, env: Environment) -> None:
        try:
            with env.recording():
                await self.body(env)
        except Exception as error:
            for fault in env.server.faults:
                error.add_note(f"The model server rejected a request: {fault}")
            raise
        env.assert_clean_exit()
        spoken = {request.protocol for request in env.requests}
        assert not env.harness.protocol or spoken <= {env.harness.protocol}, (
            f"The harness names the protocol {env.harness.protocol!r}, and speaks {spoken}."
        )

    def reason_to_skip(self, harness: type[Harness], mode: Mode) -> str | None:
        """Why the harness leaves this scenario out in this mode, if it does."""
        protocol, reply = harness.protocol, self.provider_sends
        if protocol and reply and (missing := unsupported(protocol, reply)):
            return f"lack of `{missing[0]}`: {NOT_IN_PROTOCOL}"
        if protocol == "chat" and reply and reply.hosted_step and not harness.has_chat_extensions:
            return f"lack of `hosted_step`: {NOT_IN_PROTOCOL}"
        not_offered = set(get_args(OptionalFeature)) - set(harness.offers)
        lacks = {**dict.fromkeys(not_offered, NOT_OFFERED), **harness.lacks, **mode.lacks}
        for feature, protocols in _ONLY_IN_PROTOCOLS.items():
            is_extension = feature == "provider_history" and harness.has_chat_extensions
            if protocol and protocol not in protocols and not is_extension:
                lacks[feature] = NOT_IN_PROTOCOL
        for need in (*self.needs, *_features_to_read(reply)):
            if need in lacks:
                return f"lack of `{need}`: {lacks[need]}"
        if reply and not protocol:
            return "lack of `protocol`: the harness does not name one"
        return None


def _features_to_read(reply: Reply | None) -> Iterator[Feature]:
    """What a framework's client must have, to pass this reply on."""
    if reply and reply.citations:
        yield "citations"
    if reply and reply.hosted_step:
        yield "hosted_steps"
    if reply and reply.audio:
        yield "audio_replies"
    if reply and reply.stop == "refusal":
        yield "marked_refusals"


SCENARIOS: list[Scenario] = []


def scenario(
    *covers: str,
    needs: Sequence[Feature] = (),
    leak: bool = False,
    unguarded_may_raise: bool = False,
    only_in: Callable[[Mode], bool] = lambda mode: True,
    cases: Mapping[str, Any] | None = None,
    provider_sends: Reply | None = None,
    provider_sends_case: bool = False,
) -> Callable[[Body], Body]:
    """Register an async function of an `Environment`. `Scenario` explains the arguments.

    With `cases`, the function is registered once for each case, which is its second argument.
    `provider_sends_case` says that each case is a `Reply`, and stands for `provider_sends`.
    """

    def register(body: Body) -> Body:
        topic = body.__module__.rpartition(".")[2]
        variants = {f"{body.__name__}.{key}": case for key, case in (cases or {}).items()}
        for name, case in (variants or {body.__name__: None}).items():
            run = partial(_with, body, case) if cases else body
            sends = case if provider_sends_case else provider_sends
            settings = (covers, tuple(needs), leak, unguarded_may_raise, only_in, sends)
            SCENARIOS.append(Scenario(name, topic, run, *settings))
        return body

    return register


def _with(body: Callable[..., Awaitable[None]], case: Any, env: Environment) -> Awaitable[None]:
    return body(env, case)


def problems_with(harness: type[Harness]) -> list[str]:
    """The mistakes in what a harness says that it lacks or offers."""
    problems = [
        f"{feature!r} is no optional feature. Only those in OptionalFeature can be offered."
        for feature in harness.offers
        if feature not in get_args(OptionalFeature)
    ]
    for lacks in (harness.lacks, *(mode.lacks for mode in harness.modes)):
        for feature, reason in lacks.items():
            if feature not in get_args(Feature):
                problems.append(f"{feature!r} is no feature. Only those in Feature can be lacked.")
            elif not isinstance(reason, str) or not reason.strip():
                problems.append(f"Give the reason why it lacks {feature!r}.")
    has: dict[Feature, bool] = {
        "streaming": any(mode.streamed for mode in harness.modes),
        "sync": any(mode.sync for mode in harness.modes),
    }
    for needed, present in has.items():
        if not present and needed not in harness.lacks:
            problems.append(f"Add a {needed} mode, or put {needed!r} in `lacks` with the reason.")
    return problems
