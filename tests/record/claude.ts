// Records agent-bridge/fixtures/claude/ from the pinned Claude Code: `npm run record -w tests`.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { Claude, MCP_ARGS, SUBSCRIBER } from "../harness/claude.ts";
import { apiError, bash, plan, say, subagent, tool, usageLimit } from "../harness/model.ts";
import { Recorder } from "./recorder.ts";

const ALLOW = { behavior: "allow" };

function scenario(name, play, settings = {}) {
  test(name, async (t) => {
    const recorder = await Recorder.start(t, settings);
    try {
      await play(recorder);
    } finally {
      recorder.save();
    }
  });
}

function allowed(name, replies, { args = [], settings = {} } = {}) {
  const play = async (r) => {
    r.answer(ALLOW);
    const claude = await r.claude({ args });
    await claude.prompt("Get on with it", ...replies(r));
    await r.next("Stop");
    await claude.quit();
  };
  scenario(name, play, settings);
}

describe("recording", { concurrency: 3 }, () => {
  allowed("bash-allow", () => [
    [say("I will make the file."), bash("touch made.txt", { description: "Make it" })],
  ]);
  allowed("bash-fails", () => [bash("npm run no-such-script")]);
  allowed("write", (r) => [tool("Write", { file_path: join(r.project, "notes.md"), content: "one\ntwo\n" })]);
  allowed("edit", (r) => {
    const file_path = join(r.project, "notes.md");
    writeFileSync(file_path, "one\ntwo\n");
    return [tool("Read", { file_path }), tool("Edit", { file_path, old_string: "two", new_string: "three" })];
  });
  allowed("mcp", () => [tool("mcp__ops__deploy", { service: "billing" })], { args: MCP_ARGS, SUBSCRIBER });

  scenario("webfetch-deny", async (r) => {
    r.answer({ behavior: "deny", message: "Use the local copy" });
    const claude = await r.claude();
    await claude.prompt(
      "Read the guide",
      tool("WebFetch", { url: `${r.model.url}/guide`, prompt: "Sum up" }),
    );
    await r.next("Stop");
    await r.saveTranscript();
  });

  scenario("bash-keyboard-no", async (r) => {
    const claude = await r.claude();
    await claude.prompt("Make a file", bash("touch made.txt"));
    await r.next("Notification");
    await claude.choose("No");
    await claude.shows("Interrupted");
    await r.saveTranscript();
  });

  scenario("parallel-reads", async (r) => {
    const paths = ["a.txt", "b.txt"].map((name) => join(r.home, name));
    for (const path of paths) writeFileSync(path, "text\n");
    const claude = await r.claude();
    await claude.prompt(
      "Read both",
      paths.map((file_path) => tool("Read", { file_path })),
    );
    await r.next("Notification");
    await claude.choose("Yes");
    await r.next("PostToolUse");
    await claude.choose("Yes");
    await r.next("Stop");
  });

  scenario("questions", async (r) => {
    const options = (...labels) => labels.map((label) => ({ label, description: `Use ${label}` }));
    const questions = [
      {
        question: "Which database?",
        header: "Database",
        multiSelect: false,
        options: options("SQLite", "PostgreSQL"),
      },
      {
        question: "Which checks?",
        header: "Checks",
        multiSelect: true,
        options: options("Lint", "Types, strict", "Tests"),
      },
    ];
    const claude = await r.claude();
    await claude.prompt("Ask me", tool("AskUserQuestion", { questions }));
    await claude.choose("PostgreSQL");
    await claude.choose("\\[ \\] Lint");
    await claude.choose("\\[ \\] Types");
    await claude.press("Tab");
    await claude.choose("Submit answers");
    await r.next("Stop");
  });

  scenario("plan", async (r) => {
    const claude = await r.claude({ mode: "plan" });
    await claude.prompt("Make a plan", ...plan("# Plan\n\n1. Add the **table**\n2. Fill it\n"));
    await r.next("PermissionRequest");
    await claude.showsDialog();
    await claude.choose("Yes");
    await r.next("Stop");
  });

  scenario("background-shell", async (r) => {
    r.answer(ALLOW);
    const claude = await r.claude();
    await claude.prompt(
      "Build it",
      bash("sleep 4; echo built", { description: "Build", run_in_background: true }),
    );
    await r.next("Stop");
    await r.next("Stop");
    await r.saveTranscript();
  });

  scenario("background-shell-stopped", async (r) => {
    r.answer(ALLOW);
    const claude = await r.claude();
    await claude.prompt(
      "Serve it",
      bash("sleep 600", { description: "Dev server", run_in_background: true }),
    );
    const [{ id }] = (await r.next("Stop")).background_tasks;
    await claude.prompt("Stop serving", tool("TaskStop", { task_id: id }));
    await r.next("Stop");
    await r.saveTranscript();
  });

  scenario("subagent", async (r) => {
    const claude = await r.claude();
    const task = r.model.on("Make the report file", bash("touch report.txt"), say("The report is made."));
    await claude.prompt("Delegate it", subagent("Write report", task));
    await r.next("Notification");
    await claude.choose("Yes");
    const { agent_transcript_path } = await r.next("SubagentStop");
    await r.next("Stop");
    await r.saveTranscript();
    await r.saveTranscript(agent_transcript_path, "agent.transcript.jsonl");
  });

  scenario("monitor", async (r) => {
    r.answer(ALLOW);
    const claude = await r.claude();
    const monitor = {
      description: "Watch the log",
      command: "sleep 2; echo ready; sleep 600",
      timeout_ms: 6000,
    };
    await claude.prompt("Watch it", tool("Monitor", monitor));
    for (const _ of ["started", "printed", "timed out"]) await r.next("Stop");
    await r.saveTranscript();
  });

  scenario("clear-compact-resume", async (r) => {
    const claude = await r.claude();
    await claude.prompt("First topic");
    const { session_id } = await r.next("Stop");
    await claude.prompt("/clear");
    await r.next("SessionStart");
    await claude.prompt("Second topic");
    await r.next("Stop");
    await claude.prompt("/compact");
    await r.next("PostCompact");
    await claude.shows("Compacted");
    await claude.prompt(`/resume ${session_id}`);
    await r.next("SessionStart");
    await claude.quit();
    const again = await r.claude({ args: ["--resume", session_id] });
    await again.prompt("Third topic");
    await r.next("Stop");
  });

  scenario("named", async (r) => {
    const claude = await r.claude({ args: ["--name", "billing fix"] });
    await claude.prompt("First topic");
    await r.next("Stop");
    await claude.prompt("/rename invoice fix");
    await claude.shows("renamed");
    await claude.prompt("Second topic");
    await r.next("Stop");
    await r.saveTranscript();
  });

  scenario("usage-limit", async (r) => {
    const claude = await r.claude({ env: SUBSCRIBER });
    await claude.prompt("Carry on", usageLimit());
    await r.next("StopFailure");
    await r.saveTranscript();
  });

  scenario("billing-error", async (r) => {
    const claude = await r.claude();
    await claude.prompt("Carry on", apiError(400, "invalid_request_error", "Your credit balance is too low"));
    await r.next("StopFailure");
  });

  scenario("mcp-elicitation", async (r) => {
    r.answer(ALLOW);
    const claude = await r.claude({ args: MCP_ARGS, SUBSCRIBER });
    await claude.prompt("Sign in", tool("mcp__ops__sign_in", { realm: "staging" }));
    await r.next("Notification");
    await claude.press("Escape");
    await r.next("Stop");
  });

  scenario("print", async (r) => {
    await Claude.print(r.scope, r, r.model, r.model.on("Make a file", bash("touch made.txt"))).exited();
  });
});
