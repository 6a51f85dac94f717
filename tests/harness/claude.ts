// The real Claude Code from npm, in a temporary home and against the mock model.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Process } from "./process.ts";
import { Terminal } from "./terminal.ts";

const KEY = "made-up-key";
/** Claude Code takes an Enter that follows text too closely as part of a paste, and shows no sign of it. */
const PASTE_WINDOW_MS = 400;

const nativePackage = `@anthropic-ai/claude-code-${process.platform}-${process.arch}/package.json`;
export const CLAUDE = join(dirname(createRequire(import.meta.url).resolve(nativePackage)), "claude");

/** Skips the first-run screens for `place`, `{ home, project, env }`, and gives the environment to run in. */
function prepare({ home, project, env }, model, more) {
  const path = join(home, ".claude.json");
  const config = existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {};
  if (!config.projects?.[project]) {
    mkdirSync(join(home, ".claude"), { recursive: true });
    const firstRunDone = {
      hasCompletedOnboarding: true,
      theme: "dark",
      customApiKeyResponses: { approved: [KEY], rejected: [] },
      projects: { ...config.projects, [project]: { hasTrustDialogAccepted: true } },
    };
    writeFileSync(path, JSON.stringify({ ...config, ...firstRunDone }));
  }
  return {
    ...env,
    ANTHROPIC_API_KEY: KEY,
    ANTHROPIC_BASE_URL: model.url,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_TMPDIR: join(home, "tmp"),
    // The mock refuses to tunnel, so that nothing leaves the machine.
    HTTPS_PROXY: model.url,
    NO_PROXY: "127.0.0.1,localhost",
    ...more,
  };
}

export class Claude extends Terminal {
  /** An interactive session, ready for its first prompt. */
  static async start(scope, place, model, { mode = "manual", args = [], env = {}, wrap = [] } = {}) {
    const claude = new Claude();
    claude.place = place;
    claude.model = model;
    await claude.open(scope, [...wrap, CLAUDE, "--permission-mode", mode, ...args], {
      cwd: place.project,
      env: prepare(place, model, env),
    });
    await claude.shows("❯");
    return claude;
  }

  /** `claude -p`, as a script would run it. */
  static print(scope, place, model, prompt, { mode = "manual", args = [], env = {}, wrap = [] } = {}) {
    return new Process(scope, [...wrap, CLAUDE, "-p", prompt, "--permission-mode", mode, ...args], {
      cwd: place.project,
      env: prepare(place, model, env),
    });
  }

  /** `claude --bg`: a session with no terminal, under a supervisor of Claude Code's that ends with the scope. */
  static background(scope, place, model, prompt) {
    const options = { cwd: place.project, env: prepare(place, model, {}) };
    scope.defer(() => new Process(scope, [CLAUDE, "daemon", "stop", "--any"], options).exited());
    return new Process(scope, [CLAUDE, "--bg", prompt, "--permission-mode", "manual"], options);
  }

  /** Types a prompt or a slash command, and scripts the model's `replies` to it. */
  async prompt(text, ...replies) {
    this.model.on(text, ...replies);
    await this.type(text);
    await this.shows(text);
    await sleep(PASTE_WINDOW_MS);
    await this.press("Enter");
  }

  showsDialog() {
    return this.shows(/❯ 1\. /);
  }

  /** Picks the dialog's option that starts with `label`. A dialog ignores keys in its first moments. */
  async choose(label) {
    const option = new RegExp(`(\\d)\\. ${label}`);
    const [, digit] = await this.watch(`a dialog offers "${label}"`, (screen) => screen.match(option));
    await sleep(PASTE_WINDOW_MS);
    await this.press(digit);
  }

  async dismiss() {
    await this.showsDialog();
    await sleep(PASTE_WINDOW_MS);
    await this.press("Escape");
  }

  /** Claude Code's own record of this process. */
  get session() {
    return JSON.parse(readFileSync(join(this.place.home, ".claude", "sessions", `${this.pid}.json`), "utf8"));
  }

  async quit() {
    await this.prompt("/exit");
    await this.exited();
  }
}

const ops = { command: process.execPath, args: [fileURLToPath(new URL("mcp-server.mjs", import.meta.url))] };
/** Arguments that give Claude Code the MCP server `ops`. */
export const MCP_ARGS = ["--mcp-config", JSON.stringify({ mcpServers: { ops } })];

/** The environment of a made-up subscription: only those have usage limits. */
export const SUBSCRIBER = { ANTHROPIC_API_KEY: undefined, CLAUDE_CODE_OAUTH_TOKEN: "made-up-token" };
