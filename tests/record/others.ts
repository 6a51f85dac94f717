// Records agent-bridge/fixtures/{codex,opencode,gemini}/ from the pinned agents: `npm run record -w tests`.
import { chmodSync, realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import WebSocket from "ws";
import { put } from "../harness/agent.ts";
import { codexOn, escalated } from "../harness/codex.ts";
import { geminiOn } from "../harness/gemini.ts";
import { Host } from "../harness/host.ts";
import { apiError, say, tool } from "../harness/model.ts";
import { opencodeOn } from "../harness/opencode.ts";
import { Scope } from "../harness/scope.ts";
import { until } from "../harness/wait.ts";
import { readLines, writeFixture } from "./recorder.ts";

const options = ["Red", "Blue"].map((label) => ({ label, description: `Paint it ${label}` }));
const question = { header: "Colour", question: "Which colour?", options };
const failure = apiError(400, "invalid", "The model is gone");

/** A host on which the hooks find, in the bridge's place, a script that writes down their payloads. */
function recording(t) {
  const host = new Host(new Scope(t));
  const [bin, log] = [join(host.home, "bin"), join(host.home, "payloads.jsonl")];
  put(join(bin, "agent-bridge"), `#!/bin/sh\n[ -n "$3" ] || printf '%s\\n' "$(cat)" >> '${log}'\n`);
  chmodSync(join(bin, "agent-bridge"), 0o755);
  process.env.PATH = bin + delimiter + process.env.PATH;
  host.env.PATH = process.env.PATH;
  const save = (name, values) => writeFixture(join(t.name, name), values, host.home);
  return { host, payloads: () => readLines(log), save };
}

/** Presses the key of each dialog in turn. */
async function answer(agent, dialogs) {
  for (const [words, key] of dialogs) {
    await agent.shows(words);
    await agent.pressCalmly(key);
  }
}

/** Joins a session of Codex's daemon, and gives the list that its requests and their patches go in. */
async function overhear(host, threadId) {
  const path = realpathSync(join(host.env.CODEX_HOME, "app-server-control", "app-server-control.sock"));
  const socket = new WebSocket(`ws+unix:${path}`, { perMessageDeflate: false });
  host.scope.defer(() => socket.terminate());
  const messages = [];
  socket.on("message", (text) => messages.push(JSON.parse(String(text))));
  await until("the control socket is open", () => socket.readyState === WebSocket.OPEN);
  for (const [method, params] of [
    ["initialize", { clientInfo: { name: "recorder", version: "0" } }],
    ["thread/resume", { threadId, excludeTurns: true }],
  ]) {
    socket.send(JSON.stringify({ id: method, method, params }));
    await until(`${method} is answered`, () => messages.some(({ id }) => id === method));
  }
  const isPatch = ({ method, params }) => method === "item/started" && params.item.type === "fileChange";
  return () => messages.filter((message) => (message.method && "id" in message) || isPatch(message));
}

test("codex", async (t) => {
  const { host, payloads, save } = recording(t);
  const { open, model } = await codexOn(host);
  const codex = await open({ trust: true });
  await codex.prompt("Look", tool("exec_command", { cmd: "ls missing" }), say("Looked."));
  await codex.shows("Looked.");
  const requests = await overhear(host, payloads()[0].session_id);
  await codex.prompt(
    "Ship it",
    escalated("touch made"),
    tool("apply_patch", "*** Begin Patch\n*** Add File: notes.txt\n+first\n*** End Patch"),
    { ...tool("deploy", { service: "web" }), namespace: "mcp__ops" },
    tool("request_user_input", { questions: [{ id: "colour", ...question }] }),
    { ...tool("spawn_agent", { message: model.on("Help", say("Helped.")) }), namespace: "multi_agent_v1" },
    escalated("touch refused"),
  );
  await answer(codex, [
    ["Would you like to run", "y"],
    ["Would you like to make", "y"],
    ["Allow the ops MCP server", "Enter"],
    ["Paint it Blue", "Enter"],
    ["$ touch refused", "Escape"],
  ]);
  await codex.shows(/interrupted/i);
  await codex.prompt("Carry on", failure);
  await codex.shows("The model is gone");
  save("session.jsonl", payloads());
  save("session.requests.jsonl", requests());
  // Other lines hold Codex's own prompts.
  const isWanted = ({ type, payload }) =>
    payload.role === "assistant" ||
    (type === "event_msg" && /^(task_|turn_|item_completed)/.test(payload.type));
  save("session.transcript.jsonl", readLines(payloads()[0].transcript_path).filter(isWanted));
});

test("opencode", async (t) => {
  const { host, payloads, save } = recording(t);
  const { open, model } = await opencodeOn(host);
  const opencode = await open();
  await opencode.prompt(
    "Ship it",
    tool("bash", { command: "touch made", description: "Does it" }),
    tool("edit", { filePath: host.write("notes.txt", "old\n"), oldString: "old", newString: "new" }),
    tool("write", { filePath: join(host.project, "more.txt"), content: "more\n" }),
    tool("ops_deploy", { service: "web" }),
    tool("question", { questions: [question] }),
    tool("task", { description: "Help", subagent_type: "general", prompt: model.on("Help", say("Helped.")) }),
    say("Shipped."),
  );
  const count = (pattern) => payloads().filter(({ type }) => pattern.test(type)).length;
  for (const asked of [1, 2, 3, 4, 5]) {
    await until(`request ${asked} is open`, () => count(/\.asked$/) === asked);
    await answer(opencode, [[/Permission required|Paint it Blue/, "Enter"]]);
  }
  await opencode.shows("Shipped.");
  await opencode.prompt("Carry on", failure);
  await until("the turn fails", () => payloads().some(({ error }) => error));
  save("session.jsonl", payloads());
});

test("gemini", async (t) => {
  const { host, payloads, save } = recording(t);
  const gemini = await (await geminiOn(host)).open();
  await gemini.prompt(
    "Ship it",
    [say("First the command."), tool("run_shell_command", { command: "touch made", description: "Does it" })],
    tool("write_file", { file_path: "notes.txt", content: "first\n" }),
    tool("mcp_ops_deploy", { service: "web" }),
    tool("ask_user", { questions: [{ ...question, type: "choice" }] }),
  );
  await answer(gemini, [
    ["Allow execution", "1"],
    ["Apply this change", "1"],
    ["MCP Server: ops", "1"],
    ["Paint it Blue", "Escape"],
  ]);
  await gemini.shows("Request cancelled.");
  await gemini.prompt("Carry on", failure);
  await gemini.shows("The model is gone");
  await gemini.prompt("/quit");
  await gemini.exited();
  save("session.jsonl", payloads());
  const isWanted = ({ type }) => ["gemini", "info", "error"].includes(type);
  const lines = readLines(payloads().at(-1).transcript_path).filter(isWanted);
  // These are Gemini CLI's own prompts.
  for (const call of lines.flatMap(({ toolCalls }) => toolCalls ?? [])) delete call.description;
  save("session.transcript.jsonl", lines);
});
