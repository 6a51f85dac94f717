// Claude Code, started with no flags unless a row needs one.
import assert from "node:assert/strict";
import { Claude, MCP_ARGS, SUBSCRIBER } from "../harness/claude.ts";
import { apiError, bash, plan, say, silence, subagent, tool, usageLimit } from "../harness/model.ts";
import { QUICK_TICKS } from "../harness/stop.ts";
import { later, until } from "../harness/wait.ts";

const FORCE_PUSH = bash("git push --force");
const WITH_OPS = { args: [...MCP_ARGS, "--allowedTools", "mcp__ops"] };
const NO_RETRY = { "x-should-retry": "false" };

const hookSays = (event, reply) => ({
  hooks: { [event]: [{ hooks: [{ type: "command", command: `echo '${JSON.stringify(reply)}'` }] }] },
});
const OVER_BUDGET = { continue: false, stopReason: "Budget spent" };

/** Gives one prompt, and waits until the terminal shows `sign`. */
function stopsAt(sign, replies, options = {}) {
  return async (host) => {
    if (options.settings) host.addClaudeSettings(options.settings);
    const claude = await host.claude({ mode: null, ...options });
    await claude.prompt("Go", ...replies);
    await claude.shows(sign);
    return claude;
  };
}

const dismiss = (claude) => claude.pressCalmly("Escape");
const confirm = (claude) => claude.pressCalmly("Enter");
const dialog = (row) => ({ state: "blocked", pages: 1, resume: dismiss, ...row });
const failure = (name, reply, says) =>
  dialog({ name, raise: stopsAt(says, [reply]), says, resume: (claude) => claude.prompt("Again") });

function newMcpServer(wrap) {
  return (host) => {
    host.write(".mcp.json", JSON.stringify({ mcpServers: { local: { command: "true" } } }));
    return host.claude({ mode: null, args: ["Go"], wrap, shows: "New MCP server" });
  };
}

/** The run that was made for the dialog becomes the conversation's. */
async function startsAsOneRun(claude, host) {
  await confirm(claude);
  await host.seesRun("idle", (run) => run.last_message === "Done.");
  assert.deepEqual(
    (await host.runs()).map(({ name }) => name),
    ["Go"],
  );
}

export const STOPS = [
  dialog({
    name: "auto mode behind a gateway",
    raise: stopsAt("Auto mode can't check", [FORCE_PUSH]),
    says: "git push --force",
    async resume(claude, host) {
      await host.seesRun("with its words", (run) => /^Auto mode can't check/.test(run.requests[0].title));
      await dismiss(claude);
    },
  }),
  dialog({
    name: "the prompt that follows it, which runs no hook",
    async raise(host, device) {
      const claude = await stopsAt("Auto mode can't check", [FORCE_PUSH])(host);
      const { requests } = await host.seesRun("blocked", (run) => run.state === "blocked");
      await device.isPagedFor(requests[0].id);
      await confirm(claude);
      await claude.shows("Do you want to proceed?");
      return claude;
    },
    says: "(permission prompt) · Bash: git push --force",
    pages: 2,
  }),
  dialog({
    name: "a permission prompt",
    raise: stopsAt("Do you want to proceed?", [bash("touch made")], {
      settings: { permissions: { ask: ["Bash(touch:*)"] } },
    }),
    says: "touch made",
  }),
  dialog({
    name: "a subagent's prompt",
    async raise(host) {
      const claude = await host.claude();
      claude.model.on("Look around", bash("touch looked"));
      await claude.prompt("Go", subagent("Looker", "Look around"), say("Waiting for it."));
      await claude.shows("Waiting for it.");
    },
    says: "touch looked",
    resume: undefined,
  }),
  dialog({
    name: "a question",
    raise: stopsAt("Which colour?", [
      tool("AskUserQuestion", {
        questions: [
          {
            question: "Which colour?",
            header: "Colour",
            options: ["Red", "Blue"].map((label) => ({ label, description: "A colour" })),
          },
        ],
      }),
    ]),
    says: "Which colour?",
  }),
  dialog({
    name: "a plan",
    raise: stopsAt("Would you like to proceed?", plan("# Add a table\n"), { mode: "plan" }),
    says: "Plan: Add a table",
  }),
  dialog({
    name: "an MCP server's form",
    raise: stopsAt(/Calling ops|ops - sign_in/, [tool("mcp__ops__sign_in", {})], WITH_OPS),
    says: "ops asks: Which account?",
    resume: undefined,
  }),
  dialog({
    name: "an MCP server's link",
    raise: stopsAt("https://ops.example/sign-in", [tool("mcp__ops__sign_in", { realm: "web" })], WITH_OPS),
    says: "https://ops.example/sign-in",
  }),
  dialog({
    name: "an Agent SDK app's prompt",
    async raise(host) {
      await (await host.sdkApp("Go", bash("touch made"))).prints(/can_use_tool/);
    },
    says: "touch made",
    resume: undefined,
  }),
  dialog({
    name: "a new MCP server, before any hook",
    raise: newMcpServer([]),
    says: "Claude Code waits at a dialog before it starts",
    resume: startsAsOneRun,
  }),
  dialog({
    name: "a new MCP server, under run",
    raise: newMcpServer(["agent-bridge", "run", "--"]),
    says: "New MCP server found in this project: local",
    resume: startsAsOneRun,
  }),
  dialog({
    name: "a folder that is not yet trusted",
    raise: (host) => host.claude({ mode: null, args: ["Go"], trusted: false, shows: "trust this folder" }),
    says: "Claude Code waits at a dialog before it starts",
  }),
  dialog({
    name: "a usage limit that holds two runs",
    async raise(host) {
      const limit = usageLimit();
      await stopsAt("hit your", [limit], { env: SUBSCRIBER })(host);
      await stopsAt("hit your", [limit], { env: SUBSCRIBER })(host);
    },
    says: /resets \d/,
    async resume(_, host, device) {
      const isHeld = ({ card, envelope }) => card.cwd === host.project && envelope.alerts[0]?.limit?.until;
      await until("both are held until a known time", () => device.runs.filter(isHeld).length === 2);
      for (const { pid } of await host.runs()) process.kill(pid, "SIGTERM");
    },
  }),
  failure(
    "an empty account",
    apiError(400, "invalid_request_error", "Your credit balance is too low"),
    /Credit balance/,
  ),
  failure(
    "a key that is refused",
    apiError(401, "authentication_error", "invalid x-api-key", NO_RETRY),
    /API key|authenticate/,
  ),
  failure("an API that stays overloaded", apiError(529, "overloaded_error", "Overloaded"), /Repeated 529/),
  failure("a model that is gone", apiError(404, "not_found_error", "model: gone"), /selected model/),
  failure(
    "a long wait to retry",
    apiError(429, "rate_limit_error", "Slow down", { "retry-after": "18000" }),
    /Slow down/,
  ),
  failure(
    "a prompt that is too long",
    apiError(400, "invalid_request_error", "prompt is too long"),
    /Prompt is too long/,
  ),
  dialog({
    name: "replies that are always cut off",
    raise: stopsAt("output token maximum", Array(9).fill({ ...say("Cut"), stop: "max_tokens" })),
    says: "output token maximum",
    resume: undefined,
  }),
  {
    name: "a death in mid-turn",
    async raise(host) {
      const claude = await stopsAt("esc to interrupt", [silence])(host);
      await host.seesRun("working", (run) => run.name === "Go");
      process.kill(claude.pid, "SIGKILL");
    },
    state: "done",
    pages: 1,
  },
  {
    name: "a stall with nobody at the terminal",
    host: QUICK_TICKS,
    raise: async (host) => (await stopsAt("esc to interrupt", [silence])(host)).leave(host),
    state: "stalled",
    says: "nothing for",
    pages: 1,
    within: 4000,
  },
  {
    name: "a stall with someone at the terminal",
    host: QUICK_TICKS,
    raise: stopsAt("esc to interrupt", [silence]),
    state: "stalled",
    pages: 0,
    within: 4000,
  },
  {
    name: "a loop with nobody at the terminal",
    async raise(host) {
      const first = later();
      const retries = [() => first.promise, bash("ls missing"), bash("ls missing"), silence];
      const claude = await stopsAt("esc to interrupt", retries)(host);
      await claude.leave(host);
      first.resolve(bash("ls missing"));
    },
    state: "stalled",
    says: "looping",
    pages: 1,
  },
  {
    name: "a short retry",
    raise: stopsAt("retrying in", [apiError(500, "api_error", "Boom", { "retry-after": "20" })]),
    state: "working",
    pages: 0,
  },
  {
    name: "a Stop hook that carries the turn on",
    async raise(host) {
      const command = `echo '{"decision": "block", "reason": "Carry on"}'`;
      const settings = { hooks: { Stop: [{ hooks: [{ type: "command", command }] }] } };
      const claude = await stopsAt("First pass.", [say("First pass."), silence], { settings })(host);
      await claude.model.hears("Carry on");
    },
    state: "working",
    says: "First pass.",
    pages: 0,
  },
  {
    name: "Esc in a turn",
    async raise(host) {
      await dismiss(await stopsAt("esc to interrupt", [silence])(host));
    },
    state: "idle",
    pages: 0,
  },
  {
    name: "a menu that the person opens after a turn",
    async raise(host) {
      const claude = await stopsAt("Finished.", [say("Finished.")])(host);
      await claude.prompt("/config");
      await until("its status shows the menu", () => claude.session.waitingFor === "dialog open");
    },
    state: "idle",
    says: "Finished.",
    pages: 0,
  },
  dialog({
    name: "a hook of the user's that stops the turn before a call",
    raise: stopsAt("Budget spent", [bash("ls")], { settings: hookSays("PreToolUse", OVER_BUDGET) }),
    says: "A hook stopped the turn: Budget spent",
    resume: undefined,
  }),
  {
    name: "a hook of the user's that stops a worker after a call",
    async raise(host) {
      host.addClaudeSettings(hookSays("PostToolUse", OVER_BUDGET));
      const model = await host.model();
      const options = { mode: null, wrap: ["agent-bridge", "run", "--worker", "--"] };
      await Claude.print(host.scope, host, model, model.on("Go", bash("ls")), options).exited();
    },
    state: "done",
    says: "Budget spent",
    pages: 1,
  },
  {
    name: "a hook of the user's that refuses the prompt on the command line",
    raise(host) {
      host.addClaudeSettings(hookSays("UserPromptSubmit", { decision: "block", reason: "No ticket named" }));
      return host.claude({ mode: null, args: ["Go"], shows: "No ticket named" });
    },
    state: "blocked",
    says: "A hook refused the prompt: No ticket named",
    pages: 1,
  },
];
