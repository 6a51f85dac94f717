// The real OpenCode from npm, in a temporary home and against the mock model.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { Agent, fenced, inPackage, KEY, OPS, put } from "./agent.ts";
import { CHAT } from "./dialects.ts";
import { Model } from "./model.ts";
import { Process } from "./process.ts";

const OPENCODE = inPackage(`opencode-${process.platform}-${process.arch}`, "bin", "opencode");

/** Starts sooner, asks before it acts, and has an MCP server. */
const TUNED = {
  permission: { bash: "ask", edit: "ask", "ops_*": "ask" },
  mcp: { ops: { type: "local", command: OPS } },
  autoupdate: false,
  share: "disabled",
  snapshot: false,
  lsp: false,
  formatter: false,
};

/**
 * Sets OpenCode up on `host` with Beckon's plugin, and gives the ways to start it.
 * With `defaults`, its settings name the mock provider and nothing else.
 */
export async function opencodeOn(host, { defaults = false } = {}) {
  const model = await Model.start(host.scope, CHAT);
  Object.assign(host.env, { XDG_CONFIG_HOME: join(host.home, "config") });
  const folder = join(host.home, "config", "opencode");
  const options = { baseURL: `${model.url}/v1`, apiKey: KEY };
  put(join(folder, "opencode.json"), {
    model: "mock/model",
    provider: { mock: { npm: "@ai-sdk/openai-compatible", options, models: { model: {} } } },
    ...(defaults ? {} : TUNED),
  });
  // Without these it would first fetch its plugin library.
  const dependencies = { "@opencode-ai/plugin": "*" };
  mkdirSync(join(folder, "node_modules"));
  put(join(folder, "package.json"), { dependencies });
  put(join(folder, "package-lock.json"), { lockfileVersion: 3, packages: { "": { dependencies } } });
  await host.ok(["install", "opencode"]);
  const place = () => ({
    cwd: host.project,
    env: {
      ...host.env,
      ...fenced(model),
      TMPDIR: host.home,
      OPENCODE_DISABLE_AUTOUPDATE: "1",
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
    },
  });
  return {
    model,
    launcher: { command: [OPENCODE], env: place().env },
    // Its log goes to stderr, where a wait that gives up shows it.
    run: (args) => new Process(host.scope, [OPENCODE, ...args, "--print-logs"], place()),
    async open({ args = [], wrap = [], shows = "Ask anything" } = {}) {
      const opencode = await new Agent(model).open(host.scope, [...wrap, OPENCODE, ...args], place());
      await opencode.shows(shows);
      return opencode;
    },
  };
}
