// The real relay, on a port and a data directory that outlast its restarts.
import assert from "node:assert/strict";
import { join } from "node:path";
import { BIN_DIR, Process } from "./process.ts";
import { freePort } from "./scope.ts";
import { until } from "./wait.ts";

export const RELAY = join(BIN_DIR, "beckon-relay");

export class Relay {
  #scope;
  #command;
  #lives = [];

  /** `database` comes from `startPostgres`; `publicUrl` is where a proxy in front of the relay listens, and `onAddress`
   * tells that proxy where to lead; `enter` goes before the command. */
  static async start(
    scope,
    { push, database, publicUrl, pageGrace = 0, args = [], enter = [], onAddress = undefined } = {},
  ) {
    const relay = new Relay();
    relay.#scope = scope;
    relay.data = scope.directory();
    relay.address = `127.0.0.1:${await freePort()}`;
    onAddress?.(relay.address);
    relay.url = publicUrl ?? `http://${relay.address}`;
    relay.#command = [
      ...enter,
      ...[RELAY, "serve", "--listen", relay.address, "--data", relay.data, "--public-url", relay.url],
      ...["--page-grace", String(pageGrace), ...args],
      ...(push ? ["--push-origin", push.url] : []),
      ...(database ? ["--database-url", database.url] : []),
    ];
    await relay.resume();
    return relay;
  }

  /** Starts the stopped relay again, with any more variables, and waits until it is healthy. */
  async resume(env = {}) {
    this.process = new Process(this.#scope, this.#command, {
      cwd: this.data,
      env: { HOME: this.data, ...env },
    });
    this.#lives.push(this.process);
    await until("the relay is healthy", async () => (await fetch(`http://${this.address}/healthz`)).ok, {
      seen: () => this.log,
    });
  }

  /** The link in the `agent-bridge init LINK` line. */
  async initLink() {
    return (await this.process.prints(/agent-bridge init '?([^\s']+)'?\s/))[1];
  }

  /** A link that makes one more fleet on a relay that keeps to SQLite. */
  async newInitLink() {
    const admit = new Process(this.#scope, [RELAY, "admit", "--data", this.data, "--json"]);
    const { code, stdout, stderr } = await admit.exited();
    assert.equal(code, 0, stderr);
    return JSON.parse(stdout).init_url;
  }

  /** All that it has printed, over every restart. */
  get log() {
    return this.#lives.map((life) => life.output).join("");
  }

  stop() {
    return this.process.end("SIGTERM");
  }

  kill() {
    return this.process.end("SIGKILL");
  }

  async restart() {
    await this.stop();
    await this.resume();
  }
}
