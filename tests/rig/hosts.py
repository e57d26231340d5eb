"""The real Codex CLI and Claude Code, in a scratch home, with dummy keys and a scripted model."""

import json
import subprocess
from typing import NamedTuple

from codex_cli_bin import bundled_codex_path

from jth.hosts.transcripts import strings
from rig.world import CACHE, JTH, require

_CODEX_CONFIG = """\
model = "mock-model"
model_provider = "mock"
check_for_update_on_startup = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "MOCK_API_KEY"
request_max_retries = 0
stream_max_retries = 0

# The scratch home is under /tmp, which the sandbox would leave writable. A real home is not.
[sandbox_workspace_write]
exclude_slash_tmp = true

[analytics]
enabled = false

[feedback]
enabled = false

[features]
plugins = false
apps = false
"""


class Turn(NamedTuple):
    session: str
    requests: list

    @property
    def context(self):
        """Everything in the last request to the model."""
        return strings(self.requests[-1])

    @property
    def tool_results(self):
        request = self.requests[-1]
        outputs = [item["output"] for item in request.get("input", ()) if item.get("type", "").endswith("_call_output")]
        for message in request.get("messages", ()):
            outputs += (
                part["content"]
                for part in message["content"]
                if isinstance(part, dict) and part["type"] == "tool_result"
            )
        return [strings(output) for output in outputs]


class _Host:
    def __init__(self, world, model):
        self.world, self.model = world, model
        (world.root / "tmp").mkdir(exist_ok=True)
        world.env["TMPDIR"] = str(world.root / "tmp")
        # Codex runs commands in a login shell, which resets PATH.
        (world.home / ".profile").write_text(f'PATH="{JTH.parent}:$PATH"\n')

    def _run(self, command, steps, cwd):
        self.model.steps.clear()
        self.model.steps.extend(steps)
        first = len(self.model.requests)
        done = subprocess.run(
            command,
            cwd=cwd or self.world.project,
            env=self.world.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert len(self.model.requests) - first == len(steps), done.stdout + done.stderr
        return done.stdout, self.model.requests[first:]


class Codex(_Host):
    name = "codex"

    def __init__(self, world, model):
        super().__init__(world, model)
        (world.bin / "codex").symlink_to(bundled_codex_path())
        self.config = world.home / ".codex" / "config.toml"
        self.config.parent.mkdir(exist_ok=True)
        self.config.write_text(_CODEX_CONFIG.format(url=model.url))
        world.env["MOCK_API_KEY"] = "dummy"

    def turn(self, prompt, *steps, resume=None, fork=None, options=(), cwd=None):
        """One `codex exec`, under the sandbox that Codex chooses."""
        earlier = ["resume", resume] if resume else ["fork", fork] if fork else []
        output, requests = self._run(["codex", "exec", "--json", *options, *earlier, prompt], steps, cwd)
        events = map(json.loads, output.splitlines())
        return Turn(next(event["thread_id"] for event in events if event["type"] == "thread.started"), requests)

    def compacted_turn(self, session, prompt, *steps):
        limit = ("-c", "model_auto_compact_token_limit=50000")
        self.turn("Fill the window.", {"say": "Full.", "tokens": 90_000}, resume=session, options=limit)
        return self.turn(prompt, {"say": "A summary."}, *steps, resume=session, options=limit)


class Claude(_Host):
    name = "claude"

    def __init__(self, world, model):
        super().__init__(world, model)
        program = CACHE / "claude/node_modules/.bin/claude"
        require(program.exists(), "Claude Code")
        (world.bin / "claude").symlink_to(program)
        world.env |= {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def turn(self, prompt, *steps, resume=None, options=(), cwd=None):
        earlier = ["--resume", resume] if resume else []
        output, requests = self._run(
            ["claude", "-p", prompt, "--output-format", "json", *earlier, *options], steps, cwd
        )
        return Turn(json.loads(output)["session_id"], requests)

    def compacted_turn(self, session, prompt, *steps):
        self.turn("/compact", {"say": "<summary>A summary.</summary>"}, resume=session)
        return self.turn(prompt, *steps, resume=session)
