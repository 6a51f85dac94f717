// A Claude Code whose hooks write down every payload, and the saving of those as a fixture.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Claude } from "../harness/claude.ts";
import { Model } from "../harness/model.ts";
import { REPOSITORY } from "../harness/process.ts";
import { Scope } from "../harness/scope.ts";
import { until } from "../harness/wait.ts";

const FIXTURES = join(REPOSITORY, "agent-bridge", "fixtures");
const EVENTS =
  `SessionStart SessionEnd UserPromptSubmit PreToolUse PermissionRequest PermissionDenied Notification
  PostToolUse PostToolUseFailure PostToolBatch Stop StopFailure SubagentStart SubagentStop PreCompact PostCompact
  Elicitation ElicitationResult`.split(/\s+/);
/** What the tracker reads. Other lines are long, and some hold Claude Code's own prompts. */
const TRANSCRIPT_TYPES = ["user", "assistant", "queue-operation", "custom-title", "agent-name"];

export const readLines = (path) =>
  existsSync(path) ? readFileSync(path, "utf8").split("\n").filter(Boolean).map(JSON.parse) : [];

/** One value a line, with the temporary `home` and this checkout given usual names. */
export function writeFixture(name, values, home) {
  const text = values
    .map((value) => `${JSON.stringify(value)}\n`)
    .join("")
    .replaceAll(REPOSITORY, "/home/user/beckon/")
    .replaceAll(home, "/home/user")
    .replaceAll(home.replaceAll("/", "-"), "-home-user");
  mkdirSync(dirname(join(FIXTURES, name)), { recursive: true });
  writeFileSync(join(FIXTURES, name), text);
}

export class Recorder {
  #cursor = 0;

  static async start(t, settings = {}) {
    const recorder = new Recorder();
    const scope = new Scope(t);
    const home = scope.directory();
    const project = join(home, "project");
    mkdirSync(project);
    mkdirSync(join(home, ".claude"));
    const command = `line=$(cat); printf '%s\\n' "$line" >> ~/payloads.jsonl
      case $line in *'"hook_event_name":"PermissionRequest"'*) cat ~/answer.json 2>/dev/null;; esac; exit 0`;
    const hooks = Object.fromEntries(
      EVENTS.map((event) => [event, [{ hooks: [{ type: "command", command }] }]]),
    );
    writeFileSync(join(home, ".claude", "settings.json"), JSON.stringify({ hooks, ...settings }));
    const env = { PATH: process.env.PATH, HOME: home, TERM: "xterm-256color", SHELL: "/bin/bash" };
    return Object.assign(recorder, {
      name: t.name,
      scope,
      home,
      project,
      env,
      model: await Model.start(scope),
    });
  }

  async claude(options = {}) {
    this.terminal = await Claude.start(this.scope, this, this.model, options);
    return this.terminal;
  }

  /** How the hook answers permission requests from now on. */
  answer(decision) {
    const reply = { hookSpecificOutput: { hookEventName: "PermissionRequest", decision } };
    writeFileSync(join(this.home, "answer.json"), JSON.stringify(reply));
  }

  get payloads() {
    return readLines(join(this.home, "payloads.jsonl"));
  }

  /** Waits for the next payload of this event. */
  async next(event) {
    const isNext = (payload, index) => index >= this.#cursor && payload.hook_event_name === event;
    this.#cursor = await until(`${event} fires`, () => this.payloads.findIndex(isNext) + 1, {
      seen: async () => `${this.payloads.map((p) => p.hook_event_name)}\n${await this.terminal?.screen()}`,
    });
    return this.payloads[this.#cursor - 1];
  }

  save() {
    this.#write("jsonl", this.payloads);
  }

  async saveTranscript(path = this.payloads[0].transcript_path, suffix = "transcript.jsonl") {
    await this.terminal.close();
    const isWanted = (line) =>
      TRANSCRIPT_TYPES.includes(line.type) || line.attachment?.type === "queued_command";
    const lines = readLines(path).filter(isWanted);
    for (const line of lines) delete line.message?.usage;
    this.#write(suffix, lines);
  }

  #write(suffix, values) {
    writeFixture(join("claude", `${this.name}.${suffix}`), values, this.home);
  }
}
