// The real Claude Code from npm, in a temporary home and against the mock model.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Agent, inPackage, KEY, OPS } from "./agent.ts";
import { Process } from "./process.ts";

export const CLAUDE = inPackage(`@anthropic-ai/claude-code-${process.platform}-${process.arch}`, "claude");

/** Skips the first-run screens for `place`, `{ home, project, env }`, and gives the environment to run in. */
export function prepare({ home, project, env }, model, more, trusted = true) {
  const path = join(home, ".claude.json");
  const config = existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {};
  if (!config.projects?.[project]) {
    mkdirSync(join(home, ".claude"), { recursive: true });
    const firstRunDone = {
      hasCompletedOnboarding: true,
      theme: "dark",
      customApiKeyResponses: { approved: [KEY], rejected: [] },
      projects: { ...config.projects, [project]: { hasTrustDialogAccepted: trusted } },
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

const modeFlags = (mode) => (mode ? ["--permission-mode", mode] : []);

function stopSupervisorWith(scope, options) {
  scope.defer(() => new Process(scope, [CLAUDE, "daemon", "stop", "--any"], options).exited());
}

export class Claude extends Agent {
  /** An interactive session that `shows` its prompt. With a `mode` of null it has no flags, as most people start it. */
  static async start(
    scope,
    place,
    model,
    { mode = "manual", args = [], env = {}, wrap = [], shows = "❯", trusted = true } = {},
  ) {
    const claude = new Claude(model);
    claude.place = place;
    await claude.open(scope, [...wrap, CLAUDE, ...modeFlags(mode), ...args], {
      cwd: place.project,
      env: prepare(place, model, env, trusted),
    });
    await claude.shows(shows);
    return claude;
  }

  /** `claude -p`, as a script would run it. */
  static print(scope, place, model, prompt, { mode = "manual", args = [], env = {}, wrap = [] } = {}) {
    return new Process(scope, [...wrap, CLAUDE, "-p", prompt, ...modeFlags(mode), ...args], {
      cwd: place.project,
      env: prepare(place, model, env),
    });
  }

  static underApp(scope, place, model, prompt) {
    const script = fileURLToPath(new URL("sdk-app.mjs", import.meta.url));
    const options = { cwd: place.project, env: prepare(place, model, {}) };
    const app = new Process(scope, [process.execPath, script, CLAUDE, prompt], options);
    scope.defer(() => app.end());
    return app;
  }

  /** `claude --bg`: a session with no terminal, under a supervisor of Claude Code's that ends with the scope. */
  static background(scope, place, model, prompt) {
    const options = { cwd: place.project, env: prepare(place, model, {}) };
    stopSupervisorWith(scope, options);
    return new Process(scope, [CLAUDE, "--bg", prompt, "--permission-mode", "manual"], options);
  }

  /** Presses Left, after which the session goes on under Claude Code's supervisor. */
  async sendToBackground() {
    const { scope, project } = this.place;
    stopSupervisorWith(scope, { cwd: project, env: prepare(this.place, this.model, {}) });
    await this.shows("← for agents");
    await this.pressCalmly("Left");
    await this.shows("moved to the background");
  }

  showsDialog() {
    return this.shows(/❯ 1\. /);
  }

  /** Picks the dialog's option that starts with `label`. A dialog ignores keys in its first moments. */
  async choose(label) {
    const option = new RegExp(`(\\d)\\. ${label}`);
    const [, digit] = await this.watch(`a dialog offers "${label}"`, (screen) => screen.match(option));
    await this.pressCalmly(digit);
  }

  async dismiss() {
    await this.showsDialog();
    await this.pressCalmly("Escape");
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

const ops = { command: OPS[0], args: OPS.slice(1) };
/** Arguments that give Claude Code the MCP server `ops`. */
export const MCP_ARGS = ["--mcp-config", JSON.stringify({ mcpServers: { ops } })];

/** The environment of a made-up subscription: only those have usage limits. */
export const SUBSCRIBER = { ANTHROPIC_API_KEY: undefined, CLAUDE_CODE_OAUTH_TOKEN: "made-up-token" };
