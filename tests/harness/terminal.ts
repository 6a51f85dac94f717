// A real terminal for one program: a tmux server of its own, on a private socket.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { findProgram, isRunning } from "./process.ts";
import { until } from "./wait.ts";

export class Terminal {
  #socket;
  #env;

  async open(scope, command, { cwd, env }) {
    this.#socket = join(scope.directory(), "tmux");
    this.#env = env;
    // The pane outlives its program, so that a failure can show the last screen.
    const pid = await this.tmux(
      ...[
        "start-server",
        ";",
        "set",
        "-g",
        "remain-on-exit",
        "on",
        ";",
        "set",
        "-s",
        "escape-time",
        "0",
        ";",
      ],
      ...["new-session", "-d", "-x", "160", "-y", "60", "-c", cwd, "-P", "-F", "#{pane_pid}"],
      ...["env", "-u", "TMUX", "-u", "TMUX_PANE", ...command],
    );
    this.pid = Number(pid);
    scope.defer(() => this.close());
    return this;
  }

  async tmux(...args) {
    const all = ["-u", "-f", "/dev/null", "-S", this.#socket, ...args];
    return (await promisify(execFile)(findProgram(["tmux"]), all, { env: this.#env })).stdout;
  }

  screen() {
    return this.tmux("capture-pane", "-p", "-J");
  }

  /** Waits until `probe` likes the screen. */
  watch(what, probe) {
    return until(what, async () => probe(await this.screen()), { seen: () => this.screen() });
  }

  shows(wanted) {
    return this.watch(`the terminal shows ${wanted}`, (screen) =>
      typeof wanted === "string" ? screen.includes(wanted) : wanted.test(screen),
    );
  }

  /** Keys by tmux's names: Enter, Escape, Down, C-c. */
  press(...keys) {
    return this.tmux("send-keys", ...keys);
  }

  type(text) {
    return this.tmux("send-keys", "-l", "--", text);
  }

  async hasRung() {
    return (await this.tmux("display", "-p", "#{window_bell_flag}")).trim() === "1";
  }

  exited() {
    return until("the terminal's program exits", () => !isRunning(this.pid), { seen: () => this.screen() });
  }

  /** Closes the window, as a person would: the program is hung up on. */
  async close() {
    await this.tmux("kill-server").catch(() => {});
    await until("the terminal's program exits", () => !isRunning(this.pid));
  }
}
