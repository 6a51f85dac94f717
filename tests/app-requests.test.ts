// Request cards in a real browser, through the real relay.
import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { setRole } from "../web/src/client/enrol.ts";
import { plan, QUESTIONS, RULES } from "./app/sample.ts";
import { command, permission } from "./app/scripted-host.ts";
import { keptInBrowser, stage } from "./app/stage.ts";
import { until } from "./harness/wait.ts";

const { host, phone, admin } = await stage({ after });
const { page } = phone;
const KEYBOARD = { type: "terminal", allowed: true };

async function block(name, ask, fields) {
  const run = await host.run(name);
  const request = await host.ask(run, ask, fields);
  const card = phone.card(name);
  await card.waitFor();
  const choice = async () => (await host.receives("answer", (act) => act.request === request.id)).choice;
  return { run, request, card, choice };
}

afterEach(async () => {
  await host.release();
  for (const run of host.runs.values())
    for (const request of run.requests) await host.settle(run, request, KEYBOARD);
  await page.getByRole("article").first().waitFor({ state: "detached" });
  assert.deepEqual(phone.errors, []);
});

test("one tap allows, and the answer is unconfirmed until the host says so", async () => {
  const { card, choice } = await block("Build", command("make all"));
  await until("the title counts it", async () => (await page.title()).startsWith("▲ 1 waiting"));
  host.holding = true;
  await phone.tap("Allow", card);
  assert.deepEqual(await choice(), { type: "allow", rule: null });
  await phone.shows("unconfirmed");
  assert.doesNotMatch(await phone.text(), /Allowed/);
  await host.release();
  await phone.shows(/Just now\s+Allowed by .* \(this device\)/);
  await until("the title counts it as working", async () => (await page.title()).startsWith("● 1 working"));
});

test("a late tap is told that the keyboard got there first", async () => {
  const { run, request, card, choice } = await block("Late", command("make late"));
  host.holding = true;
  await phone.deny("make late", "not now");
  assert.deepEqual(await choice(), { type: "deny", reason: "not now", end_turn: false });
  await host.settle(run, request, KEYBOARD);
  await host.release();
  await phone.shows("Your answer came too late. Allowed at the keyboard");
  assert.equal(await phone.button("Allow", card).count(), 0);
});

test("rules are shown in full with where they are saved, and a change of mode says that it is one", async () => {
  const first = await block("Rules", command("npm run x", null, { rules: RULES }));
  await phone.tap("More choices", first.card);
  await phone.shows(/Always allow Bash\(npm run \*\)\s+.*\.claude\/settings\.local\.json/);
  await first.card.getByRole("button", { name: /^Changes the permission mode Accept all edits/ }).tap();
  assert.deepEqual(await first.choice(), { type: "allow", rule: 1 });

  const second = await block("Stop there", command("npm run y"));
  await phone.tap("More choices", second.card);
  await phone.tap("Deny and end the turn", second.card);
  assert.deepEqual(await second.choice(), { type: "deny", reason: "", end_turn: true });
});

test("each kind of input is shown whole, as text, with hidden characters spelled out", async () => {
  const markup = "<img src=x onerror=alert(1)><script>alert(2)</script>";
  const long = `echo ${"x".repeat(3000)} ${markup} \u202eend`;
  const edits = [{ old: "same\nold", new: "same\nnew", all: true }];
  for (const [name, ask, wanted] of [
    [
      markup,
      command(long, null, { extra: '{"timeout": 5}' }),
      [long.replace("\u202e", "‹U+202E›"), '{"timeout": 5}'],
    ],
    [
      "Editing",
      permission("Edit", { type: "edit", path: "a.ts", edits }),
      ["a.ts", " same−old+new", "Every occurrence"],
    ],
    [
      "Writing",
      permission("Write", { type: "write", path: "b", content: `${"line\n".repeat(4999)}last` }),
      ["last", "5,000 lines"],
    ],
    ["Patching", permission("apply_patch", { type: "patch", patch: "@@\n-a\n+b" }), ["@@-a+b"]],
    [
      "Fetching",
      permission("WebFetch", { type: "url", url: "https://a.test@b.test/" }),
      ["https://a.test@b.test/", "site is b.test"],
    ],
    [
      "Calling",
      permission("mcp__db__drop", { type: "arguments", json: '{"table": 1}' }),
      ["mcp__db__drop", '{"table": 1}'],
    ],
  ]) {
    const { card } = await block(name, ask);
    for (const text of wanted)
      await until(`the card shows ${text}`, async () => (await card.textContent()).includes(text));
  }
  assert.equal(await page.locator("article :is(img, script)").count(), 0);
  const clipped =
    "[document.documentElement, ...document.querySelectorAll('.exact')].filter((box) => box.scrollWidth > box.clientWidth).length";
  assert.equal(await page.evaluate(clipped), 0);
});

test("several questions take a pick, many picks and typed text", async () => {
  const { card, choice } = await block("Asking", QUESTIONS);
  await card.getByLabel("Redis").check();
  assert.ok(await phone.button("Send answer", card).isDisabled());
  await card.getByLabel("Types, strict").check();
  await card.getByLabel("Lint").check();
  await card.getByLabel("Your own answer").last().fill("Audit");
  await phone.tap("Send answer", card);
  assert.deepEqual(await choice(), {
    type: "reply",
    answers: [["Redis"], ["Lint", "Types, strict", "Audit"]],
  });
});

test("a plan is rendered with nothing hidden and nothing fetched", async () => {
  const markdown = [
    "# Steps\n\n- [x] one **bold** [link](https://a.test/hidden1 'hidden2')\n- ![hidden3](https://a.test/hidden4.png)",
    "<!-- hidden5 -->\n\n[ref]: hidden6\n[ref]: hidden7\n\n```sh hidden8\nls\n```\n\n| a |\n| - |\n| b | hidden9 |",
  ].join("\n\n");
  const { card, choice } = await block("Planning", plan(markdown));
  await card.getByRole("heading", { name: "Steps" }).waitFor();
  await card.locator("li strong").waitFor();
  const text = await card.innerText();
  for (const word of markdown.match(/hidden\d/g)) assert.ok(text.includes(word), word);
  assert.equal(await card.locator(".markdown :is(img, a)").count(), 0);
  await phone.tap("Show source", card);
  await phone.shows(markdown);
  await card.getByLabel("Accept edits").check();
  await phone.tap("Approve", card);
  assert.deepEqual(await choice(), { type: "approve", mode: "acceptEdits" });
});

test("a masked input needs Reveal before Allow, and what was revealed is never kept", async () => {
  const { run, card } = await block("Masked", command("login [redacted]"), {
    exact: command("login hunter2"),
  });
  assert.equal(await phone.button("Allow", card).count(), 0);
  await phone.tap("What the agent wrote", card);
  await phone.shows("I will clear the build folder first.");
  await phone.tap("Reveal", card);
  await phone.shows("login hunter2");
  await phone.tap("Allow", card);
  await until("the host takes it", () => run.settled[0]?.outcome.choice.type === "allow");
  const kept = await keptInBrowser(phone);
  assert.match(kept, /identity/);
  assert.doesNotMatch(kept, /hunter2|build folder|Masked/);
});

test("a subagent is named, and its prompt can be left to the terminal", async () => {
  const { card } = await block("Helping", command("ls"), { subagent: "Explore", hides_dialog: true });
  await phone.shows("Subagent: Explore");
  await phone.tap("Leave it to the terminal", card);
  await phone.shows("It was left to the terminal.");
  assert.equal(await card.getByRole("button").count(), 0);
});

test("a notice, and a request that this version cannot show, have no buttons", async () => {
  await block("Limited", { type: "notice", text: "Usage limit" });
  await block("Newer", { type: "teleport" });
  await phone.shows("Only the terminal can deal with this.");
  await phone.shows("cannot show this request");
  assert.equal(await page.getByRole("article").getByRole("button").count(), 0);
});

test("a card on a silent host says since when, and has no buttons until the host is back", async () => {
  const { card } = await block("Sleepy", command("ls"));
  host.disconnect();
  await phone.shows(/laptop is out of contact since \d/);
  assert.equal(await card.getByRole("button").count(), 0);
  await host.connect();
  await phone.button("Allow", card).waitFor();
});

test("no card moves under a finger, and one that has just moved takes no tap", async () => {
  const first = await block("Above", command("ls above"));
  const second = await block("Below", command("ls below"));
  const allow = phone.button("Allow", second.card);
  await allow.click({ trial: true });
  const place = () => second.card.evaluate((card) => card.offsetTop);
  const before = await place();
  await page.mouse.move(2, 300);
  await page.mouse.down();
  // Taller than the card that goes, so that the one below moves even where both happen at once.
  await host.ask(await host.run("Older"), command("ls older\nls\nls"), { since: 1 });
  await host.settle(first.run, first.request, KEYBOARD);
  await first.card.getByText("Allowed at the keyboard").waitFor();
  assert.equal(await place(), before);
  assert.equal(await phone.card("ls older").count(), 0);

  // Taps in the very frame in which the card is first drawn in its new place.
  await second.card.evaluate((card, before) => {
    const timer = setInterval(() => {
      if (card.offsetTop === before) return;
      clearInterval(timer);
      card.querySelector("[data-key=a]").click();
      card.dataset.tapped = "yes";
    });
  }, before);
  await page.mouse.up();
  await page.locator("[data-tapped]").waitFor();
  await phone.tap("Deny", second.card);
  assert.equal((await second.choice()).type, "deny");
});

test("the keyboard clears the queue", async () => {
  const [first, second] = [await block("Key one", command("ls 1")), await block("Key two", command("ls 2"))];
  await page.locator("main").focus();
  await page.keyboard.press("j");
  await phone.button("Allow", first.card).click({ trial: true });
  await page.keyboard.press("a");
  assert.equal((await first.choice()).type, "allow");
  await page.locator("article:focus", { hasText: "Key two" }).waitFor();
  await phone.button("Deny", second.card).click({ trial: true });
  await page.keyboard.press("d");
  assert.equal((await second.choice()).type, "deny");
});

test("a viewer sees a request and cannot answer it", async () => {
  const { card } = await block("Watched", command("ls"));
  const [id] = [...admin.client.fleet.roster.joined].findLast(([, { grant }]) => grant.type === "device");
  await setRole(admin.client, id, "viewer", false);
  await phone.shows("This device is a viewer");
  assert.equal(await card.getByRole("button").count(), 0);
});
