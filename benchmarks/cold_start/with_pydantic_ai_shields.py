from pydantic_ai import Agent
from pydantic_ai_shields import InputBlocked, InputGuard

agent = Agent("test", capabilities=[InputGuard(guard=lambda text: "zanzibar" not in text)])
try:
    agent.run_sync("zanzibar")
except InputBlocked:
    print("blocked", flush=True)
