// A real terminal for one program: a tmux server of its own, on a private socket.
import { execFile } from "node:child_process";
import { statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { findProgram, isRunning } from "./process.ts";
import { has, until } from "./wait.ts";

export class Terminal {
  #socket;
  #env;

  async open(scope, command, { cwd, env }) {
    this.#socket = join(scope.directory(), "tmux");
    this.#env = env;
    // The pane outlives its program, so that a failure can show the last screen.
    const pid = await this.tmux(
      ..."start-server ; set -g remain-on-exit on ; set -s escape-time 0 ;".split(" "),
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
    return this.watch(`the terminal shows ${wanted}`, (screen) => has(screen, wanted));
  }

  /** Keys by tmux's names: Enter, Escape, Down, C-c. */
  press(...keys) {
    return this.tmux("send-keys", ...keys);
  }

  type(text) {
    return this.tmux("send-keys", "-l", "--", text);
  }

  /** Sends what a terminal does as its window gains or loses the focus, until a daemon that waits has noticed. */
  async reportsFocus(gained) {
    const device = (await this.tmux("display", "-p", "#{pane_tty}")).trim();
    // A stamp has whole seconds, and the daemon heeds none from before the request.
    const second = Math.ceil(Date.now() / 1000) * 1000;
    await until("the next second", () => Date.now() > second + 50);
    utimesSync(device, 0, new Date());
    await this.type(gained ? "\x1b[I" : "\x1b[O");
    await until(
      "the daemon has set the stamp back",
      () => statSync(device).atimeMs > 0 && statSync(device).atimeMs < second,
    );
  }

  /** As if the last key had been pressed an hour ago. Give its `host` where the daemon must forget a key that it has seen. */
  async leave(host = undefined) {
    const device = (await this.tmux("display", "-p", "#{pane_tty}")).trim();
    utimesSync(device, new Date(Date.now() - 3_600_000), statSync(device).mtime);
    await host?.ok(["daemon", "restart"]);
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
