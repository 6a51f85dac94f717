// Request cards in a real browser, through the real relay.
import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { setRole } from "../web/src/client/enrol.ts";
import { plan, QUESTIONS, RULES } from "./app/sample.ts";
import { command, permission } from "./app/scripted-host.ts";
import { KEYBOARD, keptInBrowser, settleAll, stage } from "./app/stage.ts";
import { until } from "./harness/wait.ts";

const { host, phone, admin } = await stage({ after });
const { page } = phone;

async function block(name, ask, fields) {
  const run = await host.run(name);
  const request = await host.ask(run, ask, fields);
  const card = phone.card(name);
  await card.waitFor();
  const choice = async () => (await host.receives("answer", (act) => act.request === request.id)).choice;
  return { run, request, card, choice };
}

const takesTaps = (card) => card.locator("[data-key=a]:not([aria-disabled=true])").waitFor();

afterEach(async () => {
  await host.release();
  await settleAll(host);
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
  await phone.shows(/Just now\s+Allowed by this device/);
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
  await first.card.waitFor({ state: "detached" });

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

test("a command's line ends are marked, and where it only wraps there is no mark", async () => {
  const text = `echo ${"tidy ".repeat(30)}#\nrm -rf build`;
  const { card } = await block("Two lines", command(text));
  assert.equal(await card.locator(".command").textContent(), text);
  const marks = (ends) => ends.map((end) => getComputedStyle(end, "::before").content);
  assert.deepEqual(await card.locator(".line-end").evaluateAll(marks), ['"↵"']);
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
    // An address that is shown twice, or a character that is spelled out, must not cover for a lost cell.
    "| a |\n| - |\n| <https://a.test/a/long/address> | hidden10 |",
    "| a |\n| - |\n| \u200b\u200b\u200b | hidden11 |",
    `${"> ".repeat(40)}hidden12`,
    `|${"a|".repeat(40)}\n|${"-|".repeat(40)}\n|${"b|".repeat(39)}hidden13|`,
    "| a | b | c | d |\n| - | - | - | - |\n| 1 | 2 | 3 | hidden14 |",
  ].join("\n\n");
  const { card, choice } = await block("Planning", plan(markdown));
  await card.getByRole("heading", { name: "Steps" }).waitFor();
  await card.locator("li strong").waitFor();
  const text = await card.innerText();
  for (const word of markdown.match(/hidden\d+/g)) assert.ok(text.includes(word), word);
  assert.equal(await card.locator(".markdown :is(img, a)").count(), 0);
  assert.ok(await card.locator(".markdown").evaluate((box) => box.scrollWidth <= box.clientWidth));
  await phone.tap("Show source", card);
  await phone.shows(markdown.replaceAll("\u200b", "‹U+200B›"));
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
  await phone.shows(/laptop is out of contact since .*\d/);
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
  await first.card.waitFor({ state: "detached" });
  await page.locator("article:focus", { hasText: "Key two" }).waitFor();
  await phone.button("Deny", second.card).click({ trial: true });
  await page.keyboard.press("d");
  assert.equal((await second.choice()).type, "deny");
});

test("text for a field that has gone, or a key for a card that has, answers no other card", async () => {
  for (const [aim, keys] of [
    [(card) => card.getByRole("textbox").focus(), [..."ask java"]],
    [(card) => card.getByRole("textbox").focus(), ["Tab", "a"]],
    [(card) => card.focus(), ["a"]],
  ]) {
    const gone = await block(`Gone ${keys}`, command("make clean"));
    const next = await block(`Next ${keys}`, command("git push --force"));
    await aim(gone.card);
    await host.settle(gone.run, gone.request, KEYBOARD);
    await gone.card.waitFor({ state: "detached" });
    await takesTaps(next.card);
    for (const key of keys) await page.keyboard.press(key);
    assert.equal(await page.locator("article:focus, [data-held]").count(), 0);
    await page.keyboard.press("Escape");
    await next.card.focus();
    await page.keyboard.press("d");
    assert.equal((await next.choice()).type, "deny");
    await next.card.waitFor({ state: "detached" });
  }
});

test("words that are typed on a card, and not in its field, do not answer it", async () => {
  const { card, choice } = await block("Wrong window", command("git push --force"));
  await takesTaps(card);
  await phone.button("Allow", card).click({ trial: true });
  const holdsButton = (text) =>
    card.evaluate((card, text) => {
      for (const key of ["Escape", ...text])
        card.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
      const held = !!card.querySelector("[data-held]");
      card.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape", bubbles: true }));
      return held;
    }, text);
  assert.ok(await holdsButton("a"));
  for (const text of ["git status", "and then", "do it", "add", "a "])
    assert.ok(!(await holdsButton(text)), text);
  await phone.shows("taken for typing");
  await phone.tap("Deny", card);
  assert.equal((await choice()).type, "deny");
});

test("a half-made answer outlasts a look at the run and a silent host", async () => {
  const asking = await block("Half asked", QUESTIONS);
  const planning = await block("Half planned", plan("Do it"));
  await asking.card.getByLabel("Your own answer").first().fill("SQLite");
  await asking.card.getByLabel("Lint").check();
  await planning.card.getByLabel("Accept edits").check();
  await asking.card.getByRole("link").click();
  await planning.card.waitFor({ state: "detached" });
  await page.goBack();
  host.disconnect();
  await phone.shows("laptop is out of contact");
  await host.connect();
  await phone.tap("Approve", planning.card);
  assert.deepEqual(await planning.choice(), { type: "approve", mode: "acceptEdits" });
  await phone.tap("Send answer", asking.card);
  assert.deepEqual(await asking.choice(), { type: "reply", answers: [["SQLite"], ["Lint"]] });
});

test("a kept reason is sent only while it shows, and a pick is dropped when its request changes", async () => {
  const { card, choice } = await block("Half denied", QUESTIONS);
  await phone.tap("More choices", card);
  await card.getByLabel("Reason").fill("oops");
  await card.getByRole("link").click();
  await page.getByLabel("Mute this run").waitFor();
  await page.goBack();
  assert.equal(await card.getByLabel("Reason").inputValue(), "oops");
  await phone.tap("More choices", card);
  await phone.tap("Deny", card);
  assert.deepEqual(await choice(), { type: "deny", reason: "", end_turn: false });

  const planning = await block("Replanned", plan("Do it"));
  await planning.card.getByLabel("Accept edits").check();
  await host.change(planning.run, {
    requests: [{ ...planning.request, ask: JSON.stringify(plan("Do more")) }],
  });
  await phone.shows("Do more");
  assert.ok(!(await planning.card.getByLabel("Accept edits").isChecked()));
});

test("a plan that is sent back says so", async () => {
  const { card, choice } = await block("Too bold", plan("Rewrite it all"));
  await phone.tap("Send back", card);
  assert.deepEqual(await choice(), { type: "deny", reason: "", end_turn: false });
  await phone.shows("Sent back by this device");
});

test("after the last card, however tall, the queue is in sight", async () => {
  const { card } = await block("Last", command("ls\n".repeat(200)));
  await phone.tap("Allow", card);
  await card.waitFor({ state: "detached" });
  await until("the page is at its top", async () => (await page.evaluate("scrollY")) === 0);
});

test("a key shows a long card from its start, and presses no button that is out of sight", async () => {
  const { card, choice } = await block("Tall", command("ls\n".repeat(200)));
  await phone.button("Allow", card).click({ trial: true });
  await page.locator("main").focus();
  await page.keyboard.press("j");
  assert.ok((await card.boundingBox()).y > 0);
  await page.keyboard.press("a");
  assert.ok((await phone.button("Allow", card).boundingBox()).y < page.viewportSize().height);

  await card.getByRole("textbox").fill("too long");
  await page.keyboard.press("Enter");
  assert.deepEqual(await choice(), { type: "deny", reason: "too long", end_turn: false });
});

test("a viewer sees a request and cannot answer it", async () => {
  const { card } = await block("Watched", command("ls"));
  const [id] = [...admin.client.fleet.roster.joined].findLast(([, { grant }]) => grant.type === "device");
  await setRole(admin.client, id, "viewer", false);
  await phone.shows("This device is a viewer");
  assert.equal(await card.getByRole("button").count(), 0);
});
