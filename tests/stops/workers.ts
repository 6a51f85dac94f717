// Commands under `agent-bridge run`, and agents that a script runs.
import { Claude, SUBSCRIBER } from "../harness/claude.ts";
import { BRIDGE } from "../harness/host.ts";
import { apiError, bash, usageLimit } from "../harness/model.ts";
import { Terminal } from "../harness/terminal.ts";

const WORKER = ["run", "--worker", "--tick", "0.5"];
const HOURS = 3600;

const script = (text) => (host) => host.spawn([...WORKER, "--", "sh", "-c", text]);
const ends = (text) => (host) => script(text)(host).exited();

async function claudePrint(host, replies, options = {}) {
  const model = await host.model();
  return Claude.print(host.scope, host, model, model.on("Go", ...replies), {
    mode: null,
    ...options,
  }).exited();
}

export const STOPS = [
  { name: "one that ends well", raise: ends("true"), state: "done", pages: 0 },
  { name: "one that exits 1", raise: ends("exit 1"), state: "done", pages: 1 },
  { name: "one that is killed", raise: ends("kill -9 $$"), state: "done", pages: 1 },
  {
    name: "one that hangs",
    raise: (host) => script("echo Reading input; exec sleep 600")(host).prints(/Reading/),
    state: "stalled",
    says: "alive, 14 bytes",
    pages: 1,
    within: 4000,
  },
  {
    name: "one that redraws its progress",
    async raise(host) {
      script("for n in $(seq 4000); do printf '\\rMigrated %s/4000 rows' $n; sleep 0.05; done")(host);
      await host.seesRun("after six ticks", (run) => run.ticks.length > 5);
    },
    state: "working",
    pages: 0,
  },
  {
    name: "a question from `ask`",
    async raise(host) {
      script("agent-bridge ask 'Deploy where?'")(host);
    },
    state: "blocked",
    says: "Deploy where?",
    pages: 1,
  },
  {
    name: "a command that asks at its terminal",
    async raise(host) {
      const command = [BRIDGE, "run", "--", "sh", "-c", "printf 'Overwrite it? [y/N] '; read answer"];
      const terminal = await new Terminal().open(host.scope, command, { cwd: host.project, env: host.env });
      await terminal.shows("Overwrite it?");
      return terminal;
    },
    state: "blocked",
    says: "Overwrite it?",
    pages: 1,
    resume: (terminal) => terminal.press("y", "Enter"),
  },
  { name: "claude -p that ends well", raise: (host) => claudePrint(host, []), state: "done", pages: 0 },
  {
    name: "claude -p whose approval times out, which pages for the request and for the end",
    raise: (host) =>
      claudePrint(host, [bash("touch made")], {
        mode: "manual",
        wrap: [BRIDGE, "run", "--worker", "--answer-wait", "2", "--"],
      }),
    state: "done",
    says: "ended without its approval: Bash: touch made",
    pages: 2,
  },
  {
    name: "claude -p that auto mode refuses behind a gateway",
    raise: (host) => claudePrint(host, [bash("git push --force")]),
    state: "done",
    says: "ended without its approval: Bash: git push --force",
    pages: 1,
  },
  {
    name: "claude -p that runs out of turns",
    raise: (host) => claudePrint(host, [bash("ls"), bash("pwd")], { args: ["--max-turns", "1"] }),
    state: "done",
    pages: 1,
  },
  {
    name: "claude -p that fails on an error",
    raise: (host) => claudePrint(host, [apiError(400, "invalid_request_error", "No such thing")]),
    state: "done",
    says: "No such thing",
    pages: 1,
  },
  {
    name: "two of claude -p that meet one usage limit",
    async raise(host) {
      const limit = usageLimit(30 * HOURS);
      await claudePrint(host, [limit], { env: SUBSCRIBER });
      await claudePrint(host, [limit], { env: SUBSCRIBER, wrap: [BRIDGE, "run", "--worker", "--"] });
    },
    state: "done",
    says: /resets \w/,
    pages: 1,
  },
];
