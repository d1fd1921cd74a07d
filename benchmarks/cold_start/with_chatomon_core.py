from chatomon import Atom, Verdict, orbital
from chatomon.connectors.function import FunctionConnector


@orbital
async def check(ctx):
    return Verdict.block() if "zanzibar" in ctx.message else Verdict.allow()


agent = Atom(
    name="bot", connector=FunctionConnector(lambda _: "Hi."), input_orbitals=[check]
).build()
print(agent.run_sync("zanzibar").report.outcome, flush=True)
