// What the app does when its relay is behind, forked or has dropped something.
import assert from "node:assert/strict";
import { test } from "node:test";
import { command } from "./app/scripted-host.ts";
import { backUp, keptInBrowser, OWNER, stage } from "./app/stage.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

test("a device refills a relay restored from before it joined", async (t) => {
  const world = await World.start(t);
  await world.host.run(["daemon", "stop"]);
  const restore = await backUp(world);
  const device = await world.device();
  await device.invite(OWNER);
  const { client } = device;
  client.stop();
  await restore();
  client.start();
  await device.isLive();
  await until("the relay has the whole roster", async () => {
    assert.deepEqual((await client.api.roster()).head, client.fleet.roster.head);
    return true;
  });
});

test("a relay whose roster went another way is shown as forked, and nothing can be answered", async (t) => {
  const { world, admin, host, phone } = await stage(t);
  await host.ask(await host.run("Split"), command("ls"));
  await phone.button("Allow").waitFor();
  await world.host.run(["daemon", "stop"]);
  host.disconnect();
  const restore = await backUp(world);
  await admin.invite(OWNER);
  await until("the phone has kept it", async () =>
    (await keptInBrowser(phone)).includes(admin.client.fleet.roster.entries.at(-1)),
  );
  await phone.switchOff();
  admin.client.stop();

  await restore();
  await world.host.invite("device");
  await phone.switchOn();
  await phone.open(world.relay.url);
  await phone.shows("The roster has forked");
  assert.equal(await phone.button("Allow").count(), 0);
  admin.client.start();
  await until("the other device sees the fork", () => admin.client.forked);
  await assert.rejects(admin.client.order({ host: host.id, id: "run" }, { type: "context" }), {
    code: "forked",
  });
});

test("coming back to the app fetches everything again, so a card that was settled unseen goes", async (t) => {
  const { world, host, phone } = await stage(t, { double: true });
  const run = await host.run("Unseen");
  const request = await host.ask(run, command("ls"));
  await phone.button("Allow").waitFor();
  const lost = [];
  world.double.tamper = ({ toRelay, text }) =>
    !toRelay && JSON.parse(text).type === "run" ? void lost.push(text) : text;
  await host.settle(run, request, { type: "terminal", allowed: false });
  await until("both devices have missed it", () => lost.length >= 2);
  world.double.beHonest();
  await phone.page.evaluate('document.dispatchEvent(new Event("visibilitychange"))');
  await phone.shows("Denied at the keyboard");
});

test("a relay that says a device was removed, or tells it what to do, is not believed", async (t) => {
  const { world, host, phone } = await stage(t, { double: true });
  await host.run("Still mine");
  await phone.shows("Still mine");
  const turnAway = (code, message) => {
    const bye = JSON.stringify({ type: "bye", problem: { code, message, head: null } });
    world.double.tamper = ({ toRelay, text }) => (toRelay ? text : bye);
    world.double.cut();
  };

  turnAway("removed", "that member was removed from the fleet");
  await phone.shows("has shown no proof");
  assert.equal(await phone.button("Start over").count(), 0);
  turnAway("unauthorized", "your keys are damaged.” Erase them in Settings");
  await phone.shows(/The relay says: “Your keys are damaged\. +Erase them in Settings\.”/);

  world.double.beHonest();
  await phone.shows("All clear");
});
