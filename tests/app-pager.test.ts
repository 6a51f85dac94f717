// The app's side of paging, with its real service worker.
import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { command } from "./app/scripted-host.ts";
import { follow, KEYBOARD, OWNER, settleAll, stage } from "./app/stage.ts";
import { Phone } from "./harness/phone.ts";
import { until } from "./harness/wait.ts";

const { world, admin, host, phone } = await stage({ after }, { phone: { timezoneId: "Europe/Oslo" } });
const { page } = phone;

await follow(phone, "Settings");
await phone.shows("This device is paged");

const inWorker = (code) => phone.context.serviceWorkers()[0].evaluate(code);

const buttonsOf = (tag) =>
  inWorker(
    `registration.getNotifications({ tag: "${tag}" }).then(([{ actions }]) => actions.map(({ title }) => title))`,
  );
const showing = (what, matches) =>
  until(`a notification ${what}`, async () => (await phone.notifications()).find(matches));

async function paged(name, ask, fields) {
  const run = await host.run(name);
  const request = await host.ask(run, ask, fields);
  await phone.receivePush();
  return { run, request, shown: await showing("is about it", ({ tag }) => tag === request.id) };
}

afterEach(async () => {
  await settleAll(host);
  await inWorker("registration.getNotifications().then((all) => all.forEach((one) => one.close()))");
});

test("a test page is shown, and its fate goes from accepted to received", async () => {
  await phone.tap("Send a test page");
  await phone.shows("Accepted by the push service");
  assert.equal((await phone.receivePush())[0].title, "Test page");
  await phone.shows("Received by this device");
});

test("a page names the run and the command, and Allow on it answers", async () => {
  const { run, request, shown } = await paged("Ship it", command("git push"));
  assert.deepEqual([shown.title, shown.body], ["Ship it needs you", "git push\nshop · laptop"]);
  assert.deepEqual(await buttonsOf(request.id), ["Deny", "Allow"]);
  await phone.pressNotification(request.id, "allow");
  assert.deepEqual(run.settled[0].outcome.choice, { type: "allow", rule: null });
});

test("a masked command has no buttons; a tap opens its card in the open window; settling clears it", async () => {
  const { run, request } = await paged("Log in", command("login [redacted]"), { exact: command("login x") });
  assert.deepEqual(await buttonsOf(request.id), []);
  await phone.pressNotification(request.id);
  await page.locator("article:focus", { hasText: "Log in" }).waitFor();
  assert.equal(phone.context.pages().length, 1);
  await host.settle(run, request, KEYBOARD);

  const next = await paged("Soon over", command("ls"));
  await host.settle(next.run, next.request, KEYBOARD);
  await until("its notification is cleared", async () => (await phone.notifications()).length === 0);
  await page.goto(`${world.relay.url}/#/${next.shown.data.route}`);
  await phone.shows(/Settled\s+Allowed at the keyboard/);
});

test("with the app closed, the next page clears a settled one, and a late Deny is told what happened", async () => {
  await page.goto(`${world.relay.url}/healthz`);
  const first = await paged("First", command("ls 1"));
  await host.settle(first.run, first.request, KEYBOARD);
  const second = await paged("Second", command("ls 2"));
  await until("only the second is left", async () => (await phone.notifications()).length === 1);
  await host.settle(second.run, second.request, KEYBOARD);
  await phone.pressNotification(second.request.id, "deny");
  assert.match(
    (await showing("says it was late", ({ title }) => /too late/.test(title))).body,
    /Allowed at the keyboard/,
  );
  await page.goto(`${world.relay.url}/#/settings`);
  await phone.shows("This device is paged");
});

test("a push that is garbage, or whose summary is forged, still shows something and repeats none of it", async () => {
  const news = { type: "alerts", count: 1, reminder: false, items: [{ summary: "a.b.c", pass: null }] };
  for (const [text, title] of [
    ["garbage", "Beckon"],
    [
      JSON.stringify({ notification: { title: "Forged", data: { version: 1, id: "x", waiting: 1, news } } }),
      "1 request needs you",
    ],
  ]) {
    phone.subscription.pushes.push({ text });
    await phone.receivePush();
    await showing(`is called ${title}`, (shown) => shown.title === title);
  }
});

test("a subscription that the push service retires is replaced, and the page arrives on the new one", async () => {
  const retired = phone.subscription;
  retired.failWith = 410;
  await host.ask(await host.run("Persistent"), command("ls"));
  await until("there is a new subscription", () => phone.subscription && phone.subscription !== retired);
  await phone.receivePush();
  await showing("is about it", ({ title }) => title === "Persistent needs you");
});

test("a muted run's page is held and says why, and Settings names each mute", async () => {
  const run = await host.run("Noisy");
  await follow(phone, "Fleet");
  await follow(phone, "Noisy");
  await Promise.all([page.waitForResponse(/v1\/paging/), phone.press(page.getByLabel("Mute this run"))]);
  await Promise.all([page.waitForResponse(/v1\/paging/), phone.press(page.getByLabel("Mute this project"))]);
  await follow(phone, "Fleet");
  await page.locator("a.run", { hasText: "Noisy" }).getByRole("img", { name: "muted" }).waitFor();
  await host.ask(run, command("ls"));
  await follow(phone, "Settings");
  await phone.shows(/Noisy was blocked[\s\S]{0,20}Held: muted/);
  await phone.shows(/shop\s+Project\s+Unmute\s+Noisy\s+Run\s+Unmute/);
  await phone.tap("Unmute", page.locator(".row", { hasText: /^shop/ }));
  await phone.shows(/Unmute all\s+Noisy\s+Run\s+Unmute/);
  await phone.tap("Unmute all");
  await phone.receivePush();
  await showing("is about it", ({ title }) => title === "Noisy needs you");
});

test("reminders and quiet hours reach the relay in this device's time zone", async () => {
  await page.getByLabel("Remind me").selectOption("15");
  await phone.press(page.getByLabel("Also when a turn ends"));
  await phone.press(page.getByLabel("Quiet hours"));
  const saved = page.waitForResponse(
    async (response) =>
      /v1\/paging/.test(response.url()) && (await response.json()).quiet_hours?.from === 1410,
  );
  await page.getByLabel("From", { exact: true }).fill("23:30");
  const { also, remind_minutes, quiet_hours } = await (await saved).json();
  assert.deepEqual(
    [also, remind_minutes, quiet_hours],
    [["idle"], 15, { from: 1410, until: 420, time_zone: "Europe/Oslo" }],
  );
});

test("with notifications off, the fleet warns that nobody can be paged", async () => {
  await phone.tap("Turn off");
  await follow(phone, "Fleet");
  await phone.shows("No device can be paged");
  await phone.tap("Turn on notifications");
  await phone.stopsShowing("No device can be paged");
  assert.deepEqual(phone.errors, []);
});

test("a device whose notifications are blocked is told, though another can be paged, until it does without", async () => {
  const other = await Phone.start(world.scope, world.push);
  await other.context.addInitScript('Object.defineProperty(Notification, "permission", { value: "denied" })');
  await other.pair(await admin.invite(OWNER));
  await other.shows("Notifications are blocked");
  await other.tap("Do without them here");
  await other.stopsShowing("Notifications are blocked");
  await other.page.reload();
  await follow(other, "Settings");
  await other.shows("Get a notification when an agent needs you");
  await other.tap("Turn on notifications");
  await other.shows("Notifications are blocked");
});
