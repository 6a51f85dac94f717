// A project whose files do not answer, as on a hung mount. Another process's lease makes each `open` of a file wait.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { bash } from "./harness/model.ts";
import { findProgram, Process } from "./harness/process.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const F_SETLEASE = 1024;
const HOLD = `$SIG{IO} = "IGNORE"; $| = 1; open F, "+<", shift or die $!; fcntl(F, ${F_SETLEASE}, 1) or die $!; print "held"; sleep`;

test("a run whose files hang is still answered, holds up no other, and is named until they answer", async (t) => {
  const world = await World.start(t);
  const device = await world.device();
  const host = await world.addHost(t);
  const free = await host.standIn("Free");
  const stuck = await host.standIn("Stuck");
  stuck.cwd = join(host.home, "mounted");
  mkdirSync(join(stuck.cwd, ".git"), { recursive: true });
  const head = join(stuck.cwd, ".git/HEAD");
  writeFileSync(head, "ref: refs/heads/on-the-mount\n");
  const holder = new Process(host.scope, [findProgram(["perl"]), "-e", HOLD, head]);
  await until("the lease is held", () => holder.stdout === "held", { seen: () => holder.output });
  const isNamed = async () =>
    (await host.status()).warnings.some((warning) => warning.includes("do not answer"));

  for (const agent of [stuck, free]) {
    const hook = await agent.block(bash("make"));
    await device.allow(await device.request(agent.name));
    assert.deepEqual(await decisionOf(hook), { behavior: "allow" });
  }
  assert.ok(await isNamed());

  await holder.end("SIGKILL");
  await until("the warning goes", async () => !(await isNamed()));
  await until("the branch is read", async () =>
    (await host.runs()).some((run) => run.branch === "on-the-mount"),
  );
});
