"""The atom of test_saved_1.py, which is as the studio wrote it. Neither file changes."""

from chatomon import Atom, BySentence, Verdict, orbital
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import PIIOrbital, ToolPolicyOrbital


@orbital
async def no_promises(ctx):
    return Verdict.block(guidance="Do not.") if "promise" in ctx.message else Verdict.allow()


atom = Atom(
    name="shop",
    connector=FunctionConnector(str),
    input_orbitals=[PIIOrbital()],
    tool_call_orbitals=[ToolPolicyOrbital(arguments={"refund": lambda a: a["amount"] < 100})],
    output_orbitals=[BySentence(no_promises)],
)
