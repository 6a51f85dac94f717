// Plays Claude Code's side of `agent-bridge hook claude` with made-up payloads, shaped like the recorded ones.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { findProgram, Process } from "./process.ts";

export class StandIn {
  session = randomUUID();
  /** Where it works, if not in the host's project. */
  cwd;

  /** A run that is working on `prompt`, which is also its name. */
  static async start(host, prompt) {
    const agent = new StandIn();
    agent.host = host;
    agent.name = prompt;
    agent.transcript = join(host.home, `${agent.session}.jsonl`);
    // The bridge watches the agent's process, so there has to be one.
    agent.process = new Process(host.scope, [findProgram(["sleep"]), "3600"]);
    await agent.report("SessionStart", { source: "startup" });
    await agent.report("UserPromptSubmit", { prompt });
    return agent;
  }

  /** Starts a hook, and gives its process. */
  hook(event, fields = {}) {
    const payload = {
      session_id: this.session,
      transcript_path: this.transcript,
      cwd: this.cwd ?? this.host.project,
      permission_mode: "default",
      hook_event_name: event,
      ...fields,
    };
    const env = {
      CLAUDE_PID: String(this.process.pid),
      CLAUDE_PROJECT_DIR: this.cwd ?? this.host.project,
      CLAUDE_CODE_SESSION_ATTENDED: "1",
    };
    return this.host.spawn(["hook", "claude"], { input: JSON.stringify(payload), env });
  }

  async report(event, fields = {}) {
    const { code, stderr } = await this.hook(event, fields).exited();
    assert.equal(code, 0, stderr);
  }

  /** Asks permission for a `tool(…)` or `bash(…)`, and gives the waiting hook's process. */
  async block({ name, input }, fields = {}) {
    const call = { tool_name: name, tool_input: input, ...fields };
    await this.report("PreToolUse", { ...call, tool_use_id: `toolu_${randomUUID()}` });
    return this.hook("PermissionRequest", call);
  }
}

/** What a permission hook tells the agent once it ends; undefined leaves the prompt to the terminal. */
export async function decisionOf(hook) {
  const { code, stdout, stderr } = await hook.exited();
  assert.equal(code, 0, stderr);
  return stdout.trim() ? JSON.parse(stdout).hookSpecificOutput?.decision : undefined;
}
