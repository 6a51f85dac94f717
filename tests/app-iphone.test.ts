// The real bridge's and relay's pushes, handed to the real service worker under a model of each iOS version.
import assert from "node:assert/strict";
import { test } from "node:test";
import { remove } from "../web/src/client/enrol.ts";
import { IPhone, VERSIONS } from "./app/iphone.ts";
import { ScriptedHost } from "./app/scripted-host.ts";
import { OWNER } from "./app/stage.ts";
import { Device } from "./harness/device.ts";
import { bash } from "./harness/model.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

/** Not the relay's origin. Nothing is ever fetched from it. */
const APP = "https://app.example/beckon/";

async function start(t, version, relay = {}) {
  const world = await World.start(t, { relay, host: { project: "shop" } });
  const device = await world.device();
  await device.subscribe({ app_url: APP });
  const { api } = device.client;
  const iphone = new IPhone(version, api.platform.storage, APP);
  const next = async () => iphone.receive(await device.subscription.next());
  const block = async (name, line) => {
    await (await world.host.standIn(name)).block(bash(line));
    return device.request(name);
  };
  const isConfirmed = () =>
    until("every page is confirmed", async () =>
      (await api.call("GET", "pages")).every(({ fate }) => fate.type === "received"),
    );
  return { world, device, api, iphone, next, block, isConfirmed };
}

for (const [version, { declarative }] of Object.entries(VERSIONS)) {
  test(`a locked iPhone on iOS ${version} shows, badges and confirms each kind of page`, async (t) => {
    const { world, device, api, iphone, next, block, isConfirmed } = await start(t, version, {
      args: ["--silent-after", "1"],
    });
    iphone.isLocked = true;

    const { id, run } = await block("Ship it", "git push");
    const push = await device.subscription.next();
    const { title, body, tag, navigate } = await iphone.receive(push);
    assert.deepEqual(
      [title, body, tag, navigate, iphone.badge],
      ["Ship it needs you", "Bash: git push\nshop", id, `${APP}#/request/${run.key}/${id}`, 1],
    );
    assert.deepEqual(iphone.requests, ["POST /v1/receipts"]);
    await iphone.receive(push);
    assert.equal(iphone.notifications.length, 1, "a repeat closes the notification before it");

    await api.call("POST", "pages/test");
    assert.equal((await next()).title, "Test page");

    const link = await device.invite({ type: "device", role: "viewer", steer: false });
    await Device.pair(world.scope, world.push, link);
    const joined = await next();
    assert.deepEqual([joined.title, joined.navigate], ["A new device joined", `${APP}#/members`]);

    const server = await ScriptedHost.join(world.scope, device, "server");
    const exit = { type: "code", code: 0 };
    await server.run("Nightly", { state: "done", exit, trouble: "ended without its approval", pages: true });
    assert.equal((await next()).title, "1 run has failed", "this host seals to no summary key");
    await server.run("Migration");
    await device.seesState("Migration", "working");
    server.disconnect();
    assert.equal((await next()).title, "1 host went silent");
    await isConfirmed();

    if (!declarative) return;
    iphone.isWorkerBroken = true;
    const second = await block("Tidy up", "make clean");
    const plain = await next();
    assert.deepEqual(
      [plain.title, plain.body, plain.tag, plain.navigate, iphone.badge],
      ["An agent needs you", "Open Beckon to see.", second.id, APP, 2],
    );
  });
}

test("an unlocked iPhone names the host, and closes a settled page though its data is lost", async (t) => {
  const { device, iphone, next, block } = await start(t, "18.4 to 26.1");
  const first = await block("First", "make one");
  const shown = await next();
  assert.equal(shown.body, `Bash: make one\nshop · ${device.client.fleet.nameOf(first.run.host)}`);
  assert.equal(shown.data, null);
  await device.allow(first);
  await block("Second", "make two");
  await next();
  await until("only the second is left", () => iphone.notifications.length === 1);
  assert.equal(iphone.notifications[0].title, "Second needs you");
});

test("a locked iPhone tells of a host link that is about to expire", async (t) => {
  const { device, iphone, api } = await start(t, "18.4 to 26.1");
  iphone.isLocked = true;
  await api.call("POST", "pages/test");
  const message = JSON.parse((await device.subscription.next()).text);
  // The relay sends this only for a link that was made over a day ago.
  message.notification.data.news = { type: "link_expiring", invite: "link", expires: Date.now() };
  const { title, navigate } = await iphone.receive({ text: JSON.stringify(message) });
  assert.deepEqual([title, navigate], ["A host link expires soon", `${APP}#/members`]);
});

test("a relay that does not answer keeps no page off the screen", { timeout: 60_000 }, async (t) => {
  const { iphone, next, block } = await start(t, "after 26.1");
  iphone.isNetworkStuck = true;
  await block("Ship it", "git push");
  assert.equal((await next()).title, "Ship it needs you");
});

test("after a removal, only a device that is left gets the new summary key", async (t) => {
  const { world, device, api, iphone, block, isConfirmed } = await start(t, "16.4 to 17");
  const lost = await Device.pair(world.scope, world.push, await device.invite(OWNER));
  await iphone.receive(await device.subscription.next());
  const keptBefore = new Map(lost.client.api.platform.storage);
  await block("Before", "make old");
  assert.equal((await iphone.receive(await device.subscription.next())).title, "Before needs you");

  await remove(device.client, lost.id);
  const { fleet } = device.client;
  await until("the host has the removal", () =>
    [...fleet.hosts.values()].every(({ head }) => head.len === fleet.roster.head.len),
  );
  await until(
    "the removed device has erased its key",
    () => !lost.client.api.platform.storage.get("lock-screen"),
  );
  await block("After", "make new");
  const push = await device.subscription.next();

  // What any device had kept before the removal: one that is left has no more until its app is next opened.
  const stale = new IPhone("16.4 to 17", keptBefore, APP);
  const shown = await stale.receive(push);
  assert.deepEqual(
    [shown.title, shown.body, stale.badge],
    ["1 request needs you", "Open the app to see.", 2],
  );
  await isConfirmed();
  assert.equal((await iphone.receive(push)).title, "After needs you");
  assert.doesNotMatch(JSON.stringify(api.platform.storage.get("lock-screen")), /shop|make/);
});

test("a worker that can read nothing at all still shows the count, badges and confirms", async (t) => {
  const { world, device, block, isConfirmed } = await start(t, "18.0 to 18.3");
  const iphone = new IPhone("18.0 to 18.3", { get: () => null }, `${world.relay.url}/`);
  const { id } = await block("Ship it", "git push");
  const { title, tag } = await iphone.receive(await device.subscription.next());
  assert.deepEqual([title, tag, iphone.badge], ["1 request needs you", id, 1]);
  await isConfirmed();
});
