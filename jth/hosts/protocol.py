"""What an agent is told about declaring. The hook prints it itself when memory cannot be reached."""

from jth.block import FRAME, MARKER

PROTOCOL = f"""\
jth keeps long-term memory across sessions. When a turn settles something worth keeping (a rule, decision, \
preference, fact or dead end), end your final reply with one block, on its own line, outside code fences:
{MARKER} {{"items":[{{"text":"One self-contained statement.","scope":"project","basis":"user_statement",\
"quote":"their exact words"}}],"used":["id of a memory that helped"]}} -->
At most 3 items, 500 characters of text in all, in the person's language; a quote is 8 to 240 characters, verbatim. \
scope: project|business|user|current_task. basis: user_statement (quote the person), tool_observation (quote a \
tool's result), user_confirmed (quote your proposal, add their "confirmation_quote"), agent_inference. \
Add "kind":"rule" to a standing instruction, "kind":"deadend" to a failed approach, and to replace a memory \
"change":{{"kind":"correction","target":"id"}}. No secrets. Most turns need no \
block; subagents never declare. Details: the jth-memo skill."""

FLOW = """\
Task flow: answer questions directly. Make small bounded changes, and check them. Plan multi-step work in the host's \
plan tool, under one native goal unless the person turned goals off; each step is a result that can be accepted on its \
own, not a phase such as "research" or "test". Approval is not completion: finish by checking the evidence. Save \
unfinished work with jth's checkpoint tool. Details: the jth-flow skill."""

REMINDER = (
    "jth: if this turn settles something worth keeping, end the reply with a jth-memory block; "
    "list the memories that helped in `used`."
)


def framed(lines: list[str]) -> str:
    return "\n".join([f"<{FRAME}>", *lines, f"</{FRAME}>"])
