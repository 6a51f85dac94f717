// The real Codex from npm, in a temporary home and against the mock model.
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { WebSocketServer } from "ws";
import { Agent, fenced, inPackage, KEY, OPS, put } from "./agent.ts";
import { RESPONSES } from "./dialects.ts";
import { Model, say, tool } from "./model.ts";
import { isRunning, Process } from "./process.ts";
import { until } from "./wait.ts";

const CODEX = [process.execPath, inPackage("@openai/codex", "bin", "codex.js")];

/**
 * The mock for Codex, whose default model is given its tools among the input and not beside it. Codex wraps what
 * it asks of a subagent or of its reviewer in words of its own, so those are scripted by what they mention.
 */
async function startModel(scope) {
  const mentions = new Set<string>();
  const read = ({ input, tools }) => {
    const body = RESPONSES.read({ input, tools: tools ?? input.flatMap((item) => item.tools ?? []) });
    const last = JSON.stringify(input.at(-1));
    const isAsked = !input.at(-1).type.endsWith("_output");
    for (const text of mentions) {
      if (isAsked && last.includes(text)) body.messages.push({ role: "user", content: [say(text)] });
    }
    return body;
  };
  const model = await Model.start(scope, { ...RESPONSES, read });
  return Object.assign(model, {
    onMention: (text, reply) => mentions.add(model.on(text, reply)),
  });
}

/** What Codex's own reviewer says to let a call run. */
export const APPROVAL = say(
  JSON.stringify({ risk_level: "low", user_authorization: "high", outcome: "allow", rationale: "Fine" }),
);

/** A command that needs permission. */
export const escalated = (cmd) =>
  tool("exec_command", { cmd, sandbox_permissions: "require_escalated", justification: "It needs to write" });

/** The default model calls most tools from a script. */
export const fromScript = ({ name, input }) =>
  tool("exec", `text(await tools.${name}(${JSON.stringify(input)}))`);

/** Its own `stop` would wait for a turn that a failed test has left open. */
async function endDaemon(folder) {
  const record = join(folder, "app-server-daemon", "daemon.pid");
  const { pid } = existsSync(record) ? JSON.parse(readFileSync(record, "utf8")) : {};
  if (pid && isRunning(pid)) process.kill(pid, "SIGKILL");
  await until("Codex's daemon has gone", () => !pid || !isRunning(pid));
}

/** Makes Codex ask about every write, start quickly and end its sessions soon. */
const TUNED = `model = "gpt-5.5"
approval_policy = "on-request"
sandbox_mode = "read-only"
check_for_update_on_startup = false
suppress_unstable_features_warning = true
thread_unload_delay_secs = 1
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[notice.model_migrations]
"gpt-5.5" = "gpt-6-sol"

[features]
apps = false
daemon_updates = false
default_mode_request_user_input = true
plugins = false
shell_snapshot = false
`;

/**
 * Sets Codex up on `host` with Beckon's hooks, and gives the ways to start it. With `defaults`, it is told only
 * of the mock, the MCP server `ops` and the trusted project. `settings` are more lines for the top of its config.
 */
export async function codexOn(host, { defaults = false, settings = "" } = {}) {
  const model = await startModel(host.scope);
  const folder = join(host.home, "codex");
  Object.assign(host.env, { CODEX_HOME: folder });
  put(
    join(folder, "config.toml"),
    `model_provider = "mock"
${settings}
${defaults ? "" : TUNED}
[model_providers.mock]
name = "mock"
base_url = "${model.url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"

[mcp_servers.ops]
command = "${OPS[0]}"
args = ["${OPS[1]}"]

[projects."${host.project}"]
trust_level = "trusted"
`,
  );
  put(join(folder, "app-server-daemon", "settings.json"), { updater: { autoUpdateEnabled: false } });
  await host.ok(["install", "codex"]);
  const place = (env = {}) => ({
    cwd: host.project,
    env: { ...host.env, ...fenced(model), MOCK_KEY: KEY, ...env },
  });
  const run = (args, env = {}, wrap = []) =>
    new Process(host.scope, [...wrap, ...CODEX, ...args], place(env));
  host.scope.defer(() => endDaemon(folder));
  return {
    model,
    run,
    launcher: { command: CODEX, env: place().env },
    /** In a terminal. With `trust`, Codex must first ask about the hooks, and is told to trust them. */
    async open({ args = [], wrap = [], trust = false, shows = /GPT-\S+ \w+ · / } = {}) {
      const codex = await new Agent(model).open(host.scope, [...wrap, ...CODEX, ...args], place());
      if (trust) {
        await codex.shows("Hooks need review");
        await codex.pressCalmly("2");
        await codex.shows("› 2. Trust all");
        await codex.press("Enter");
        await codex.hides("Hooks need review");
      }
      await codex.shows(shows);
      return codex;
    },
  };
}

/**
 * Stands in for the daemon of a later Codex, with one session that has been prompted with `prompt`.
 * It gives a function that sends a message about that session to Beckon.
 */
export async function laterDaemon(host, prompt) {
  const path = join(host.scope.directory(), "control.sock");
  const server = createServer().listen(path);
  const sockets = new WebSocketServer({ server });
  host.scope.defer(() => {
    for (const client of sockets.clients) client.terminate();
    server.close();
  });
  let isSubscribed = false;
  sockets.on("connection", (client) =>
    client.on("message", (text) => {
      const { id, method } = JSON.parse(String(text));
      if (method && id) client.send(JSON.stringify({ id, result: {} }));
      isSubscribed ||= method === "thread/resume";
    }),
  );
  const payload = { hook_event_name: "UserPromptSubmit", session_id: "one", cwd: host.project, prompt };
  const script = 'printf %s "$1" | agent-bridge hook codex; exec sleep 600';
  const command = ["sh", "-c", script, "app-server", JSON.stringify(payload), `--listen=unix://${path}`];
  new Process(host.scope, command, { cwd: host.project, env: host.env });
  await until("Beckon has joined the session", () => isSubscribed);
  return (method, params, id = undefined) => {
    const message = JSON.stringify({ id, method, params: { threadId: "one", ...params } });
    for (const client of sockets.clients) client.send(message);
  };
}
