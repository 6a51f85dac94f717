// The list of runs, a run's page and the history, in a real browser.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import axe from "axe-core";
import { everyRequest, everyState, history } from "./app/sample.ts";
import { command, ScriptedHost, withMessage } from "./app/scripted-host.ts";
import { exported, fill, follow, keptInBrowser, stage } from "./app/stage.ts";
import { until } from "./harness/wait.ts";

const { world, admin, host, phone } = await stage(
  { after },
  { phone: { viewport: { width: 360, height: 760 }, reducedMotion: "reduce" } },
);
const { page } = phone;
const server = await ScriptedHost.join(world.scope, admin, "build-server");
await history(host);
const busy = await everyState(host, server);

const section = (name) => page.locator("section", { has: page.getByRole("heading", { name, exact: true }) });
const home = () => follow(phone, "Beckon");

const SMALL_TARGETS = `[...document.querySelectorAll("a, button, select, textarea, input")]
  .map((element) => element.closest("label") ?? element)
  .filter((element) => element.checkVisibility() && Math.min(element.offsetWidth, element.offsetHeight) < 44)
  .map((element) => element.outerHTML)`;

async function isAccessible(screen) {
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const found = await page.evaluate(
      "axe.run({ preload: false }).then(({ violations }) => violations.map(({ id, nodes }) => [id, nodes[0].html, nodes[0].failureSummary]))",
    );
    assert.deepEqual(found, [], `${screen}, ${colorScheme}`);
  }
  assert.deepEqual(await page.evaluate(SMALL_TARGETS), [], screen);
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360, screen);
  assert.equal(await page.evaluate("document.getAnimations().length"), 0, screen);
}

test("runs are grouped with their most urgent badge, and searched", async () => {
  await phone.shows(/Needs you\s*2\s+Fix the flaky checkout test\s+[45] min[\s\S]*Add rate limits/);
  await section("api").getByText("1 waiting").waitFor();
  await phone.tap("Host");
  await section("build-server").getByText("Check the indexes").waitFor();
  await fill(phone, "Search runs", "ORDERS-v2 index");
  await until("one run is left", async () => (await page.locator("a.run").count()) === 1);
  await fill(phone, "Search runs", "waiting flaky");
  await page.locator("a.run", { hasText: "Fix the flaky checkout test" }).tap();
  await page.getByLabel("Mute this run").waitFor();
  await page.goBack();
  assert.equal(await page.getByLabel("Search runs").inputValue(), "waiting flaky");
  await follow(phone, "Settings");
  await phone.shows("Quiet hours");
  await home();
  assert.equal(await page.getByLabel("Search runs").inputValue(), "");
});

test("the keys go on from the run that was opened, or else from what is in sight", async () => {
  const rows = page.locator("a.run");
  const focused = () => page.locator(":focus").getAttribute("href");
  const [opened, next] = [await rows.nth(-2).getAttribute("href"), await rows.last().getAttribute("href")];
  await rows.nth(-2).press("Enter");
  await page.getByLabel("Mute this run").waitFor();
  await page.goBack();
  await page.locator(".fleet").waitFor();
  assert.equal(await focused(), opened);
  await page.keyboard.press("j");
  assert.equal(await focused(), next);

  await page.locator("main").evaluate((main) => main.focus({ preventScroll: true }));
  await page.evaluate("scrollTo(0, document.body.scrollHeight)");
  await page.keyboard.press("j");
  assert.equal(await page.locator("article").first().and(page.locator(":focus")).count(), 0);
  assert.equal(await page.locator("article:focus, a.run:focus").count(), 1);
});

test("an idle run is your turn until it is looked at, and again after its next turn", async () => {
  await section("Your turn").getByRole("link", { name: "Write the release notes" }).tap();
  await phone.shows("Last message");
  await home();
  await phone.shows("Write the release notes");
  assert.equal(await section("Your turn").count(), 0);
  await host.change(
    [...host.runs.values()].find(({ state }) => state === "idle"),
    { state: "idle" },
  );
  await phone.shows("Your turn");
});

test("a run's page has its tool, background work, children, chart and timeline", async () => {
  const unknown = { kind: "other", description: null, since: 1, already_running: false, unverified: true };
  await server.change(busy, {
    live: {
      ...busy.live,
      background_count: 5,
      unverified_count: 1,
      background: [...busy.live.background, unknown],
    },
  });
  await follow(phone, busy.name);
  for (const text of [
    ...["make backfill", "5 in background, 1 unverified", /npm run dev\s+Shell · seen since/, "and 2 more"],
    ...["details unavailable (count only)", /Lately ended\s+make lint\s+.*said that it completed/],
    ...[/Children\s+Check the indexes/, "Asked: Bash: make migrate", "acceptEdits"],
  ]) {
    await phone.shows(text);
  }
  await page.getByRole("img", { name: /Output in each sample/ }).waitFor();
  assert.doesNotMatch(await keptInBrowser(phone), /npm run dev/);
});

test("a message and a stop say when they were delivered, and a switch turns off", async () => {
  const { nonce } = busy;
  await fill(phone, "Message to the agent", "Use batches of 500");
  await phone.tap("Send");
  assert.deepEqual(await server.receives("message"), { type: "message", nonce, text: "Use batches of 500" });
  await phone.shows("Queued.");
  const delivered = { type: "delivered", at: Date.now(), as_note: false };
  await server.change(busy, { steering: withMessage(busy.steering.messages[0], delivered) });
  await phone.shows(/Message delivered at .*\d/);
  await phone.tap("Stop");
  await phone.shows("Stop is at the host");
  await phone.tap("Turn off auto-approve");
  await phone.shows("Turned off auto-approve on build-server");
  assert.deepEqual(busy.switches, []);
});

test("a renamed, locked run is spared by Clear finished, which says how many it skipped", async () => {
  await home();
  await follow(phone, "Upgrade the bundler");
  await phone.tap("Rename");
  await fill(phone, "Name", "Keep me");
  await phone.tap("Save");
  await page.getByRole("heading", { name: "Keep me" }).waitFor();
  await phone.press(page.getByLabel("Lock"));
  await admin.sees("Upgrade the bundler", "locked", ({ note }) => note?.locked && note.name === "Keep me");
  await home();
  await page.getByRole("img", { name: "locked" }).waitFor();
  await phone.tap("Clear finished");
  await phone.shows("Cleared 1 run. Skipped 6");
  await phone.stopsShowing("Write the release notes");
  await phone.shows("Keep me");
  await fill(phone, "Search runs", "release notes");
  await phone.shows("Write the release notes");
  await phone.tap("Show all runs");
});

test("the audit record is checked, reported on and exported", async () => {
  await host.change(
    [...host.runs.values()].find(({ state }) => state === "blocked"),
    { name: "=HYPERLINK(1)" },
  );
  await phone.allow("npm run test");
  await admin.records(26);
  await follow(phone, "History");
  await page.getByRole("button", { name: /npm run test.*Allowed by/ }).tap();
  await phone.shows("Signed by the host and the device");
  await isAccessible("a record");
  await phone.tap("Close");
  const csv = await exported(phone, "CSV");
  assert.equal(csv.trim().split("\r\n").length, 27);
  assert.match(csv, /,"'=HYPERLINK\(1\)",/);
  assert.equal(JSON.parse(await exported(phone, "JSON")).records[0].run, "=HYPERLINK(1)");
  await isAccessible("the audit");
  const run = await host.run("While History is open");
  await host.settle(run, await host.ask(run, command("make news")), { type: "terminal", allowed: true });
  await page.getByRole("button", { name: /make news/ }).waitFor();
  await phone.tap("Report");
  await phone.shows(/Asked most often\s+Bash: npm test\s+\d+ times/);
  await isAccessible("the report");
});

test("every screen passes axe, with 44 px targets and no motion where none is wanted", async () => {
  await everyRequest(host);
  for (const [link, text] of [
    ["Beckon", "Build the image"],
    [busy.name, "Lately ended"],
    ["Settings", "Quiet hours"],
    ["Members", "Hosts"],
  ]) {
    await home();
    await follow(phone, link);
    await phone.shows(text);
    await isAccessible(link);
  }
  await phone.tap("Invite a device");
  await phone.shows("Can steer");
  await isAccessible("inviting");
  await phone.tap("Close");
  await phone.open(await admin.invite({ type: "device", role: "viewer", steer: false }));
  await phone.shows("already paired");
  await isAccessible("pairing");
  await phone.tap("Keep things as they are");
});

test("with the relay down it opens from cache, says so, and offers no answer until it is back", async () => {
  await phone.shows("Design the job queue");
  await page.evaluate("navigator.serviceWorker.ready");
  await until(
    "the fleet is saved",
    async () => (await keptInBrowser(phone)).split('"type":"run"').length > 16,
  );
  await world.relay.stop();
  await page.reload();
  await phone.shows(/Offline\. Cannot reach the relay/);
  await phone.shows("Design the job queue");
  assert.equal(
    await page
      .getByRole("article")
      .getByRole("button", { name: /^(Allow|Deny)$/ })
      .count(),
    0,
  );
  assert.doesNotMatch(await phone.text(), /in background/);
  await isAccessible("offline");
  await world.relay.resume();
  await phone.allow("app.use(limit");
  await phone.shows("Allowed by");
  assert.deepEqual(phone.errors, []);
});

test("of hundreds of runs only those near the screen are drawn, and scrolling or searching finds the rest", async () => {
  for (let at = 0; at < 200; at++) await server.run(`Bulk ${at}.`, { started: at + 1 });
  await phone.shows(/2\d\d working/);
  assert.ok((await page.locator("a.run").count()) < 60);
  await section("build-server").evaluate((list) => list.scrollIntoView({ block: "end" }));
  await phone.shows("Bulk 0.");
  await page.setViewportSize({ width: 320, height: 760 });
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 320);
  await page.getByRole("button", { name: /\d+ waiting/ }).tap();
  assert.equal(await page.evaluate("scrollY"), 0);
  await fill(phone, "Search runs", "bulk 123");
  await phone.shows("Bulk 123.");
});
