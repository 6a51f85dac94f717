// Hooks that are installed and cannot run. Each cause, and each near miss, is put to the real agent.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { put } from "./harness/agent.ts";
import { codexOn } from "./harness/codex.ts";
import { geminiOn } from "./harness/gemini.ts";
import { BRIDGE, Host } from "./harness/host.ts";
import { adding, claudeBriefly, MARKER, tryEach } from "./harness/obstacles.ts";
import { opencodeOn } from "./harness/opencode.ts";
import { Process } from "./harness/process.ts";
import { Scope } from "./harness/scope.ts";

const USER = ".claude/settings.json";
const PROJECT = "project/.claude/settings.json";
const LOCAL = "project/.claude/settings.local.json";
const [OFF, ON] = [{ disableAllHooks: true }, { disableAllHooks: false }];

describe("doctor agrees on whether the hooks run with", { concurrency: 2 }, () => {
  test("Claude Code", async (t) => {
    const host = new Host(new Scope(t));
    await host.install();
    const withEntry = (event: string) => (old: string) =>
      old.replace(`"${event}": [`, `"${event}": [{"type": "command", "command": "true"},`);
    await tryEach(host, claudeBriefly(host), [
      {},
      { files: { [USER]: adding(OFF) }, says: /"disableAllHooks" is true in \S+settings.json; remove/ },
      { files: { [PROJECT]: OFF }, says: /project\/.claude\/settings.json/ },
      { files: { [LOCAL]: `\ufeff${JSON.stringify(OFF)}\r\n` }, says: /settings.local.json/ },
      { files: { [PROJECT]: OFF, [LOCAL]: ON } },
      { files: { [USER]: adding(OFF), [PROJECT]: ON }, says: /disableAllHooks/ },
      { files: { [PROJECT]: `// Ours\n${JSON.stringify(OFF)}` } },
      { files: { [PROJECT]: { ...OFF, model: 5 } } },
      { files: { [USER]: adding({ allowManagedHooksOnly: true, strictPluginOnlyCustomization: true }) } },
      { files: { [USER]: (old) => `// Mine\n${old}` }, says: /ignores the whole of .* near line 1/ },
      { files: { [USER]: (old) => `\ufeff${old.replaceAll("\n", "\r\n")}` } },
      {
        files: { [USER]: adding({ permissions: { allow: "Bash" } }) },
        says: /"permissions.allow" is not a list/,
      },
      { files: { [USER]: adding({ cleanupPeriodDays: 0 }) }, says: /cleanupPeriodDays/ },
      { files: { [USER]: withEntry("PreToolUse") }, says: /entry 1 of "hooks.PreToolUse" is malformed/ },
      { files: { [USER]: withEntry("Stop") } },
      { files: { [USER]: adding({ env: { CLAUDE_CODE_SIMPLE: "1" } }) }, says: /"env" in .* sets/ },
      { files: { [PROJECT]: { env: { CLAUDE_CODE_SIMPLE: "1" } } } },
      { env: { CLAUDE_CODE_SIMPLE: "yes" }, says: /CLAUDE_CODE_SIMPLE is set.*unset/ },
      { env: { CLAUDE_CODE_SIMPLE: "0" } },
      { env: { CLAUDE_CODE_SAFE_MODE: "1" }, says: /CLAUDE_CODE_SAFE_MODE/ },
      { env: { CLAUDE_CODE_RESTRICTED: "1" }, says: /CLAUDE_CODE_RESTRICTED/ },
    ]);
  });

  test("Codex", async (t) => {
    const host = new Host(new Scope(t));
    const { open, run } = await codexOn(host);
    const exec = () => run(["exec", "--skip-git-repo-check", "Go"]);
    await tryEach(host, exec, [{ says: /you have not trusted them in \S+hooks.json; start `codex`/ }]);
    await open({ trust: true, args: ["--no-daemon"] });
    const [config, hooks] = ["codex/config.toml", "codex/hooks.json"];
    const feature = (line: string) => (old: string) => old.replace("[features]", `[features]\n${line}`);
    const turnedOff = (old: string) => old.replaceAll("trusted_hash", "enabled = false\ntrusted_hash");
    await tryEach(host, exec, [
      {},
      { files: { [config]: feature("hooks = false") }, says: /features.hooks is false in \S+config.toml/ },
      { files: { [config]: feature("codex_hooks = false") }, says: /features.codex_hooks/ },
      { files: { [config]: feature("codex_hooks = false\nhooks = true") } },
      { files: { [config]: (old) => `allow_managed_hooks_only = true\r\n${old}` } },
      { files: { [config]: turnedOff }, says: /turned them off in \S+config.toml/ },
      { files: { "project/.codex/config.toml": "features.hooks = false" }, says: /project\/.codex/ },
      {
        files: { [hooks]: (old) => old.replaceAll("for b in ", "for b in '/opt/agent-bridge' ") },
        says: /changed/,
      },
      { files: { [hooks]: adding({ description: "Mine" }) } },
      { files: { [hooks]: adding({ $schema: "x" }) }, says: /does not know the key "\$schema"/ },
      { files: { [hooks]: (old) => `\ufeff${old}` }, says: /byte order mark/ },
    ]);
  });

  test("Gemini CLI", async (t) => {
    const host = new Host(new Scope(t));
    const { run } = await geminiOn(host);
    const [user, folders] = ["gemini/.gemini/settings.json", "gemini/.gemini/trustedFolders.json"];
    // It runs with no bridge on its PATH, so its hooks must be told where the one that leaves a mark is.
    const installed = readFileSync(join(host.home, user), "utf8");
    put(join(host.home, user), installed.replaceAll(realpathSync(BRIDGE), join(host.home, MARKER)));
    const wary = adding({ security: { auth: { selectedType: "gemini-api-key" } } });
    const trusted = { [host.project]: "TRUST_PARENT" };
    await tryEach(host, () => run(["-p", "Go"]), [
      {
        files: { [user]: adding({ hooksConfig: { enabled: false } }) },
        says: /hooksConfig.enabled" is false/,
      },
      {
        files: { "project/.gemini/settings.json": '// Ours\n{"hooksConfig": {"disabled": ["Beckon"]}}' },
        says: /"hooksConfig.disabled" in \S+project\S+ lists them/,
      },
      {
        files: { [user]: wary, [folders]: { [host.home]: "TRUST_FOLDER", [host.project]: "DO_NOT_TRUST" } },
        says: /not to trust/,
      },
      {
        files: {
          [user]: wary,
          [folders]: trusted,
          "project/.gemini/settings.json": { hooksConfig: { disabled: ["lint"] } },
        },
      },
    ]);
  });

  test("OpenCode", async (t) => {
    const host = new Host(new Scope(t));
    const { run } = await opencodeOn(host);
    await tryEach(host, () => run(["run", "Go"]), [
      { env: { OPENCODE_PURE: "0" } },
      { env: { OPENCODE_PURE: "1" }, says: /OPENCODE_PURE is set/ },
    ]);
  });
});

test("install, status and doctor all name the cause, in a folder that the daemon was never told of", async (t) => {
  const host = new Host(new Scope(t));
  await host.startDaemon();
  const env = { CLAUDE_CONFIG_DIR: join(host.home, "moved") };
  const file = join(env.CLAUDE_CONFIG_DIR, "settings.json");
  put(file, OFF);
  const warning = `Claude Code cannot run Beckon's hooks: "disableAllHooks" is true in ${file}; remove that setting`;
  assert.ok((await host.ok(["install", "claude"], { env })).includes(`Warning: ${warning}`));
  assert.deepEqual((await host.status()).warnings, [warning]);
  const { code, stdout } = await host.run(["doctor"], { env });
  assert.deepEqual([code, stdout.split(warning).length], [1, 2]);
  assert.match(stdout, /The first step that fails: hooks/);

  put(file, adding(ON)(readFileSync(file, "utf8")));
  assert.deepEqual((await host.status()).warnings, []);
});

test("a hook whose binary has gone is named, until it is installed again", async (t) => {
  const host = new Host(new Scope(t), { env: { PATH: "/usr/bin:/bin" } });
  const old = join(host.home, "agent-bridge");
  copyFileSync(BRIDGE, old);
  await new Process(host.scope, [old, "install", "claude"], { env: host.env }).exited();
  assert.deepEqual((await host.status()).warnings, []);
  rmSync(old);
  assert.match(
    (await host.status()).warnings.join(),
    /calls \S+, which is gone.*`agent-bridge install claude`/,
  );
  await host.install();
  assert.deepEqual((await host.status()).warnings, []);
});
