"""What chatomon claims of every connector. Each scenario names the claims that it holds."""

from chatomon.schemas import SIDES

_PROMISES = (
    "The nucleus reads only user text that has passed the input chain.",
    "Blocked or masked text is stored nowhere.",
    "A rejected draft reaches no stream, event, result or history.",
    "No tool runs before its checks have passed, and a rewrite runs none again.",
    "Guidance is sent to the model and never stored.",
    "A check that fails blocks, and an outage can be told from a violation.",
    "Every run gives one report, with all tokens, and without content unless asked.",
    "A way of running that cannot be guarded is refused.",
)

_VERDICTS = {
    "allow": "allow()",
    "edit": "edit(text)",
    "guidance": "block(guidance=)",
    "block": "block()",
    "reply": "block(reply)",
    "respond": "respond(reply)",
}

_RULES = {
    "chain.order": "A chain runs in order, and later orbitals see an edit.",
    "chain.stop": "After a block or a response, later orbitals do not run.",
    "storage.message": "A message is stored only if every input orbital saw it and none blocked.",
    "storage.reply": "The stored reply is what the user saw.",
    "messages.each": "New messages are stored by their own verdicts; the last decides the turn.",
    "messages.overwrite": "A placeholder never overwrites a message that was admitted.",
    "messages.parts": "The text parts of a message are checked together.",
    "messages.attachments": "Attachments pass uninspected, and go with a blocked message.",
    "history.trusted": "What a framework loads from its own store is trusted.",
    "history.checked": "The caller's history is checked, for the nucleus only.",
    "history.cache": "Decisions are cached by chain, conversation and metadata.",
    "history.errors": "Errors on old messages are not cached, and refuse the turn.",
    "history.turn_limit": "The turn limit does not apply to old messages.",
    "history.forgery": "A message that poses as already checked is checked.",
    "history.off": "check_history=False trusts the caller's history.",
    "rewrite.request": "The model sees its last draft and all guidance, for that call only.",
    "rewrite.limit": "After max_retries rewrites in a turn, the user gets the refusal.",
    "rewrite.guided": "A guided refusal passes the output chain, and ignores the placeholder.",
    "rewrite.canned": "Text written by an orbital is not checked.",
    "rewrite.usage": "Tokens of every attempt reach the framework's own usage, once.",
    "calls.first": "All calls are checked before any is emitted, stored, run or put up.",
    "calls.draft": "One blocked call rejects the draft, with its text.",
    "calls.approver": "Arguments changed by an approver are checked again.",
    "calls.withheld": "A withheld result is stored as a notice; its siblings finish.",
    "calls.interrupted": "The model is never sent a call without a result.",
    "beside.text": "Text beside a call is checked, and dropped if blocked.",
    "beside.direct": "A tool result that becomes the reply passes the output chain.",
    "beside.reasoning": "With output orbitals, reasoning stays out of streams and replies.",
    "typed.type": "Typed output comes back as the user's type; tools off keeps the output tool.",
    "typed.mask": "A mask changes values in JSON, never its shape, or else acts as block().",
    "typed.refusal": "A refusal is typed_refusal(reply), or else TurnRefused.",
    "stream.unchecked": "With no output orbitals, text passes as it comes.",
    "stream.settled": "Text leaves as soon as every orbital has settled it.",
    "stream.joined": "However the chunks are cut, the joined stream is the unstreamed reply.",
    "stream.sentence": "With BySentence, a late block stops the model and appends the refusal.",
    "error.policy": "An exception, a non-Verdict or a late verdict follows on_error.",
    "error.block": "With on_error='block', on any side, the turn ends with error_reply.",
    "error.aborted": "A model error, cancellation or abandoned stream gives an aborted report.",
    "pause.paused": "An approval ends the run as paused.",
    "pause.resume": "A resume is a new run, not a new turn, and reads the steps from the history.",
    "pause.note": "Text that comes with a resume is checked, and the decision stands.",
    "state": "Any worker can serve any turn.",
}

_PARTS = {
    "group.parallel": "Parallel runs its members at once, and list order decides.",
    "group.shadow": "Shadow records, and changes nothing.",
    "group.when": "When runs its member only where the predicate holds.",
    "group.by_sentence": "BySentence checks the reply so far at each sentence's end.",
    "ask": "ctx.ask makes one bare call to the atom's model.",
    "context": "The context holds what the framework knows of the turn.",
    "from_agent": "from_agent keeps the agent's instructions, and guards it.",
    "limit.length": "MessageLengthOrbital limits messages and replies.",
    "limit.turns": "TurnLimitOrbital counts the stored user messages.",
    "limit.max_tokens": "max_tokens is sent, and known to orbitals.",
    "limit.truncated": "A reply that max_tokens cut off is known to be.",
    "odd_text": "An odd text has a defined result, and the next turn works.",
}

# Faults that users of other guardrail libraries have reported, each as its right result.
_FAULTS = {
    "stream.forbidden": "No event holds a forbidden address.",
    "stream.splits": "No split of a value releases a fragment of it.",
    "stream.once": "An edited reply is shown once and stored once.",
    "stream.refusal": "A refusal is the same streamed or not, with no model call.",
    "latency.parallel": "Independent judges run at once, and each is reported.",
    "latency.slow_input": "A slow input check still comes before the model and its tools.",
    "history.draft": "A rejected draft is in neither the store nor the next request.",
    "history.masked": "A masked value stays masked after a reload.",
    "history.turn_limit": "A turn limit sees the turns in the store.",
    "entry_points": "A block holds at every entry point.",
    "tools.policy": "A call over a cap does not run, and a result is masked.",
    "tools.arguments": "Masked arguments leave the call's id, name and shape.",
    "tools.next_turn": "After a blocked call, the next turn succeeds.",
    "tools.sub_agent": "A sub-agent's banned word never reaches the user.",
    "multimodal": "A large image is neither measured nor judged, and arrives intact.",
    "typed.output": "Typed output is checked, and stays typed.",
    "typed.input": "A typed agent refuses in one form, with no schema retries.",
    "reask": "Only the draft that passes is streamed, and retries end.",
    "usage": "The agent's tokens and each judge's are reported apart.",
    "event_loop": "It runs in a loop and in a thread, and patches nothing.",
    "concurrency.settings": "Caps, guidance and annotations stay with their own turn.",
    "concurrency.vault": "One conversation never resolves another's placeholder.",
    "vault.placeholders": "A value keeps its placeholder through a conversation.",
    "vault.tool": "A tool gets the real value, and the model never does.",
    "judge.settings": "A judge is sent no setting that the user did not choose.",
    "judge.thinking": "A judge's thinking does not decide its verdict.",
    "judge.unreadable": "An unreadable judgement is an error, never a pass.",
    "outage": "Fail-open answers, fail-closed refuses, and both record the error.",
    "offline": "A turn connects to nothing but the model.",
    "telemetry": "No log or report holds content, not even from an exception.",
    "shadow": "With shadows, a run matches an unguarded one.",
    "non_english": "A message without spaces is limited, and refused in its language.",
}

CLAIMS: dict[str, str] = {
    **{f"promise.{number}": promise for number, promise in enumerate(_PROMISES, 1)},
    **{
        f"cell.{side}.{key}": f"{verdict} on the {side} side."
        for side in SIDES
        for key, verdict in _VERDICTS.items()
    },
    **{f"rule.{key}": rule for key, rule in _RULES.items()},
    **_PARTS,
    **{f"field.{key}": result for key, result in _FAULTS.items()},
}
