import asyncio

from guardrails import instantiate_guardrails, load_config_bundle, run_guardrails

check = {"name": "Keyword Filter", "config": {"keywords": ["zanzibar"]}}
checks = instantiate_guardrails(load_config_bundle({"guardrails": [check]}))
(result,) = asyncio.run(
    run_guardrails({}, "zanzibar", "text/plain", checks, suppress_tripwire=True)
)
if result.tripwire_triggered:
    print("blocked", flush=True)
