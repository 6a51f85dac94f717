// A host: a temporary home with a project in it, and the real agent-bridge.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { Claude } from "./claude.ts";
import { Model } from "./model.ts";
import { BIN_DIR, findProgram, isRunning, Process } from "./process.ts";
import { StandIn } from "./stand-in.ts";
import { until } from "./wait.ts";

export const BRIDGE = join(BIN_DIR, "agent-bridge");

export class Host {
  #model;

  /** `enter` goes before every command, to confine it. `config` is its config.json. */
  constructor(scope, { project = "project", env = {}, enter = [], config = undefined } = {}) {
    this.enter = enter;
    this.scope = scope;
    this.home = scope.directory();
    this.project = join(this.home, project);
    this.beckonHome = join(this.home, "beckon");
    mkdirSync(this.project);
    this.env = {
      PATH: BIN_DIR + delimiter + process.env.PATH,
      HOME: this.home,
      BECKON_HOME: this.beckonHome,
      SHELL: "/bin/bash",
      TERM: "xterm-256color",
      LANG: "C.UTF-8",
      // A container counts as unsupervised, and no result may depend on where the tests run.
      BECKON_UNSUPERVISED: "0",
      ...env,
    };
    if (config) {
      mkdirSync(this.beckonHome, { mode: 0o700 });
      writeFileSync(join(this.beckonHome, "config.json"), JSON.stringify(config));
    }
    // Deferred first, so it runs after every agent has ended and sent its last hook.
    scope.defer(() => this.run(["daemon", "stop"]));
  }

  /** Starts `agent-bridge ARGS…` in the project. */
  spawn(args, { env = {}, ...options } = {}) {
    const all = { cwd: this.project, env: { ...this.env, ...env }, ...options };
    return new Process(this.scope, [...this.enter, BRIDGE, ...args], all);
  }

  /** Runs it to its end, and gives `{ code, stdout, stderr }`. */
  run(args, options = {}) {
    return this.spawn(args, options).exited();
  }

  /** Runs it, expects success, and gives its output. */
  async ok(args, options = {}) {
    const { code, stdout, stderr } = await this.run(args, options);
    assert.equal(code, 0, `agent-bridge ${args.join(" ")}: ${stderr}`);
    return stdout;
  }

  /** Makes a fleet, and gives the first owner's link. */
  async init(link) {
    const { recovery_key, invite_url } = JSON.parse(await this.ok(["init", link, "--json", "--no-publish"]));
    this.recoveryKey = recovery_key;
    return invite_url;
  }

  /** A link for a new `host` or `device`, made with the recovery key. */
  async invite(kind, ...args) {
    const printed = await this.ok(["invite", kind, ...args], {
      env: { BECKON_RECOVERY_KEY: this.recoveryKey },
    });
    return printed.match(/https?:\/\/[^\s']+#[^\s']+/)[0];
  }

  join(link, ...args) {
    return this.ok(["join", link, ...args]);
  }

  install() {
    return this.ok(["install", "claude"]);
  }

  /** Adds settings of the user's own, hooks among them, to Claude Code's. */
  addClaudeSettings({ hooks = {}, ...more }) {
    const path = join(this.home, ".claude/settings.json");
    const settings = { ...JSON.parse(readFileSync(path, "utf8")), ...more };
    for (const [event, groups] of Object.entries(hooks)) settings.hooks[event].push(...groups);
    writeFileSync(path, JSON.stringify(settings));
  }

  /** Declares a launcher in the project for an agent's `command`, with all of that agent's variables. */
  async addLauncher(agent, { command, env }) {
    // The tmux server is the bridge's own, on a socket in this host's folder.
    const tmux = [findProgram(["tmux"]), "-S", join(this.beckonHome, "daemon.tmux")];
    this.launcherTmux = (...args) => new Process(this.scope, [...tmux, ...args], { env: this.env }).exited();
    this.scope.defer(async () => {
      const { stdout } = await this.launcherTmux("list-panes", "-a", "-F", "#{pane_pid}");
      await this.launcherTmux("kill-server");
      await until("the launched runs have ended", () => !(stdout.match(/\d+/g) ?? []).some(isRunning));
    });
    const saved = Object.keys(env).flatMap((name) => (env[name] ? ["--env", name] : []));
    await this.ok(["launcher", "add", agent, ...saved, "--", ...command], { env });
  }

  /** Runs git in the project, and gives its output. */
  git(...args) {
    const author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
    return execFileSync("git", [...author, ...args], { cwd: this.project, env: this.env, stdio: "pipe" })
      .toString()
      .trim();
  }

  /** Makes the project a repository whose first commit has these files. */
  commitFirst(files) {
    this.git("init", "-b", "main");
    for (const [file, text] of Object.entries(files)) this.write(file, text);
    this.git("add", "-A");
    this.git("commit", "-m", "First");
  }

  /** Kills all of this host's processes at once, as a power cut would. Linux only. */
  async losePower() {
    const isIts = (pid) => {
      try {
        return readFileSync(`/proc/${pid}/environ`, "utf8").split("\0").includes(`HOME=${this.home}`);
      } catch {
        return false;
      }
    };
    const own = () => readdirSync("/proc").filter((pid) => /^\d+$/.test(pid) && isIts(pid));
    await until("no process of the host's is left", () => {
      const pids = own();
      // All are stopped first, so that none sees another die.
      for (const signal of ["-STOP", "-KILL"]) spawnSync("kill", [signal, ...pids]);
      return pids.length === 0;
    });
  }

  async status() {
    return JSON.parse(await this.ok(["status", "--json"]));
  }

  async runs() {
    return (await this.status()).runs;
  }

  /** For a command that ends at once: its wrapper gives a daemon only a second to start. */
  startDaemon() {
    return this.status();
  }

  async killDaemon() {
    const { pid } = await this.status();
    process.kill(pid, "SIGKILL");
    await until("the daemon is dead", () => !isRunning(pid));
  }

  /** Waits for a run in `status` that `matches`, and gives it. */
  seesRun(what, matches) {
    return until(`the host sees a run ${what}`, async () => (await this.runs()).find(matches), {
      seen: async () => (await this.run(["status", "--json"])).stdout,
    });
  }

  has(file) {
    return existsSync(join(this.project, file));
  }

  /** Waits for a file in the project: the proof that a tool ran. */
  gets(file) {
    return until(`${file} exists`, () => this.has(file));
  }

  read(file) {
    return readFileSync(join(this.project, file), "utf8");
  }

  /** Writes a file in the project, and gives its path. */
  write(file, text = "") {
    mkdirSync(dirname(join(this.project, file)), { recursive: true });
    writeFileSync(join(this.project, file), text);
    return join(this.project, file);
  }

  /** A command that needs permission, makes `NAME.started`, and then runs until `finish` is called. */
  longJob(name = "job") {
    const loop = `while [ ! -e ${name}.finish ] && [ -e ${name}.sh ]; do sleep 0.1; done`;
    this.write(`${name}.sh`, `touch ${name}.started\n${loop}\n`);
    return {
      command: `sh ${name}.sh`,
      started: () => this.gets(`${name}.started`),
      finish: () => this.write(`${name}.finish`),
    };
  }

  /** The ids of the `agent-bridge hook` processes that run in this host's project. Linux only. */
  hookProcesses() {
    return readdirSync("/proc").filter((pid) => {
      try {
        const isHook = readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("agent-bridge\0hook\0");
        return isHook && /^\d+$/.test(pid) && readlinkSync(`/proc/${pid}/cwd`).startsWith(this.home);
      } catch {
        return false;
      }
    });
  }

  hasNoHookLeft() {
    return until("no hook process is left", () => this.hookProcesses().length === 0);
  }

  model() {
    this.#model ??= Model.start(this.scope);
    return this.#model;
  }

  /** The real Claude Code, in a terminal. */
  async claude(options = {}) {
    return Claude.start(this.scope, this, await this.model(), options);
  }

  /** The real `claude -p`. */
  async claudePrint(prompt, ...replies) {
    const model = await this.model();
    return Claude.print(this.scope, this, model, model.on(prompt, ...replies));
  }

  /** The real Claude Code, under a program that drives it as the Agent SDK does. */
  async sdkApp(prompt, ...replies) {
    const model = await this.model();
    return Claude.underApp(this.scope, this, model, model.on(prompt, ...replies));
  }

  /** The real `claude --bg`. */
  async claudeInBackground(prompt, ...replies) {
    const model = await this.model();
    return Claude.background(this.scope, this, model, model.on(prompt, ...replies));
  }

  /** A stand-in for Claude Code, where only its hook calls matter. */
  standIn(prompt) {
    return StandIn.start(this, prompt);
  }
}
