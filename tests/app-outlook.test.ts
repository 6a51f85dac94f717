// The app says "All clear" only when it is true, and otherwise what is amiss and how to mend it.
import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";

import { remove } from "../web/src/client/enrol.ts";
import { newKeyring } from "../web/src/client/keys.ts";
import { parseLink } from "../web/src/client/link.ts";
import { join } from "../web/src/client/manage.ts";
import { keyringOf } from "../web/src/client/seed.ts";
import { ANDROID, follow, KEYBOARD, lock, OWNER, stage } from "./app/stage.ts";
import { Device } from "./harness/device.ts";
import { Host } from "./harness/host.ts";
import { Phone } from "./harness/phone.ts";
import { Scope } from "./harness/scope.ts";
import { until } from "./harness/wait.ts";

const DAY_MS = 24 * 60 * 60 * 1000;
const options = { timezoneId: "Asia/Tokyo", locale: "en-GB" };
const { world, admin, host, phone } = await stage({ after }, { phone: options });
const { page } = phone;
await follow(phone, "Settings");
await phone.shows("This device is paged");
await follow(phone, "Fleet");

async function warns(words) {
  await phone.shows(words);
  assert.doesNotMatch(await phone.text(), /all clear/i);
  await until("the title says so", async () => /Needs a look|waiting/.test(await page.title()));
}

afterEach(async () => {
  host.runs.clear();
  host.sync();
  await follow(phone, "Fleet");
  await phone.shows("All clear");
  assert.deepEqual(phone.errors, []);
});

test("a run that ended without its approval is paged and shown as failed, until it is looked at", async () => {
  const exit = { type: "code", code: 0 };
  await host.run("Nightly", { state: "done", exit, trouble: "ended without its approval", pages: true });
  await warns("Failed · ended without its approval");
  const [{ title, body, tag }] = await phone.receivePush();
  assert.deepEqual([title, body], ["Nightly has failed", "ended without its approval\nshop · laptop"]);
  await phone.pressNotification(tag);
  await phone.shows(/Failed \d+ s ago\s+ended without its approval/);
  assert.doesNotMatch(await phone.text(), /Done|exit code 0/);
  await follow(phone, "Fleet");
  await phone.shows("All clear");
});

test("a limit's notice keeps its lines, and gives its time in the phone's zone", async () => {
  const until = Date.UTC(2040, 0, 1, 9, 30);
  const text = "Paused until 09:30 UTC: the plan is used up\n  1. Wait\n  2. Upgrade";
  await host.ask(await host.run("Refactor", { limit: { tag: "claude", agent: "claude", until } }), {
    type: "notice",
    text,
  });
  await phone.shows(text);
  await phone.shows(/The limit lifts at 1 Jan.* 18:30/);
  const shown = await phone.receivePush();
  assert.match(shown.at(-1).title, /^Refactor is paused until /);
});

test("a failure at a keyboard, a stall and a run that cannot be read are no all clear", async () => {
  const run = await host.run("Build", { state: "done", exit: { type: "code", code: 1 } });
  await warns("1 run has failed");
  await phone.tap("Mark 1 failure seen");
  await phone.shows("All clear");
  await host.change(run, { state: "stalled", exit: null, trouble: "nothing for 6 min" });
  await warns("Stalled · nothing for 6 min");
  await host.change(run, { state: "working", trouble: null, exit: { type: "next_years" } });
  await warns("1 run cannot be read here");
});

test("an idle host that is out of contact is named, with since when and what to do", async () => {
  host.disconnect();
  await warns(/laptop is out of contact since \d+:\d+\. Wake it, or run agent-bridge doctor/);
  await host.connect();
});

test("a host that has joined and never connected is named", async () => {
  const { client } = admin;
  const { link } = parseLink(await admin.invite({ type: "host" }));
  const { id, keys } = await newKeyring();
  const before = client.fleet.roster;
  const after = await join(before, await keyringOf(link.seed), keys, "new server", Date.now());
  await client.api.offer(after, before.head.len);
  await warns("Not heard from: new server.");
  await remove(client, id);
});

test("a host's own warning is shown with its name, until it is over", async () => {
  await host.warn(["Hooks cannot run: <b>disableAllHooks</b> is set. Run `agent-bridge doctor`."]);
  await warns(/laptop warns:\s+Hooks cannot run: <b>disableAllHooks<\/b> is set\. Run agent-bridge doctor\./);
  await follow(phone, "Members");
  await phone.shows("laptop warns");
  await host.warn([]);
});

test("an answer that the host refuses says why by the buttons, and keeps what was typed", async () => {
  const question = { header: null, multiple: false, free_text: true };
  const options = [{ label: "Side", description: "A layout\n+---+\n| a |" }];
  const run = await host.run("Form");
  const request = await host.ask(run, {
    type: "questions",
    questions: [{ ...question, text: "How many?", options }],
  });
  await phone.shows("+---+\n| a |");
  host.refusal = "How many? must be a whole number";
  await page.getByLabel("Your own answer").fill("three");
  await phone.tap("Send answer");
  await phone.shows(/Send answer\s+How many\? must be a whole number/);
  assert.equal(await page.getByLabel("Your own answer").inputValue(), "three");
  host.refusal = undefined;
  await host.settle(run, request, KEYBOARD);
});

test("refused pushes show on Fleet, Members and Settings, and one button mends and tests them", async () => {
  phone.subscription.failWith = 403;
  phone.subscription.failHeaders = { "x-wns-error-description": "The token has expired" };
  await follow(phone, "Settings");
  await phone.tap("Send a test page");
  await phone.shows(/Pages do not reach this device.*403 The token has expired/);
  assert.doesNotMatch(await phone.text(), /This device is paged/);
  await follow(phone, "Members");
  await phone.shows("not reached by pages");
  await follow(phone, "Fleet");
  await warns("No device can be paged. Pages do not reach this device.");

  const refused = phone.subscription;
  await phone.tap("Subscribe anew and test");
  await until("there is a new subscription", () => phone.subscription && phone.subscription !== refused);
  assert.ok((await phone.receivePush()).some(({ title }) => title === "Test page"));
});

test("a push that Windows' service throttles is tried again", async () => {
  phone.subscription.failWith = 406;
  await follow(phone, "Settings");
  await phone.tap("Send a test page");
  await phone.shows("the push service asked for another try");
  phone.subscription.failWith = undefined;
  await phone.receivePush();
});

test("another device whose pushes go unconfirmed is named, and so is paging only viewers", async () => {
  await admin.subscribe();
  for (let sent = 0; sent < 3; sent++) {
    await admin.client.api.call("POST", "pages/test");
    await admin.subscription.next();
  }
  await warns("Pages do not reach Test device. Several were sent, and it confirmed none.");
  await admin.client.api.call("DELETE", "push");

  const link = await admin.invite({ type: "device", role: "viewer", steer: false });
  const viewer = await Device.pair(world.scope, world.push, link, "Wall screen");
  await viewer.subscribe();
  await follow(phone, "Settings");
  await phone.tap("Turn off");
  await follow(phone, "Fleet");
  await warns("Only viewers are paged");
  await phone.tap("Turn on notifications");
  await viewer.client.api.call("DELETE", "push");
});

test("a sandbox that ended cleanly is no trouble, and its owner hears that its link will expire", async (t) => {
  const grant = { type: "hosts", cap: 5 };
  await admin.invite(grant, 2 * DAY_MS);
  const sandbox = new Host(new Scope(t), { env: { BECKON_JOIN: await admin.invite(grant, 6 * DAY_MS) } });
  await sandbox.ok(["run", "--", "true"]);
  await phone.shows(/The host link “Invited” expires .*BECKON_JOIN/);
  await sandbox.run(["daemon", "stop"]);
  await follow(phone, "Members");
  await phone.shows(/Out of contact since .* · sandbox/);
  await follow(phone, "Fleet");
  await phone.shows("All clear");
  await phone.tap("Dismiss");
  await phone.stopsShowing("The host link");
});

test("a subscription that names no app gets its address at the next launch", async (t) => {
  const other = await Phone.start(new Scope(t), world.push);
  await other.pair(await admin.invite(OWNER));
  await follow(other, "Settings");
  await other.shows("This device is paged");
  const { endpoint } = other.subscription;
  const [told] = await Promise.all([
    other.page.waitForRequest((request) => request.method() === "PUT" && request.url().endsWith("/v1/push")),
    other.page.reload(),
  ]);
  assert.deepEqual(
    [told.postDataJSON().endpoint, told.postDataJSON().app_url],
    [endpoint, `${world.relay.url}/`],
  );
  await other.tap("Turn off");
  await other.shows("Get a notification");

  await lock(other);
  await other.page.reload();
  await other.shows("This device is paired, but its keys cannot be read now");
  assert.equal(await other.button("Pair").count(), 0);
});

test("Android is offered the install, and a browser with no push service is told so", async (t) => {
  const edge = await Phone.start(new Scope(t), world.push, { userAgent: ANDROID });
  await edge.context.addInitScript(`PushManager.prototype.subscribe = async () =>
    ({ endpoint: "https://permanently-removed.invalid/fcm/send/x", unsubscribe: async () => true })`);
  await edge.pair(await admin.invite(OWNER));
  await edge.shows("This browser has no push service; on Android, pair Beckon in Chrome or Firefox.");
  await edge.shows("Install Beckon to keep its notifications");
  await edge.page.evaluate(`dispatchEvent(Object.assign(new Event("beforeinstallprompt"), {
    prompt: async () => dispatchEvent(new Event("appinstalled")),
  }))`);
  await edge.tap("Install");
  await edge.stopsShowing("Install Beckon");
});

test("in landscape, nothing lies under the notch", async () => {
  const cdp = await phone.context.newCDPSession(page);
  await cdp.send("Emulation.setSafeAreaInsetsOverride", { insets: { left: 59, right: 59 } });
  for (const width of [844, 932]) {
    await page.setViewportSize({ width, height: 400 });
    for (const part of await page.locator(".brand, nav a, .pulse, .fleet").all()) {
      const box = await part.boundingBox();
      assert.ok(box.x >= 59 && box.x + box.width <= width - 59, `${await part.innerText()} at ${width}`);
    }
  }
});
