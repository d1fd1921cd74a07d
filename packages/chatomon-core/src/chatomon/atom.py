"""The declaration of a guarded agent."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar, runtime_checkable

from chatomon import _validation
from chatomon.audit.capture import CaptureContent, CaptureTurns, unused_keywords
from chatomon.chat import Chat
from chatomon.engine import Engine, Turn, provider_history, wording
from chatomon.engine.setup import Setup
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.base import Orbital
from chatomon.orbitals.groups import Step
from chatomon.schemas import SIDES, Asks, Message, ReplyText, Side, TurnReport
from chatomon.schemas.frozen import EMPTY
from chatomon.scope import TENANT_KEY

if TYPE_CHECKING:
    from chatomon.policy import Policy
    from chatomon.vault import Vault

Agent = TypeVar("Agent")

_SAME_FOR_ALL_TENANTS = ("name", "connector", "tenants", "policy")


@runtime_checkable
class Connects(Asks, Protocol[Agent]):
    """What an atom needs of a connector. `chatomon.connectors.base.Connector` explains each."""

    turn_metadata: Callable[[Any], Mapping[str, Any] | None] | None
    sends_tenant_instructions: ClassVar[bool]

    @property
    def max_tokens(self) -> int | None: ...

    @property
    def sees_tools(self) -> bool: ...

    def check_framework(self) -> None: ...

    def build(self, guard: "Guard") -> Agent: ...

    def chat(
        self, agent: Agent, conversation_id: str | None = None, history: Sequence[Message] = ()
    ) -> Chat: ...


@dataclass(frozen=True)
class Guard:
    """A validated atom, as its connector sees it."""

    name: str
    instructions: str | None
    """The atom's instructions. `None` if they vary, since each run must then ask for its own."""
    engine: Engine
    connector: Connects[Any]
    tenant_instructions: Mapping[str | None, str | None] = field(default_factory=dict)
    """Those that differ from the base's, and the base's under `None`. Empty if none differ."""

    @property
    def instructions_vary(self) -> bool:
        """Whether some tenant has instructions of its own."""
        return bool(self.tenant_instructions)

    def instructions_for(self, turn: Turn) -> str | None:
        """The atom's instructions in this turn."""
        if by_tenant := self.tenant_instructions:
            return by_tenant.get(turn.tenant, by_tenant[None])
        return self.instructions

    def has_orbitals(self, side: Side) -> bool:
        """Whether any orbital, even a shadow, checks this side for any tenant."""
        return any(setup.chains[side].stages for setup in self._setups())

    def enforces(self, side: Side) -> bool:
        """Whether any orbital, shadows aside, checks this side for any tenant."""
        return side in self._enforced_sides

    def may_change_tool_steps(self) -> bool:
        """Whether an orbital or a vault can stop or change a tool's call or its result."""
        has_vault = any(setup.keepers for setup in self._setups())
        return has_vault or self.enforces("tool_call") or self.enforces("tool_result")

    def refuse_provider_history(self, *options: Mapping[str, Any] | None) -> None:
        """Raise if any of these model options makes the provider keep the conversation.

        This is for a framework that then has no history of its own for orbitals to read. For any
        other, see `Turn.use_provider_history`.
        """
        if setting := provider_history.setting_in(*options):
            raise provider_history.refusal(setting)

    def refuse_audio(self, modalities: Iterable[str] | None) -> None:
        """Raise if the model is asked for audio. This is for a client that reads no transcript."""
        if any(modality.lower() == "audio" for modality in modalities or ()):
            raise ChatomonConfigError(
                "A spoken reply cannot be guarded: the model's client gives no transcript to "
                "check. Leave audio out of the modalities, and make speech from the checked text."
            )

    def start_turn(
        self,
        conversation_id: str | None = None,
        context: Any = None,
        model: Asks | None = None,
        *,
        max_tokens: int | None = None,
        instructions: str | None = None,
        user_id: str | None = None,
    ) -> Turn:
        """Begin a run's turn.

        Args:
            conversation_id: The framework's own.
            context: The framework's deps, context or state, for `turn_metadata`.
            model: What `ctx.ask` asks, if not the connector: this run's own model, say.
            max_tokens: This run's limit, if not the connector's.
            instructions: All of the agent's fixed system text, if there is more than the atom's.
            user_id: The framework's user, where conversation ids are unique only within one user's.
        """
        connector, engine = self.connector, self.engine
        turn = Turn(
            engine,
            conversation_id=conversation_id,
            max_tokens=max_tokens or connector.max_tokens,
            model=model or connector,
            instructions=instructions or self.instructions,
            user_id=user_id,
        )
        try:
            if connector.turn_metadata:
                turn.add_metadata(connector.turn_metadata(context))
            turn.choose_tenant()
        except Exception as error:
            turn.start_error = error
        if self.tenant_instructions:
            texts = filter(None, (instructions, self.instructions_for(turn)))
            turn.instructions = "\n\n".join(texts) or None
        return turn

    def _setups(self) -> list[Setup]:
        return [self.engine, *self.engine.tenants.values()]

    @cached_property
    def _enforced_sides(self) -> set[Side]:
        chains = (chain for setup in self._setups() for chain in setup.chains.values())
        return {chain.side for chain in chains if chain.enforced}


@dataclass(frozen=True, kw_only=True)
class Atom(Generic[Agent]):
    """A chat agent, declared once: a model and its instructions, inside orbitals."""

    name: str
    connector: Connects[Agent]
    """Holds the model, and decides which framework's agent `build()` returns."""
    instructions: str | None = None
    input_orbitals: Sequence[Step] = ()
    output_orbitals: Sequence[Step] = ()
    tool_call_orbitals: Sequence[Step] = ()
    tool_result_orbitals: Sequence[Step] = ()
    refusal: ReplyText = wording.REFUSAL
    """The reply to a plain `block()`, and when the rewrites have run out."""
    error_reply: ReplyText = wording.ERROR_REPLY
    """The reply when a check fails or times out."""
    placeholder: str = wording.PLACEHOLDER
    """Stored in the place of a message that was not admitted."""
    max_retries: int = 2
    """The most rewrites in one turn."""
    on_turn: Callable[[TurnReport], object] | None = None
    """Gets each run's report before the run returns. Sync or async."""
    capture_content: CaptureContent = "none"
    """Whether reports hold texts, keyed hashes of them, or neither."""
    capture_turns: CaptureTurns = "all"
    """Which turns' reports hold that content: all, or only those that were not answered."""
    capture_key: str | bytes | None = field(default=None, repr=False)
    """The key for `"hash"`. By default `CHATOMON_CAPTURE_KEY`, or else one for this process."""
    redactor: Callable[[str], str] | None = None
    """For `"full"`: every text passes through it on its way into a report."""
    report_metadata: Sequence[str] = ()
    """The keys of `ctx.metadata` to copy into reports."""
    check_history: bool = True
    """Whether history that the caller passes in goes through the input chain."""
    typed_refusal: Callable[[str], Any] | None = None
    """Makes a typed agent's output from a refusal, in place of raising `TurnRefused`."""
    tenants: Mapping[str, Mapping[str, Any]] = field(default=EMPTY, repr=False)
    """For each tenant, the keywords that replace the atom's own, such as `input_orbitals`.

    `ctx.metadata["tenant"]` chooses the tenant. An unlisted tenant gets the atom's own keywords,
    and a turn without a tenant is an error.
    """
    default_tenant: str | None = None
    """The tenant of a turn whose metadata names none. `for_tenant` sets it."""
    policy: "Policy | None" = field(default=None, compare=False)
    """The file that the atom was made from, if any."""

    @classmethod
    def from_policy(
        cls,
        path: "str | os.PathLike[str] | Policy",
        *,
        connector: Connects[Agent],
        orbitals: Collection[Orbital | type[Orbital]] = (),
        vault: "Vault | None" = None,
        objects: Mapping[str, object] = EMPTY,
        **keywords: Any,
    ) -> "Atom[Agent]":
        """The atom that a policy file declares. A file imports nothing, so pass in what it names.

        Args:
            path: The file, or a `Policy` that has been read already.
            orbitals: The application's own. The file names an instance in its chains. It names a
                class as a `type`, and can then give the settings that the class declares.
            vault: Makes the file's masking of personal data reversible.
            objects: By name, what else the file refers to: a judge's connector, a tool's rule, a
                recognizer, a condition's function.
            **keywords: For the atom, such as `on_turn`. They replace what the base policy says.

        Raises:
            PolicyError: if the file cannot be used. The message gives the line and the cause.
        """
        from chatomon.policy import Policy

        for name in keywords.keys() & {"tenants", "policy", *(f"{s}_orbitals" for s in SIDES)}:
            raise ChatomonConfigError(
                f"{name} comes from the policy file. Pass your own orbitals as orbitals=[...], "
                "and name them in the file."
            )
        known = [each.name for each in fields(cls)]
        for name in keywords.keys() - known:
            hint = _validation.suggestion(name, ["orbitals", "vault", "objects", *known])
            raise ChatomonConfigError(f"from_policy has no keyword {name!r}. {hint}")
        if not isinstance(path, Policy):
            path = Policy.read(path, orbitals=orbitals, vault=vault, objects=objects)
        elif orbitals or vault or objects:
            raise ChatomonConfigError("Give orbitals, vault and objects to Policy.read instead.")
        return cls(connector=connector, policy=path, **{**path.keywords, **keywords})

    def build(self) -> Agent:
        """Validate the atom, and return a native agent that enforces it."""
        guard = self.guard()
        has_tool_orbitals = guard.has_orbitals("tool_call") or guard.has_orbitals("tool_result")
        if has_tool_orbitals and not self.connector.sees_tools:
            raise ChatomonConfigError(
                f"{type(self.connector).__name__} sees no tools, so its tool_call_orbitals and "
                "tool_result_orbitals would never run. Use a framework's connector, or call "
                "Engine.run_tool_call and Engine.run_tool_result in your own loop."
            )
        self.connector.check_framework()
        return self.connector.build(guard)

    def guard(self) -> Guard:
        """The validated atom, as its connector's `build` takes it."""
        if isinstance(self.connector, type) or not isinstance(self.connector, Connects):
            raise ChatomonConfigError(
                f"connector must be a connector from chatomon.connectors, made with your model, "
                f"not {type(self.connector).__name__}. For an agent, use its from_agent()."
            )
        engine, instructions = self.engine(), _instructions(self.instructions)
        for advice in _advice(engine, self.connector.max_tokens):
            warnings.warn(advice, stacklevel=3)
        own: dict[str | None, str | None] = {
            tenant: text
            for tenant, keywords in self.tenants.items()
            if (text := _instructions(keywords.get("instructions", instructions))) != instructions
        }
        if not own:
            return Guard(self.name, instructions, engine, self.connector)
        if not self.connector.sends_tenant_instructions:
            raise ChatomonConfigError(
                f"The tenant {next(iter(own))!r} has instructions of its own, which "
                f"{type(self.connector).__name__} cannot send. Build an agent for that tenant "
                "from atom.for_tenant(...)."
            )
        return Guard(self.name, None, engine, self.connector, {None: instructions, **own})

    def engine(self) -> Engine:
        """A new engine with this atom's chains and settings, for use without its connector."""
        if not isinstance(self.tenants, Mapping):
            raise ChatomonConfigError("tenants must be a dict of keywords by the tenant's name.")
        engine = Engine(**self._setup_keywords({}))
        for tenant, keywords in self.tenants.items():
            _validation.text("Each tenant's name", tenant)
            try:
                engine.tenants[tenant] = Setup(**self._setup_keywords(keywords), base=engine)
            except ChatomonConfigError as error:
                raise ChatomonConfigError(f"For the tenant {tenant!r}: {error}") from None
        return engine

    def for_tenant(self, tenant: str | None) -> "Atom[Agent]":
        """An atom without tenants, that does what this one does for the tenant.

        Its turns belong to that tenant, so a vault keeps their values apart from other tenants'.
        `None`, like an unlisted tenant, gives the base policy.
        """
        if tenant is None or not self.tenants:
            return replace(self, tenants=EMPTY, **self._changes(EMPTY))
        tenant = _validation.tenant(tenant)
        changes = self._changes(self.tenants.get(tenant, EMPTY))
        return replace(self, **{**changes, "tenants": EMPTY, "default_tenant": tenant})

    def unobserved(self, capture_content: CaptureContent = "none") -> "Atom[Agent]":
        """A copy for tests and tools, whose turns stay out of this atom's `on_turn`."""
        quiet: dict[str, Any] = {"on_turn": None, "capture_key": None, "redactor": None}
        quiet |= {"capture_content": capture_content, "capture_turns": "all"}
        tenants = {tenant: {**keywords, **quiet} for tenant, keywords in self.tenants.items()}
        return replace(self, tenants=tenants, **quiet)

    def chat(self, conversation_id: str | None = None, history: Sequence[Message] = ()) -> Chat:
        """Build the agent, and open a neutral chat on it."""
        return self.connector.chat(self.build(), conversation_id, history)

    def _setup_keywords(self, of_tenant: Mapping[str, Any]) -> dict[str, Any]:
        names = (each.name for each in fields(self) if each.name not in _SAME_FOR_ALL_TENANTS)
        keywords = {name: getattr(self, name) for name in names}
        if not isinstance(of_tenant, Mapping):
            raise ChatomonConfigError("Give a dict of the atom's keywords that differ.")
        for name in of_tenant.keys() - keywords.keys():
            hint = _validation.suggestion(name, keywords)
            raise ChatomonConfigError(f"A tenant cannot set {name!r}. {hint}")
        keywords.update(self._changes(of_tenant), atom_name=_validation.text("name", self.name))
        del keywords["instructions"]
        if self.tenants or self.default_tenant:  # So that a report says whose policy it shows.
            reported = _validation.texts("report_metadata", keywords["report_metadata"])
            keywords["report_metadata"] = dict.fromkeys((*reported, TENANT_KEY))
        return keywords

    def _changes(self, of_tenant: Mapping[str, Any]) -> dict[str, Any]:
        """A tenant's keywords. They also drop those that serve only others' `capture_content`."""
        unused = unused_keywords(of_tenant.get("capture_content", self.capture_content))
        return {name: unused[name] for name in unused.keys() - self._unused_by_all} | {**of_tenant}

    @cached_property
    def _unused_by_all(self) -> set[str]:
        """The keywords of capture that no policy uses. To give one is a mistake."""
        listed = (own for own in self.tenants.values() if isinstance(own, Mapping))
        modes = (own.get("capture_content", self.capture_content) for own in listed)
        return set(unused_keywords(self.capture_content)).intersection(*map(unused_keywords, modes))


def _instructions(given: object) -> str | None:
    if not isinstance(given, str | None):
        raise ChatomonConfigError(
            "instructions must be a text. Put dynamic ones on a native agent, and use "
            "the connector's from_agent()."
        )
    return given or None


def _advice(engine: Engine, max_tokens: int | None) -> Iterable[str]:
    """The orbitals' warnings. Each comes once, however many tenants it concerns."""
    warned = (
        check.orbital.advice(side, max_tokens)
        for setup in (engine, *engine.tenants.values())
        for side, chain in setup.chains.items()
        for check in chain.enforced
    )
    return dict.fromkeys(filter(None, warned))
