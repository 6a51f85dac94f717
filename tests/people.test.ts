// People at the edges: a sandbox's pages, a lost phone, and recovery.
import assert from "node:assert/strict";
import { test } from "node:test";
import { WebSocket } from "ws";
import { recover, remove } from "../web/src/client/enrol.ts";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { addPerson } from "./harness/team.ts";
import { World } from "./harness/world.ts";

test("a person's sandbox pages that person alone, and the owners once their phone is gone", async (t) => {
  const world = await World.start(t);
  const owner = await world.device();
  const person = await addPerson(world, owner, "Bob");
  const phone = await person.device();
  for (const device of [owner, phone]) await device.subscribe();
  const sandbox = new Host(world.scope);
  await sandbox.join(await person.link({ type: "hosts", cap: 1 }));
  const hook = await (await sandbox.standIn("Job")).block(bash("make"));
  const request = await owner.request("Job");
  await phone.isPagedFor(request.id);
  assert.match((await owner.allow(request)).reason, /another person's/);
  assert.deepEqual(owner.summaries(), []);

  await remove(owner.client, phone.id);
  await owner.isPagedFor(request.id);
  assert.deepEqual(await owner.allow(request), { type: "done" });
  assert.equal((await decisionOf(hook)).behavior, "allow");
});

test("a recovered device is the only person's", async (t) => {
  const world = await World.start(t);
  const { id } = await addPerson(world, await world.device(), "Ann");
  const platform = { storage: new Map(), fetch, WebSocket };
  const device = await recover(platform, world.relay.url, world.host.recoveryKey, "New phone");
  assert.equal(device.fleet.holderOf(device.id), id);
});
