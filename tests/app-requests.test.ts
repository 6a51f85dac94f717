// Request cards in a real browser, through the real relay.
import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { setRole } from "../web/src/client/enrol.ts";
import { plan, QUESTIONS, RULES } from "./app/sample.ts";
import { command, permission } from "./app/scripted-host.ts";
import { follow, KEYBOARD, keptInBrowser, settleAll, stage } from "./app/stage.ts";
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

/** Whole on the screen, between the bars at its top and bottom. */
const isInSight = (locator) =>
  until("it is in sight", async () => {
    const { y, height } = await locator.boundingBox();
    return y >= 56 && y + height <= page.viewportSize().height - 58;
  });

afterEach(async () => {
  await host.release();
  await settleAll(host);
  await page.getByRole("article").first().waitFor({ state: "detached" });
  // The list of runs is long enough to keep the page where a test has left it.
  await page.evaluate("scrollTo(0, 0)");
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

test("an answer that comes too late or is refused is told to whoever has moved on", async (t) => {
  t.after(() => (host.refusal = undefined));
  const late = await block("Slow", command("dropdb prod"));
  host.holding = true;
  await phone.deny("dropdb prod");
  await late.choice();
  await host.settle(late.run, late.request, KEYBOARD);
  await late.card.waitFor({ state: "detached" });
  await host.release();
  await phone.shows("Your answer to “Bash: dropdb prod” came too late.");
  await page.reload();

  const refused = await block("Refusing", command("dropdb test"));
  Object.assign(host, { holding: true, refusal: "That is not the input." });
  await phone.deny("dropdb test");
  await refused.choice();
  await follow(phone, "History");
  await host.release();
  await phone.shows("Your answer to “Bash: dropdb test” is not confirmed: That is not the input.");
  await follow(phone, "Fleet");
  await page.reload();
});

test("Backspace takes back a stray d", async () => {
  const { card, choice } = await block("Stray", command("make stray"));
  await card.focus();
  // In one task, so that no pause of this machine can outlast the wait.
  await card.evaluate((card) => {
    for (const key of ["d", "Backspace"])
      card.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  });
  await phone.shows("Not taken: that looked like typing.");
  await phone.allow("make stray");
  assert.equal((await choice()).type, "allow");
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
  await phone.shows("Still to answer: Storage, Checks.");
  await card.getByLabel("Redis").check();
  await phone.shows("Still to answer: Checks.");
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

test("a notice, and a request that this version cannot show, take no answer", async () => {
  await block("Limited", { type: "notice", text: "Usage limit" });
  await block("Newer", { type: "teleport" });
  await phone.shows("Only the terminal can deal with this.");
  await phone.shows("cannot show this request");
  assert.deepEqual(await page.getByRole("article").getByRole("button").allInnerTexts(), ["Dismiss"]);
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

test("the same keys answer the same cards at any pace, and one too many answers none", async () => {
  for (const pace of ["fast", "slow"]) {
    const cards = [];
    for (const name of ["skipped", "first", "second", "third"])
      cards.push(await block(`Key ${pace} ${name}`, command(`ls ${name}`)));
    const [skipped, first, second, third] = cards;
    await takesTaps(third.card);
    await page.keyboard.press("Escape");
    await skipped.card.focus();
    for (const [keys, answered] of [
      [["j", "Control+Enter"], first],
      [["Control+Enter", "j", "d"], second],
      [["j", "Control+Enter"], third],
    ]) {
      for (const key of keys) await page.keyboard.press(key);
      if (pace === "slow") await answered.card.waitFor({ state: "detached" });
    }
    for (const key of ["Control+Enter", "k", "d"]) await page.keyboard.press(key);
    const choices = await Promise.all(cards.map(async ({ choice }) => (await choice()).type));
    assert.deepEqual(choices, ["deny", "allow", "deny", "allow"], pace);
    await page.getByRole("article").first().waitFor({ state: "detached" });
  }
});

test("text for a field that has gone, or a key for a card that has, answers no other card", async () => {
  for (const [aim, keys] of [
    [(card) => card.getByRole("textbox").focus(), [..."jd ask java", "Control+Enter"]],
    [(card) => card.getByRole("textbox").focus(), ["Tab", "Control+Enter"]],
    [(card) => card.focus(), ["Control+Enter", "d"]],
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
  assert.ok(await holdsButton("d"));
  for (const text of ["git add", "and", "do it", "add", "d ", "mkd", "a"])
    assert.ok(!(await holdsButton(text)), text);
  await phone.shows("looked like typing");

  await page.locator("main").focus();
  await page.keyboard.type("ja");
  await card.getByText("Press Ctrl+Enter for “Allow”.").waitFor();
  await page.keyboard.type("\nok thanks");
  await page.keyboard.press("Control+Enter");
  await phone.button("Allow", card).focus();
  await page.keyboard.type("git status\n");
  await phone.button("Allow", card).hover();
  await page.mouse.down();
  await page.mouse.move(2, 2);
  await page.mouse.up();
  await page.keyboard.type("\n");
  await phone.deny("git push --force", "the first answer");
  assert.deepEqual(await choice(), { type: "deny", reason: "the first answer", end_turn: false });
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
  // Playwright's own tap scrolls and presses at once, and gets through by trying again.
  await phone.button("Allow", card).tap();
  await card.waitFor({ state: "detached" });
  await until("the page is at its top", async () => (await page.evaluate("scrollY")) === 0);
});

test("a key shows a long card from its start, and presses no button that is out of sight", async () => {
  const { card, choice } = await block("Tall", command("ls\n".repeat(200)));
  await phone.button("Allow", card).click({ trial: true });
  await page.locator("main").focus();
  await page.keyboard.press("Escape");
  await page.keyboard.press("j");
  assert.ok((await card.boundingBox()).y > 0);
  await page.keyboard.press("Control+Enter");
  await card.getByText("this was out of sight").waitFor();
  assert.ok((await phone.button("Allow", card).boundingBox()).y < page.viewportSize().height);

  const reason = card.getByRole("textbox");
  await reason.fill("too long");
  await page.keyboard.press("Shift+Enter");
  await page.keyboard.type("by far");
  assert.ok(await reason.evaluate((box) => box.scrollHeight <= box.clientHeight), "both lines show");
  await page.keyboard.press("Enter");
  assert.deepEqual(await choice(), { type: "deny", reason: "too long\nby far", end_turn: false });
});

test("a plan that changes says so, and takes no tap that was meant for its old text", async () => {
  const { run, request, card, choice } = await block("Edited", plan("Keep the old table"));
  await takesTaps(card);
  await card.evaluate((card) => {
    new MutationObserver((_, observer) => {
      if (!card.textContent.includes("Drop the old table")) return;
      observer.disconnect();
      card.querySelector("[data-key=a]").click();
    }).observe(card, { subtree: true, childList: true, characterData: true });
  });
  request.ask = JSON.stringify(plan("Drop the old table"));
  await host.change(run, {});
  await card.getByText("Not taken: too soon").waitFor();
  await isInSight(card.getByText("This has changed since it was first shown"));

  await card.getByRole("textbox").fill("Keep it");
  await phone.shows("The agent gets a note only with Send back");
  await phone.tap("Send back", card);
  assert.deepEqual(await choice(), { type: "deny", reason: "Keep it", end_turn: false });
});

test("an overwrite shows what it removes, a change of white space is drawn, and a drawing keeps its lines", async () => {
  const write = (overwrites) =>
    permission("Write", { type: "write", path: "a", content: "one\nnew\n", overwrites });
  const edit = permission("Edit", {
    type: "edit",
    path: "b",
    edits: [{ old: "\tx = 1", new: "  x = 1", all: false }],
  });
  const options = [{ label: "Side", description: "A layout\n\n+---+\n| a |" }];
  for (const [name, ask, wanted] of [
    [
      "Replacing",
      write({ bytes: 8, text: "one\nold\n" }),
      /Overwrite a file.*−\s*old\s*\+\s*new.*1 line removed/s,
    ],
    ["Clobbering", write({ bytes: 2e6, text: null }), /Overwrite a file.*All 2\.0 MB of the file/s],
    ["Creating", write(undefined), /Write a file/],
    ["Indenting", edit, /−\s*→x·=·1\s*\+\s*··x·=·1/],
    ["Spacing", permission("apply_patch", { type: "patch", patch: "-a\n+a " }), /\+a·/],
    [
      "Drawing",
      { type: "questions", questions: [{ ...QUESTIONS.questions[0], options }] },
      /\+---\+\n\| a \|/,
    ],
  ]) {
    const { card } = await block(name, ask);
    await until(`${name} shows ${wanted}`, async () => wanted.test(await card.innerText()));
  }
});

test("on a long card the revealed secret, the wait and a refusal are all by the buttons", async (t) => {
  const file = (key) =>
    permission("Write", { type: "write", path: ".env", content: `A=1\nKEY=${key}\n${"B=2\n".repeat(150)}` });
  const { card } = await block("Long", file("[redacted]"), { exact: file("hunter2") });
  await phone.tap("Reveal", card);
  await isInSight(card.locator("mark", { hasText: /^hunter2$/ }));
  await phone.shows(/Line 2\s+KEY=hunter2/);
  Object.assign(host, { holding: true, refusal: "The disk is full." });
  t.after(() => (host.refusal = undefined));
  await phone.tap("Allow", card);
  await isInSight(card.getByText("Sent, unconfirmed"));
  await host.receives("answer", () => host.orders.at(-1).act.type === "answer");
  await host.release();
  await isInSight(card.getByText("The disk is full."));
});

test("a request that changes only inside its secret must be revealed again", async () => {
  const login = (key) => command(`login --token ${key}`);
  const { run, request, card } = await block("Rekeyed", login("[redacted]"), { exact: login("first") });
  await phone.tap("Reveal", card);
  await phone.shows("--token first");
  request.exact = JSON.stringify(login("second"));
  await phone.tap("Allow", card);
  await phone.shows("This has changed since it was first shown");
  await phone.tap("Reveal", card);
  await phone.shows("--token second");
  assert.doesNotMatch(await card.innerText(), /That is not the input/);
  await phone.tap("Allow", card);
  await until("it is allowed", () => run.settled.length === 1);
});

test("what the agent would ignore is not offered", async () => {
  const deaf = await block("Deaf", command("ls"), { ignores: ["reason", "end_turn"] });
  assert.equal(await deaf.card.getByRole("textbox").count(), 0);
  assert.equal(await phone.button("More choices", deaf.card).count(), 0);

  const { card, choice } = await block("Curt", command("ls -l"), { ignores: ["reason_at_end_turn"] });
  await phone.tap("More choices", card);
  await card.getByRole("textbox").fill("not there");
  await phone.shows("The agent reads nothing once its turn is ended");
  await card.getByRole("textbox").clear();
  await phone.tap("Deny and end the turn", card);
  assert.deepEqual(await choice(), { type: "deny", reason: "", end_turn: true });
});

test("typing goes on through a dropped connection", async () => {
  const { card, choice } = await block("Tunnel", command("ls"));
  await card.getByRole("textbox").focus();
  await page.keyboard.type("use ");
  host.disconnect();
  await phone.shows("laptop is out of contact");
  await page.keyboard.type("the ");
  await host.connect();
  await takesTaps(card);
  await page.keyboard.type("cache\n");
  assert.deepEqual(await choice(), { type: "deny", reason: "use the cache", end_turn: false });
});

test("a message is typed on as its run blocks, and presses no shortcut once its box has gone", async () => {
  const run = await host.run("Interrupting", { steerable: true });
  await page.evaluate(`location.hash = "#/run/${host.id}/${run.id}"`);
  await page.getByLabel("Message to the agent").focus();
  await page.keyboard.type("use port ");
  await host.ask(run, command("ls"));
  await phone.card("Interrupting").waitFor();
  await page.keyboard.type("3");
  assert.equal(await page.getByLabel("Message to the agent").inputValue(), "use port 3");
  await host.change(run, { steerable: false });
  await phone.hasNoButton("Send");
  await page.keyboard.type("3");
  await phone.shows("The field that you were typing in has gone");
  assert.match(page.url(), /#\/run\//);
  await page.getByRole("link", { name: "Beckon" }).tap();
});

test("a viewer sees a request and cannot answer it", async () => {
  const { card } = await block("Watched", command("ls"));
  const [id] = [...admin.client.fleet.roster.joined].findLast(([, { grant }]) => grant.type === "device");
  await setRole(admin.client, id, "viewer", false);
  await phone.shows("This device is a viewer");
  assert.equal(await card.getByRole("button").count(), 0);
});
