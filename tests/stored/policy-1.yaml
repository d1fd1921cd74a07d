# Every key of version 1 of the format, and every built-in that needs no local model.
version: 1
name: courier
instructions: |
  You support the customers of a parcel courier.
  Be brief.
refusal: Not here.
error_reply: Please try again.
placeholder: "[withheld]"
max_retries: 1
check_history: false
capture_content: hash
capture_turns: unanswered
report_metadata: plan

orbitals:
  turn_limit: {max_turns: 20, warn_before: 2}
  message_length: {max_words: 200, max_chars: 2000}
  pii:
    types: [EMAIL, PHONE]
    regions: NO
    fields: {member_no: MEMBER_ID}
    vault: true
    reveal: {send_receipt: to}
  rivals: &words
    type: words
    words: [SpeedyPost, no, 007]
    reply: I can only help with our own parcels.
  rude: {<<: *words, words: darn, shadow: true}
  codes: {type: pattern, pattern: 'C-\d+', action: mask, enabled: false}
  links: {allow: example.com, timeout: 2.5, on_error: allow}
  scope:
    type: judge
    policies: {scope: Parcels only.}
    connector: cheap
    unless: {metadata: {plan: [staff, admin]}}
  tool_policy:
    max_calls: 3
    arguments:
      refund:
        amount: {min: 0, max: 100}
        currency: {one_of: [GBP, EUR]}
        parcel: {pattern: 'P-\d+', max_chars: 10}
      cancel: is_own_parcel
  provenance: {arguments: {send_receipt: [to]}, trusted: [track]}

input:
  - turn_limit
  - invisible_text
  - pii
  - parallel: [message_length, rivals, rude]
output:
  - codes
  - links
  - scope: {by_sentence: true}
  - no_promises: {when: {function: is_public, score_above: {scope: 0.5}}}
tool_call: [tool_policy, provenance, prompt_leak: {when: {tool: send_receipt}}]
tool_result: secrets

tenants:
  acme:
    instructions: You speak for Acme.
    refusal: null
    orbitals:
      rivals: {words: [FastShip]}
      rude: {shadow: false}
    tool_result: []
  42:
