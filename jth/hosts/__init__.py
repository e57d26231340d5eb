"""The agent hosts: installing into them, reading their transcripts, and what their hooks say and hear."""

NAMES = ("codex", "claude")
MCP_SERVER = "jth"
# The variables by which a host tells its shell commands which session they run in.
SESSION_VARIABLES = ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CLAUDE_CODE_SESSION_ID")
# Starts the id of a turn that jth makes up for a tool's or a command's declaration. No transcript holds one.
CALL_TURN = "call-"
