// The app shows a change as saved only once it is, and says what happened, in a real browser with two windows.
import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { setRole } from "../web/src/client/enrol.ts";
import { markRun, markRuns } from "../web/src/client/marks.ts";
import { plan } from "./app/sample.ts";
import { command, ScriptedHost, withMessage } from "./app/scripted-host.ts";
import { exported, fill, follow, keptInBrowser, stage } from "./app/stage.ts";
import { later, until } from "./harness/wait.ts";

const { world, admin, host, phone } = await stage({ after }, { phone: { reducedMotion: "reduce" } });
const { page, context } = phone;
const server = await ScriptedHost.join(world.scope, admin, "server");
const other = await context.newPage();
await other.goto(`${world.relay.url}/#/settings`);
await page.bringToFront();

const DONE = { state: "done", exit: { type: "code", code: 0 } };
const UNCONFIRMED = "the change is not confirmed";

const open = (run, on = host) => page.goto(`${world.relay.url}/#/run/${on.id}/${run.id}`);
const switchOf = (name, checked, window = page) => window.getByRole("checkbox", { name, checked });
const flip = (name, window = page) => {
  const control = window.getByRole("checkbox", { name });
  return window === page ? phone.press(control) : control.tap();
};

async function turn(name, on, window = page) {
  await flip(name, window);
  await switchOf(name, on, window).waitFor();
}

/** Holds the page's next request with this method until `release`. */
async function hold(path, method) {
  const [arrived, released] = [later(), later()];
  await page.route(path, async (route) => {
    if (route.request().method() !== method) return route.continue();
    arrived.resolve();
    await ((await released.promise) === "lost" ? route.abort() : route.continue());
  });
  return { arrived: arrived.promise, release: released.resolve };
}

afterEach(async () => {
  await page.unrouteAll();
  assert.deepEqual(phone.errors, []);
});

test("a lock, a name and a clearing that do not reach the relay say so, and do not look saved", async () => {
  const run = await host.run("Broken", { ...DONE, exit: { type: "code", code: 1 } });
  await open(run);
  const request = await hold("**/v1/marks", "POST");
  await flip("Lock");
  await request.arrived;
  await phone.shows("Lock · Saving…");
  assert.equal(await switchOf("Lock", false).count(), 1);
  request.release("lost");
  await phone.shows(UNCONFIRMED);
  assert.equal(await switchOf("Lock", false).count(), 1);
  await phone.tap("Clear this run");
  await until("both have failed", async () => (await page.getByText(UNCONFIRMED).count()) === 2);
  await phone.tap("Rename");
  await fill(phone, "Name", "Mended");
  await phone.tap("Save");
  await page.getByRole("dialog").getByText(UNCONFIRMED).waitFor();
  await page.unrouteAll();
  await phone.tap("Save");
  await page.getByRole("heading", { name: "Mended" }).waitFor();
});

test("changes that two devices make at once to different fields are both kept", async () => {
  const run = await host.run("Shared", DONE);
  await open(run);
  const request = await hold("**/v1/marks", "POST");
  await flip("Lock");
  await request.arrived;
  await markRun(admin.client, await admin.seesState("Shared", "done"), { name: "Ours" });
  request.release();
  await switchOf("Lock", true).waitFor();
  await page.getByRole("heading", { name: "Ours" }).waitFor();
  await admin.sees("Shared", "with both", ({ note }) => note.locked && note.name === "Ours");
});

test("a mark that loses to one that another relay took at the same moment is made again", async () => {
  await host.run("Raced", DONE);
  const run = await admin.seesState("Raced", "done");
  const { client } = admin;
  await markRuns(client, [run], () => ({ locked: true }));
  // What the other relay's mark leaves behind: the same counter, without the lock.
  client.fleet.runs.set(run.key, {
    ...run,
    note: { counter: 1, name: "Theirs", locked: false, cleared: null },
  });
  await client.hear({ type: "pong", n: 0 });
  await admin.sees("Raced", "with both", ({ note }) => note.locked && note.name === "Theirs");
});

test("a cleared run is found, and restored", async () => {
  await host.run("Tidied", DONE);
  await follow(phone, "Fleet");
  await phone.shows("Tidied");
  await phone.tap("Clear finished");
  await phone.shows("Cleared 1 run. Skipped 3");
  // Each reload clears away a message that would cover the next control for seconds.
  await page.reload();
  await phone.tap("Show 1 cleared");
  await follow(phone, "Tidied");
  await phone.tap("Restore this run");
  await admin.sees("Tidied", "restored", ({ note }) => note.counter === 2 && note.cleared === null);
  await page.reload();
  await follow(phone, "Settings");
});

test("two windows keep each other's settings, and quiet hours keep their times", async () => {
  const request = await hold("**/v1/paging", "PUT");
  await flip("Also when a turn ends");
  await request.arrived;
  await turn("Quiet hours", true, other);
  await other.getByLabel("From", { exact: true }).fill("23:30");
  await until("it is saved", async () => (await other.getByText("Saving…").count()) === 0);
  request.release();
  await switchOf("Also when a turn ends", true).waitFor();
  await switchOf("Also when a turn ends", true, other).waitFor();
  assert.equal(await page.getByLabel("From", { exact: true }).inputValue(), "23:30");
  await turn("Quiet hours", false);
  await switchOf("Quiet hours", false, other).waitFor();
  await turn("Quiet hours", true, other);
  assert.equal(await other.getByLabel("From", { exact: true }).inputValue(), "23:30");
  await turn("Quiet hours", false, other);
});

test("two saves that fail both say so, and a failed read is said and tried again", async () => {
  const request = await hold("**/v1/paging", "PUT");
  await flip("Also when a run is done");
  await flip("Also for a stall");
  request.release("lost");
  await until("both have failed", async () => (await page.getByText(UNCONFIRMED).count()) === 2);
  assert.equal(await switchOf(/^Also/, true).count(), 1);

  await page.route("**/v1/paging", (route) => route.abort());
  await page.reload();
  await phone.shows("paging settings cannot be read now");
  await page.unrouteAll();
  await switchOf("Also when a turn ends", true).waitFor();
  await phone.stopsShowing("cannot be read");
});

test("muting a project mutes it on every host, also on one where it turns up later", async () => {
  const run = await host.run("Here", { project: "web" });
  await server.run("There", { project: "web" });
  await server.run("Elsewhere", { project: "api" });
  await open(run);
  await turn("Mute this project", true);
  const third = await ScriptedHost.join(world.scope, admin, "third");
  await third.run("Later", { project: "web" });
  await follow(phone, "Fleet");
  const muted = page.locator("a.run", { has: page.getByRole("img", { name: "muted" }) }).locator(".run-name");
  await until("three are muted", async () => (await muted.count()) === 3);
  assert.deepEqual((await muted.allInnerTexts()).sort(), ["Here", "Later", "There"]);
  // Its tag is still muted, and must not bring the mute back.
  third.runs.clear();
  third.sync();
  await phone.stopsShowing("Later");
  await follow(phone, "Settings");
  await phone.tap("Unmute");
  await phone.stopsShowing("Muted");
});

test("a mute that is stored, though its confirmation is lost, shows as saved and reaches another host", async () => {
  await open(await host.run("Unsure", { project: "docs" }));
  await page.route("**/v1/paging", async (route) => {
    if (route.request().method() !== "PUT") return route.continue();
    await route.fetch();
    await route.abort();
  });
  await turn("Mute this project", true);
  await phone.stopsShowing(UNCONFIRMED);
  await page.unrouteAll();
  await open(await server.run("Unsure too", { project: "docs" }), server);
  await page.getByRole("heading", { name: "Unsure too" }).waitFor();
  await switchOf("Mute this project", true).waitFor();
  await turn("Mute this project", false);
});

test("Stop is offered for whatever can be stopped, and a message outlasts a drop and says why it was lost", async () => {
  const wrapped = await host.run("make", { stoppable: true });
  await open(wrapped);
  await phone.tap("Stop");
  await host.receives("stop");
  assert.equal(await page.getByLabel("Message to the agent").count(), 0);

  const looping = await host.run("Looping", { state: "stalled", steerable: true, stoppable: true });
  await open(looping);
  await fill(phone, "Message to the agent", "Try another way");
  await phone.button("Stop").waitFor();
  host.disconnect();
  await phone.shows("Nothing can be sent");
  await host.connect();
  await phone.tap("Send");
  assert.equal((await host.receives("message")).text, "Try another way");
  await phone.shows("Queued.");
  await host.change(looping, {
    steering: withMessage(looping.steering.messages[0], { type: "dropped", why: "A stop came first." }),
    stoppable: false,
  });
  await phone.shows("Not delivered. A stop came first.");
  await phone.hasNoButton("Stop");
});

test("the run's page, History and an export say the same, and keep up with the host", async () => {
  const run = await host.run("Audited");
  const note = `${"Keep the old table. ".repeat(11)}Really.`;
  const sentBack = await host.ask(run, plan("Drop it"));
  await admin.deny(await admin.request("Audited"), note);
  const raced = await host.ask(run, command("make deploy"));
  await admin.deny(await admin.request("Audited", { after: sentBack }));
  await follow(phone, "Fleet");
  await follow(phone, "History");
  await phone.shows("Denied by Test device · outcome unknown");
  await host.follow(run, raced, true);
  await host.autoApprove(run, "ls -l");
  const words = [
    "Denied by Test device, but it had already been allowed on the host and ran",
    "Sent back by Test device",
  ];
  assert.equal((await admin.audit(raced, ({ audit }) => audit.sequel)).words, words[0]);
  await admin.records(3);
  const { records } = JSON.parse(await exported(phone, "JSON"));
  assert.deepEqual(
    records.map(({ outcome }) => outcome),
    ["Auto-approved as read-only", ...words],
  );
  assert.deepEqual(
    [records[1].went_ahead, records[1].signed_sequels.length, records[2].reason],
    [true, 1, note],
  );
  for (const text of [...words, "Auto-approved"]) await phone.shows(text);
  await open(run);
  for (const text of ["About", ...words, note]) await phone.shows(text);
});

test("the top bar and the queue count alike, and a card that has just come is there after a reload with no relay", async () => {
  await follow(phone, "Fleet");
  await page.evaluate("navigator.serviceWorker.ready");
  const run = await host.run("Parallel");
  for (const text of ["make one", "make two"]) await host.ask(run, command(text));
  await page.locator(".pulse").getByText("3 waiting").waitFor();
  await phone.shows(/Needs you\s*3/);
  await world.relay.stop();
  await page.reload();
  await phone
    .card("make two")
    .getByText(/^Offline/)
    .waitFor();
  await world.relay.resume();
  await phone.stopsShowing("Offline");
});

test("a lock and a name outlast the right of the device that set them", async () => {
  await admin.isLive();
  await setRole(admin.client, admin.id, "viewer", false);
  await open([...host.runs.values()].find(({ name }) => name === "Raced"));
  await page.reload();
  await page.getByRole("heading", { name: "Theirs" }).waitFor();
  assert.equal(await switchOf("Lock", true).count(), 1);
});

test("while a subscription hangs, settings are saved, and Forget warns the last owner and stops every window", async () => {
  await follow(phone, "Settings");
  await phone.tap("Turn off");
  await page.evaluate("void (PushManager.prototype.subscribe = () => new Promise(() => {}))");
  await phone.tap("Turn on notifications");
  await phone.shows("Checking…");
  await turn("Also when a turn ends", false);
  await phone.tap("Forget this device");
  await phone.shows("last owner device");
  await phone.tap("Yes, erase its keys");
  await other.getByText("Welcome to Beckon").waitFor();
  await phone.shows("Welcome to Beckon");
  await until("only the other device is connected", () => admin.client.audience.connected === 1);
  assert.deepEqual([phone.subscription, admin.client.audience.pageable], [undefined, 0]);
  assert.doesNotMatch(await keptInBrowser(phone), /identity/);
});
