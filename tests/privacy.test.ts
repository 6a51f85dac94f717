// What the relay's operator can find out: no command, path, name or reason, wherever they look.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Device } from "./harness/device.ts";
import { filesHolding, holds } from "./harness/files.ts";
import { bash, say } from "./harness/model.ts";
import { World } from "./harness/world.ts";

const PRIVATE = {
  project: "walrus-payments-project",
  prompt: "Migrate the heron accounts",
  command: "touch pelican-ledger.txt",
  reason: "Not before the otter audit",
  lastMessage: "I left the badger table alone.",
  deviceName: "The marmot's own phone",
};

for (const [database, postgres] of [
  ["SQLite", false],
  ["PostgreSQL", true],
]) {
  test(`nothing private is in the database, the log, the traffic or a push (${database})`, async (t) => {
    const world = await World.start(t, { postgres, double: true, host: { project: PRIVATE.project } });
    const { host, relay, double } = world;
    const link = await world.deviceLink();
    const device = await Device.pair(world.scope, world.push, link, PRIVATE.deviceName);
    await device.subscribe();
    const claude = await host.claude();
    await claude.prompt(PRIVATE.prompt, bash(PRIVATE.command), say(PRIVATE.lastMessage));
    const request = await device.request(PRIVATE.prompt);
    await device.isPagedFor(request.id);
    await device.deny(request, PRIVATE.reason);
    const run = await device.seesState(PRIVATE.prompt, "idle");
    assert.equal(run.card.project, PRIVATE.project);
    await device.records(1);
    await relay.stop();

    const secrets = [link, host.recoveryKey].map((secret) => secret.slice(-40));
    const texts = [...Object.values(PRIVATE), host.home, ...secrets];
    const places = {
      log: relay.log,
      traffic: double.traffic.join("\n"),
      pushes: device.subscription.pushes.map(({ text }) => text).join("\n"),
    };
    for (const [place, text] of Object.entries(places)) {
      assert.deepEqual(
        texts.filter((wanted) => holds(Buffer.from(text), wanted)),
        [],
        place,
      );
    }
    const stored = world.database?.directory ?? relay.data;
    assert.deepEqual([...filesHolding(stored, ...texts), ...filesHolding(relay.data, ...texts)], []);

    // The same search does find what the relay is meant to know.
    assert.ok(holds(Buffer.from(places.traffic), '"state":"blocked"'));
    assert.notDeepEqual(filesHolding(stored, run.host), []);
  });
}
