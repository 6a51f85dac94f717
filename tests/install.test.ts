// `install` and `uninstall` for every agent at once, as a person with all of them would run it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { test } from "node:test";
import { put } from "./harness/agent.ts";
import { filesUnder } from "./harness/files.ts";
import { Host } from "./harness/host.ts";
import { BIN_DIR } from "./harness/process.ts";
import { Scope } from "./harness/scope.ts";

const PLUGIN = ".config/opencode/plugins/beckon.js";
const OWN_HOOK = { hooks: [{ type: "command", command: "say done" }] };

function contents({ home, beckonHome }) {
  const paths = filesUnder(home).filter((path) => !path.startsWith(beckonHome));
  return Object.fromEntries(paths.map((path) => [relative(home, path), readFileSync(path, "utf8")]));
}

test("each agent that is found is added to, once, and gets its own files back", async (t) => {
  const host = new Host(new Scope(t), { env: { PATH: "/nonexistent" } });
  put(join(host.home, ".codex/hooks.json"), { hooks: { Stop: [OWN_HOOK] } });
  put(join(host.home, ".codex/config.toml"), 'model = "mine"\n');
  put(join(host.home, ".gemini/settings.json"), '{\r\n  // Mine\r\n  "ui": {}\r\n}\r\n');
  put(join(host.home, ".config/opencode/plugins/mine.js"), "export {};\n");
  const before = contents(host);

  const report = await host.ok(["install"]);
  const installed = contents(host);
  assert.match(report, /Codex runs no hook until you trust it/);
  assert.doesNotMatch(report, /Warning/);
  const changed = Object.keys(installed).filter((path) => installed[path] !== before[path]);
  assert.deepEqual(changed.sort(), [".codex/hooks.json", PLUGIN, ".gemini/settings.json"]);
  // Codex knows a trusted hook by its place in the list.
  assert.deepEqual(JSON.parse(installed[".codex/hooks.json"]).hooks.Stop[0], OWN_HOOK);

  assert.equal((await host.ok(["install"])).match(/up to date/g).length, 3);
  assert.deepEqual(contents(host), installed);
  await host.ok(["uninstall"]);
  assert.deepEqual(contents(host), before);
});

test("somebody else's file in the plugin's place is neither replaced nor deleted", async (t) => {
  const host = new Host(new Scope(t));
  put(join(host.home, PLUGIN), "export const Mine = async () => ({});\n");
  const before = contents(host);

  const { code, stderr } = await host.run(["install", "opencode"]);
  assert.equal(code, 1);
  assert.match(stderr, /beckon\.js, line 1: this is not Beckon's plugin/);
  await host.ok(["uninstall", "opencode"]);
  assert.deepEqual(contents(host), before);
});

test("both binaries print completions that bash accepts", () => {
  for (const [program, command] of Object.entries({
    "agent-bridge": "preflight",
    "beckon-relay": "backup",
  })) {
    const script = execFileSync(join(BIN_DIR, program), ["completions", "bash"], {
      encoding: "utf8",
      env: {},
    });
    assert.ok(script.includes(command));
    execFileSync("bash", ["-n"], { input: script });
  }
});
