// A wrong clock, on the relay or on a host, deletes nothing that retention would have kept.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Clock } from "./harness/clock.ts";
import { Device } from "./harness/device.ts";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { relayCommand, succeeds } from "./harness/operator.ts";
import { Scope } from "./harness/scope.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

test("clocks that are wrong at a start, or jump, lose no record, run or subscription", async (t) => {
  const clocks = new Scope(t);
  const [relayClock, hostClock] = [new Clock(clocks), new Clock(clocks)];
  const world = await World.start(t, {
    host: { enter: hostClock.enter },
    relay: { enter: relayClock.enter, args: ["--forget-after=1"] },
  });
  const { scope, relay, host } = world;
  world.push.expectsWrongClock = true;
  const phone = await world.device();
  await phone.subscribe();
  await host.ok(["daemon", "stop"]);
  // One that a hook starts would not inherit the clock.
  const daemon = host.spawn(["daemon"]);
  await until("the host is back", () => [...phone.client.fleet.hosts.values()][0].view.online, {
    seen: () => daemon.output,
  });

  const sandbox = new Host(scope, { env: { BECKON_JOIN: await host.invite("host", "--reusable") } });
  await sandbox.ok(["run", "--id", "job", "--", "true"]);
  const job = await phone.seesState("job", "done");
  await sandbox.killDaemon();
  await until("the sandbox has left the list", () => phone.client.fleet.hosts.get(job.host).view.left);

  const finished = ["job"];
  /** Makes a record and a finished run, with the clocks as they are. */
  const work = async (name, { isPaged = true } = {}) => {
    const agent = await host.standIn(name);
    await agent.block(bash("make"));
    const request = await phone.request(name);
    if (isPaged) await phone.isPagedFor(request.id);
    assert.deepEqual(await phone.allow(request), { type: "done" }, name);
    await until(`the newest record is of ${name}`, async () => (await records())[0] === name, {
      seen: records,
    });
    await agent.report("SessionEnd", { reason: "other" });
    await agent.process.end();
    await phone.seesState(name, "done");
    finished.push(name);
  };
  /** Starts the relay, waits for retention to have run, and stops it, so that all is stored. */
  const storedAfterAStart = async (offset) => {
    await relay.stop();
    relayClock.set(offset);
    await relay.resume({ BECKON_LOG: "debug" });
    await relay.process.prints(/retention was applied/);
    await relay.stop();
    return succeeds(relayCommand(scope, ["backup", "--force", "backup", "--data", relay.data]));
  };
  const records = async () => (await phone.records(1)).map(({ name }) => name);

  await work("On time");
  for (const [clock, offset] of [
    [relayClock, "-3y"],
    [relayClock, "+100d"],
    [hostClock, "-3y"],
    [hostClock, "+3y"],
  ]) {
    clock.set(offset);
    // A push service refuses a token that is dated wrongly.
    await work(`${clock === relayClock ? "Relay" : "Host"} at ${offset}`, { isPaged: clock !== relayClock });
    clock.set("+0");
  }
  const all = await storedAfterAStart("+0");
  assert.match(all, /1 fleet, 6 runs and \d+ audit records/);
  for (const offset of ["+100d", "+10y", "-10y", "+0"])
    assert.equal(await storedAfterAStart(offset), all, offset);

  await relay.resume();
  assert.deepEqual(new Set(await records()), new Set(finished.slice(1)));
  await work("On time again");
  assert.deepEqual(phone.runs.map(({ card }) => card.name).sort(), finished.sort());
});

test("a device link that was made under a clock far ahead does not outlast its time", async (t) => {
  const clock = new Clock(new Scope(t));
  const world = await World.start(t, { relay: { enter: clock.enter } });
  clock.set("+100d");
  const link = await world.host.invite("device", "--expires", "15m");
  clock.set("+1d");
  await assert.rejects(Device.pair(world.scope, world.push, link, "Late"), /expired/);
});
