// What holds for every command of the bridge: its output, and the settings that it reads.
import assert from "node:assert/strict";
import { rmSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Host } from "./harness/host.ts";
import { Process } from "./harness/process.ts";
import { Scope } from "./harness/scope.ts";

test("output that cannot be written is a failure, and a reader that has left is none", async (t) => {
  const host = new Host(new Scope(t));
  const shell = (script) =>
    new Process(host.scope, ["bash", "-c", script], { cwd: host.project, env: host.env }).exited();
  const switches = ["auto-approve on", "jev off", "steer off"];
  for (const command of [
    ...switches,
    "status",
    "preflight",
    "watch --once",
    "uninstall",
    "completions bash",
    "explain ls",
    "allowlist https://relay.example",
  ]) {
    const full = await shell(`agent-bridge ${command} >/dev/full`);
    assert.match(full.stderr, /^agent-bridge: cannot write the output: No space left.*\n$/, command);
    assert.equal(full.code, 1, command);
    const unread = await shell(`exec > >(:); wait $!; agent-bridge ${command}`);
    assert.deepEqual([unread.code, unread.stderr], [0, ""], command);
  }
});

test("JSON output keeps a name whole, and holds nothing that a terminal obeys", async (t) => {
  const name = "a\u007f\u009b2J\u202eb";
  const host = new Host(new Scope(t), { project: name });
  await host.standIn("Ship it");
  for (const command of [["status"], ["watch"], ["explain", `cat '../${name}'`]]) {
    assert.doesNotMatch(await host.ok([command[0], "--json", ...command.slice(1)]), /[\u007f-\u009f\u202e]/);
  }
  assert.equal((await host.runs())[0].cwd, host.project);
});

test("a configuration that is swapped for one of the same age and size is taken up", async (t) => {
  const host = new Host(new Scope(t));
  await host.startDaemon();
  const link = join(host.beckonHome, "config.json");
  for (const key of ["first", "other"]) {
    const generation = host.write(`${key}.json`, `{"${key}": 1}`);
    utimesSync(generation, 1, 1);
    rmSync(link, { force: true });
    symlinkSync(generation, link);
    assert.match((await host.status()).warnings.join(), new RegExp(`"${key}" in`));
  }
});
