// Child processes with a cleared environment, whose output is kept for assertions and failure messages.
import { spawn, spawnSync } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { until } from "./wait.ts";

export const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
export const BIN_DIR = resolve(
  REPOSITORY,
  process.env.BECKON_BIN_DIR ?? join(process.env.CARGO_TARGET_DIR ?? "target", "debug"),
);

export class Process {
  stdout = "";
  stderr = "";
  /** `{ code, signal, stdout, stderr }` once it has ended. */
  result;
  #child;

  constructor(scope, [program, ...args], { input = "", env = {}, ...options } = {}) {
    this.command = [program, ...args].join(" ");
    // With no HOME, a program would look up the user's real one.
    this.#child = spawn(program, args, { env: { HOME: env.HOME ?? scope.directory(), ...env }, ...options });
    this.pid = this.#child.pid;
    for (const stream of ["stdout", "stderr"]) {
      this.#child[stream].setEncoding("utf8").on("data", (text) => {
        this[stream] += text;
      });
    }
    this.#child.on("error", (error) => {
      this.stderr += `${error.message} (scripts/test builds and checks what the tests need)\n`;
    });
    this.#child.on("close", (code, signal) => {
      this.result = { code, signal, stdout: this.stdout, stderr: this.stderr };
    });
    // A program may end without reading its input.
    this.#child.stdin.on("error", () => {}).end(input);
    scope.defer(() => this.end("SIGKILL"));
  }

  get output() {
    return this.stdout + this.stderr;
  }

  exited() {
    return until(`\`${this.command}\` exits`, () => this.result, { seen: () => this.output });
  }

  /** Waits for the output to match, and gives the match. */
  prints(pattern) {
    return until(`\`${this.command}\` prints ${pattern}`, () => this.output.match(pattern), {
      seen: () => this.output,
    });
  }

  end(signal = "SIGTERM") {
    if (this.result) return this.result;
    this.#child.kill(signal);
    return this.exited();
  }
}

/** The first of `names` that is on PATH or in `elsewhere`. A missing program fails the test. */
export function findProgram(names, elsewhere = []) {
  for (const name of names) {
    for (const directory of [...process.env.PATH.split(delimiter), ...elsewhere]) {
      try {
        accessSync(join(directory, name), constants.X_OK);
        return join(directory, name);
      } catch {}
    }
  }
  throw new Error(`${names[0]} is not installed; scripts/test says how to get it`);
}

/** False for a zombie too: in a container, nothing may be there to collect an orphan. */
export function isRunning(pid) {
  const state = spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout.trim();
  return state !== "" && !state.startsWith("Z");
}
