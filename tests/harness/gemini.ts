// The real Gemini CLI from npm, in a temporary home and against the mock model.
import { createServer } from "node:http";
import { join } from "node:path";
import { Agent, fenced, inPackage, KEY, OPS, put } from "./agent.ts";
import { GENERATE } from "./dialects.ts";
import { Model } from "./model.ts";
import { Process } from "./process.ts";

const GEMINI = [process.execPath, inPackage("@google/gemini-cli", "bundle", "gemini.js")];

/** A login, and no update of the copy that all tests share. */
const LEAST = {
  general: { enableAutoUpdate: false },
  security: { auth: { selectedType: "gemini-api-key" } },
};
/** Starts sooner, and has an MCP server. */
const TUNED = {
  general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
  privacy: { usageStatisticsEnabled: false },
  telemetry: { enabled: false },
  security: { ...LEAST.security, folderTrust: { enabled: false } },
  model: { name: "gemini-2.5-flash" },
  tools: { useRipgrep: false },
  mcpServers: { ops: { command: OPS[0], args: [OPS[1]] } },
};

/** Answers what Gemini CLI asks a small model in order to choose a model, and sends the rest on to `model`. */
function serveRouter(scope, model) {
  const choice = {
    complexity_reasoning: "Simple",
    complexity_score: 1,
    reasoning: "Simple",
    model_choice: "flash",
  };
  const content = { role: "model", parts: [{ text: JSON.stringify(choice) }] };
  const server = createServer((request, response) => {
    request.resume().on("end", () => {
      if (request.url.includes(":generateContent")) {
        response.writeHead(200, { "content-type": "application/json" });
        response.end(JSON.stringify({ candidates: [{ content, finishReason: "STOP" }] }));
      } else {
        response.writeHead(307, { location: model.url + new URL(request.url, model.url).pathname }).end();
      }
    });
  });
  // Gemini CLI would reconnect without a pause to a proxy that only hung up.
  server.on("connect", (_request, socket) =>
    socket.on("error", () => {}).end("HTTP/1.1 403 Forbidden\r\n\r\n"),
  );
  return scope.listen(server);
}

/**
 * Sets Gemini CLI up on `host` with Beckon's hooks, and gives the ways to start it.
 * With `defaults`, it is as after a login and a Yes to "Do you trust this folder?", plus any `settings`.
 */
export async function geminiOn(host, { defaults = false, settings = {}, trusted = true } = {}) {
  const model = await Model.start(host.scope, GENERATE);
  const url = await serveRouter(host.scope, model);
  Object.assign(host.env, { GEMINI_CLI_HOME: join(host.home, "gemini") });
  const folder = join(host.home, "gemini", ".gemini");
  put(join(folder, "settings.json"), { ...(defaults ? LEAST : TUNED), ...settings });
  put(join(folder, "trustedFolders.json"), trusted ? { [host.project]: "TRUST_FOLDER" } : {});
  await host.ok(["install", "gemini"]);
  // Gemini CLI expands variables in its settings, which the hook's search for the bridge must survive.
  const offPath = { PATH: process.env.PATH };
  const place = () => ({
    cwd: host.project,
    env: {
      ...host.env,
      ...fenced({ url }),
      ...offPath,
      TMPDIR: host.home,
      GEMINI_API_KEY: KEY,
      GOOGLE_GEMINI_BASE_URL: url,
    },
  });
  return {
    model,
    launcher: { command: GEMINI, env: place().env },
    run: (args) => new Process(host.scope, [...GEMINI, ...args], place()),
    async open({ args = [], wrap = [], shows = "Type your message" } = {}) {
      const gemini = await new Agent(model).open(host.scope, [...wrap, ...GEMINI, ...args], place());
      await gemini.shows(shows);
      return gemini;
    },
  };
}
