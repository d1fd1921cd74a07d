import asyncio

from agents import GuardrailFunctionOutput, input_guardrail


@input_guardrail
async def check(context, agent, text):
    return GuardrailFunctionOutput(None, "zanzibar" in text)


if asyncio.run(check.run(None, "zanzibar", None)).output.tripwire_triggered:
    print("blocked", flush=True)
