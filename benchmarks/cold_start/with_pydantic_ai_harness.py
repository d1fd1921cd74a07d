from pydantic_ai import Agent
from pydantic_ai_harness import GuardrailResult, InputGuardrail


async def check(text):
    return GuardrailResult.block("blocked") if "zanzibar" in text else True


agent = Agent("test", capabilities=[InputGuardrail(guard=check)])
print(agent.run_sync("zanzibar").output, flush=True)
