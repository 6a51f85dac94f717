// The real Gemini CLI from npm, in a temporary home and against the mock model.
import { join } from "node:path";
import { Agent, fenced, inPackage, KEY, OPS, put } from "./agent.ts";
import { GENERATE } from "./dialects.ts";
import { Model } from "./model.ts";
import { Process } from "./process.ts";

const GEMINI = [process.execPath, inPackage("@google/gemini-cli", "bundle", "gemini.js")];

/** Sets Gemini CLI up on `host` with Beckon's hooks, and gives the ways to start it. */
export async function geminiOn(host) {
  const model = await Model.start(host.scope, GENERATE);
  Object.assign(host.env, { GEMINI_CLI_HOME: join(host.home, "gemini") });
  put(join(host.home, "gemini", ".gemini", "settings.json"), {
    general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
    privacy: { usageStatisticsEnabled: false },
    telemetry: { enabled: false },
    security: { auth: { selectedType: "gemini-api-key" }, folderTrust: { enabled: false } },
    model: { name: "gemini-2.5-flash" },
    tools: { useRipgrep: false },
    mcpServers: { ops: { command: OPS[0], args: [OPS[1]] } },
  });
  await host.ok(["install", "gemini"]);
  // Gemini CLI expands variables in its settings, which the hook's search for the bridge must survive.
  const offPath = { PATH: process.env.PATH };
  const place = () => ({
    cwd: host.project,
    env: {
      ...host.env,
      ...fenced(model),
      ...offPath,
      GEMINI_API_KEY: KEY,
      GOOGLE_GEMINI_BASE_URL: model.url,
    },
  });
  return {
    model,
    run: (args) => new Process(host.scope, [...GEMINI, ...args], place()),
    async open() {
      const gemini = await new Agent(model).open(host.scope, GEMINI, place());
      await gemini.shows("Type your message");
      return gemini;
    },
  };
}
