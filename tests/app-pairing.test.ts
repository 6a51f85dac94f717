// Getting into a fleet, managing it, and leaving it, in a real browser.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { command, ScriptedHost } from "./app/scripted-host.ts";
import { cameraShowing, fill, follow, IPHONE, OWNER, serveStatically } from "./app/stage.ts";
import { Device } from "./harness/device.ts";
import { Host } from "./harness/host.ts";
import { Phone } from "./harness/phone.ts";
import { freePort, Scope } from "./harness/scope.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const admin = await world.device();
const newPhone = (t, options) => Phone.start(new Scope(t), world.push, options);

test("each link that cannot pair gets its one line, and opening a good one spends nothing", async (t) => {
  const phone = await newPhone(t);
  const link = await admin.invite(OWNER);
  await phone.open(link);
  await phone.shows("Pair this device");
  assert.equal(phone.page.url(), `${world.relay.url}/`);
  await Device.pair(world.scope, world.push, link);
  await phone.tap("Pair");
  await phone.shows(/already used/);

  for (const [pasted, line] of [
    [await admin.invite(OWNER, -1000), /has expired/],
    [link.slice(0, -9), /cut short/],
    [`${link.slice(0, -9)}AAAAAAAAA`, /does not know this link/],
    [await admin.invite({ type: "host" }), /for a host/],
    [`agent-bridge init '${await world.relay.newInitLink()}'`, /makes a fleet; run agent-bridge init with/],
    [world.host.recoveryKey, /is the recovery key/],
    ["hello", /not a Beckon link/],
  ]) {
    await fill(phone, "Link", pasted);
    await phone.tap("Pair");
    await phone.shows(line);
  }
});

test("a browser that cannot read its keys back does not spend the link", async (t) => {
  const phone = await newPhone(t);
  await phone.context.addInitScript(`const put = IDBObjectStore.prototype.put;
    IDBObjectStore.prototype.put = function (value, key) { return put.call(this, JSON.parse(JSON.stringify(value ?? null)), key); };`);
  const link = await admin.invite(OWNER);
  await phone.open(link);
  await phone.tap("Pair");
  await phone.shows("cannot keep keys");
  await Device.pair(world.scope, world.push, link);
});

test("on iOS a tab guides installation, and the installed app pairs by scanning the code", async (t) => {
  const link = await admin.invite(OWNER);
  const phone = await newPhone(t, {
    userAgent: IPHONE,
    permissions: ["camera"],
    args: cameraShowing(link, world.scope),
  });
  await phone.open(link);
  await phone.shows("Add to Home Screen");
  assert.equal(await phone.button("Pair").count(), 0);

  await phone.context.addInitScript("navigator.standalone = true");
  await phone.open(world.relay.url);
  await phone.tap("Scan a QR code");
  await until("the link is read", async () => (await phone.page.getByLabel("Link").inputValue()) === link);
  await phone.tap("Pair");
  await phone.shows("All clear");
  await until("it joins by its name", () => [...admin.client.fleet.names.values()].includes("iPhone"));
});

test("an insecure origin is explained", async (t) => {
  const phone = await newPhone(t, {
    args: ["--host-resolver-rules=MAP relay.test 127.0.0.1", "--no-proxy-server"],
  });
  await phone.open((await admin.invite(OWNER)).replace("127.0.0.1", "relay.test"));
  await phone.shows("Beckon needs HTTPS");
});

test("as static files on another origin, and with no WebSocket, it pairs and answers", async (t) => {
  const phone = await newPhone(t);
  await phone.context.routeWebSocket(/./, (socket) => socket.close());
  const link = await admin.invite(OWNER);
  await phone.open(await serveStatically(world.scope));
  await fill(phone, "Link", link.replace(world.relay.address, `127.0.0.1:${await freePort()}`));
  await phone.tap("Pair");
  await phone.shows("Cannot reach the relay");
  await fill(phone, "Link", link);
  await phone.tap("Pair");
  await phone.shows("Needs you");

  const host = await ScriptedHost.join(new Scope(t), admin, "laptop");
  await host.ask(await host.run("Polled"), command("make poll"));
  await phone.allow("make poll");
  await phone.shows("Allowed by");
  await follow(phone, "Settings");
  await phone.shows("Long polling");
});

test("the recovery key makes an owner, who invites, changes a role and removes", async (t) => {
  const phone = await newPhone(t);
  const scope = new Scope(t);
  const madeLink = async (kind) => {
    await phone.tap(`Invite a ${kind}`);
    await phone.tap("Make the link");
    await phone.shows("This link works only on the relay's own machine");
    const codes = await phone.page.getByRole("img", { name: "QR code of the link" }).count();
    assert.equal(codes, kind === "device" ? 1 : 0);
    return (await phone.text()).match(/http[^\s']+#beckon-[^\s']+/)[0];
  };
  const joined = async () => {
    await phone.shows("has joined");
    await phone.tap("Close");
  };
  await phone.open(world.relay.url);
  await phone.tap("Use the recovery key");
  await fill(phone, "Recovery key", world.host.recoveryKey);
  await phone.tap("Recover");
  await follow(phone, "Members");

  const tablet = await Device.pair(scope, world.push, await madeLink("device"), "Tablet");
  await joined();
  await new Host(scope).join(await madeLink("host"));
  await joined();

  await phone.tap("Manage Tablet");
  await phone.page.getByLabel("Viewer").check();
  await phone.tap("Save");
  await until("the tablet is a viewer", () => tablet.client.grant.role === "viewer");

  const sleeper = await ScriptedHost.join(scope, admin, "sleeper");
  sleeper.disconnect();
  await phone.tap("Manage Tablet");
  await phone.button("Remove").dblclick({ delay: 100 });
  assert.equal(tablet.client.status, "live");
  await phone.tap("Remove");
  await phone.tap("Yes, remove it");
  await until("the tablet is cut off", () => tablet.client.status === "removed");
  await phone.shows(/Yet to confirm the last removal: .*sleeper/);
  await sleeper.connect();
  await phone.stopsShowing(/Yet to confirm the last removal: .*sleeper/);
  await sleeper.run("Under the new key");
  await follow(phone, "Fleet");
  await phone.shows("Under the new key");

  await follow(phone, "Members");
  await phone.page.getByRole("button", { name: /^Manage .*this device/ }).tap();
  await phone.tap("Remove");
  await phone.tap("Yes, remove it");
  await phone.shows("This device was removed");
  await phone.page.reload();
  await phone.tap("Start over");
  await phone.shows("Welcome to Beckon");
});
