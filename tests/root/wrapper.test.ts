// `agent-bridge run` as the first process of a container.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BRIDGE, Host } from "../harness/host.ts";
import { findProgram, Process } from "../harness/process.ts";
import { Scope } from "../harness/scope.ts";

test("as PID 1 it collects orphans, passes signals on, and gives the command's exit code", async (t) => {
  const host = new Host(new Scope(t));
  const script = `orphans=$(for i in 1 2 3; do sleep 0.1 & echo $!; done)
    for pid in $orphans; do while [ -e /proc/$pid ]; do sleep 0.05; done; done
    trap 'exit 7' TERM; kill 1; while :; do sleep 0.05; done`;
  const container = [findProgram(["unshare"]), "--pid", "--fork", "--mount-proc", "--kill-child"];
  const options = { cwd: host.project, env: host.env };
  const run = new Process(host.scope, [...container, BRIDGE, "run", "--", "sh", "-c", script], options);
  const { code, stderr } = await run.exited();
  assert.deepEqual([code, stderr], [7, ""]);
});
