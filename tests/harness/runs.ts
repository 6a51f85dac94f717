// A host with no relay, and verbs for its wrapped runs and their files.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { Host } from "./host.ts";
import { Scope } from "./scope.ts";
import { until } from "./wait.ts";

export const RUNS = "fleet/watch/runs";

/** A shell command that lasts until `file` appears in the project, or the project is removed. */
export const waitFor = (file) => `while [ ! -e ${file} ] && [ -d fleet ]; do sleep 0.1; done`;

export class LoneHost extends Host {
  constructor(owner, { config = undefined, env = {} } = {}) {
    super(new Scope(owner), { env, config });
    mkdirSync(join(this.project, "fleet/watch"), { recursive: true });
  }

  /** Wraps a shell script. */
  wrap(id, script, { flags = [], ...options } = {}) {
    const wrapper = this.spawn(["run", "--id", id, ...flags, "--", "sh", "-c", script], options);
    this.scope.defer(() => wrapper.end());
    return wrapper;
  }

  file(id, name) {
    return JSON.parse(this.read(`${RUNS}/${id}/${name}`));
  }

  log(id) {
    const lines = this.read(`${RUNS}/${id}/log.jsonl`).trim().split("\n");
    return lines.map((line) => JSON.parse(line));
  }

  /** Writes a status in place, as a shell script does. */
  says(id, state, note = "") {
    mkdirSync(join(this.project, RUNS, id), { recursive: true });
    const updated_at = new Date().toISOString().replace(/\.\d+/, "");
    this.write(`${RUNS}/${id}/status.json`, `${JSON.stringify({ run_id: id, state, updated_at, note })}\n`);
  }

  /** Waits for `status.json` to have this state, and gives it. */
  filesState(id, state) {
    const status = () => this.file(id, "status.json");
    return until(`the file of ${id} says ${state}`, () => status().state === state && status(), {
      seen: () => this.read(`${RUNS}/${id}/log.jsonl`),
    });
  }

  seesState(id, state) {
    return this.seesRun(`${id} ${state}`, (run) => run.id === id && run.state === state);
  }

  async table(...args) {
    return JSON.parse(await this.ok(["watch", ...args, "--json"]));
  }

  async preflight(...args) {
    const { code, stdout } = await this.run(["preflight", "--json", ...args]);
    return { code, ...JSON.parse(stdout) };
  }
}
