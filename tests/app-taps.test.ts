// An answer goes only to what the person was looking at: taps and keys in a real browser, as the page moves.
import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { command } from "./app/scripted-host.ts";
import { follow, KEYBOARD, settleAll, stage } from "./app/stage.ts";
import { WITNESS } from "./app/witness.ts";
import { Dice } from "./chaos/dice.ts";
import { until } from "./harness/wait.ts";

/** `COUNT` or `FROM..TO`. */
const [TO, FROM = 0] = (process.env.BECKON_TAP_SEEDS ?? "1").split("..").map(Number).reverse();
/** A person has looked at a button that has been still for this long. */
const LOOK_MS = 600;

const { host, phone } = await stage({ after }, { statically: true });
const { page } = phone;
await page.evaluate(WITNESS);

let made = 0;
async function block(text, fields) {
  const run = await host.run(`Run ${++made}`);
  return { run, request: await host.ask(run, command(text), fields) };
}

const answers = () => host.orders.map(({ act }) => act).filter(({ type }) => type === "answer");
const witness = (call) => page.evaluate(`witness.${call}`);

/** Does what presses once, and gives what the witness made of it. */
async function witnessed(press) {
  const before = await witness("presses.length");
  await press();
  return until("the press arrives", () => witness(`presses[${before}]`));
}

const tapAt = ({ x, y }) => witnessed(() => page.touchscreen.tap(x, y));

afterEach(async () => {
  await settleAll(host);
  await page.getByRole("article").first().waitFor({ state: "detached" });
  host.orders.length = 0;
  assert.deepEqual(phone.errors, []);
});

test("a second tap, as the answered card leaves, allows neither the card before it nor the one after", async () => {
  const blocks = [await block("git push --force")];
  while (blocks.length < 12) blocks.push(await block(`ls ${blocks.length}`));
  await phone.shows("ls 11");
  const { id } = blocks[1].request;
  const second = page.locator(`article[id$="${id}"]`);
  await second.evaluate(async (card) => {
    await Promise.all(card.getAnimations().map(({ finished }) => finished));
    scrollBy(0, card.getBoundingClientRect().top - 60);
  });
  const spot = await until("its Allow is still", async () =>
    (await witness(`stillFor(${LOOK_MS})`)).find(
      ({ request, choice }) => request === id && choice === "allow",
    ),
  );
  assert.ok((await tapAt(spot)).sent);
  await page.waitForFunction((id) => !document.querySelector(`article[id$="${id}"]`), id);
  const again = await tapAt(spot);
  assert.equal(again.text, "ls 2", "the next card takes its place");
  // A machine so slow that the tap came after the wait has shown only where the cards went.
  assert.ok(again.steady || (again.refused && !again.sent), JSON.stringify(again));
});

test("whoever scrolls on from an answer keeps the next card where they are reading it", async () => {
  for (let cards = 0; cards < 8; cards++) await block(`make part${cards}`);
  await phone.shows("part7");
  const [answered, next] = [phone.card("part3"), phone.card("part4")];
  host.holding = true;
  await phone.tap("Allow", answered);
  const top = await answered.evaluate((card) => {
    scrollBy(0, card.getBoundingClientRect().bottom - 200);
    return card.nextElementSibling.getBoundingClientRect().top;
  });
  await host.receives("answer");
  await host.release();
  await answered.waitFor({ state: "detached" });
  assert.ok(Math.abs((await next.boundingBox()).y - top) <= 4);
});

for (let seed = FROM; seed < TO; seed++)
  test(`no press answers a card that was not steady, and none is dropped in silence (seed ${seed})`, async () => {
    const dice = new Dice(seed);
    const arrive = (since) => block(`make ${made}${"\nls".repeat(dice.below(3))}`, { since });
    const openInSight = async () => {
      const { request: id } = dice.pick(await until("a button is in sight", () => nonEmpty("inSight()")));
      const run = [...host.runs.values()].find(({ requests }) => requests[0]?.id === id);
      return run && { run, request: run.requests[0] };
    };
    const nonEmpty = async (call) => {
      const buttons = await witness(call);
      if (buttons.length === 0 && (await witness("inSight()")).length === 0)
        await page.evaluate("scrollTo(0, 0)");
      return buttons.length > 0 && buttons;
    };
    const gone = (id) => page.waitForFunction((id) => !document.querySelector(`article[id$="${id}"]`), id);
    const appears = (text) => page.waitForFunction((text) => document.body.textContent.includes(text), text);

    // Each returns as soon as the page shows it, so that the press after it comes at the worst moment.
    const upheavals = {
      scroll: () => page.evaluate(`scrollBy(0, ${dice.pick([-1, 1]) * (20 + dice.below(400))})`),
      resize: () => page.setViewportSize({ width: 350 + dice.below(60), height: 560 + dice.below(300) }),
      arrival: async () => appears((await arrive(1 + dice.below(1000))).run.name),
      async departure() {
        const open = await openInSight();
        if (!open) return;
        await host.settle(open.run, open.request, KEYBOARD);
        await gone(open.request.id);
      },
      async change() {
        const open = await openInSight();
        if (!open) return;
        const text = `rm -r ${++made}.d${"\nls".repeat(dice.below(3))}`;
        open.request.ask = JSON.stringify(command(text));
        await host.change(open.run, {});
        await appears(text);
      },
    };
    const presses = [];
    const hasty = {
      async tap() {
        const buttons = await witness("inSight()");
        if (buttons.length > 0) presses.push(await tapAt(dice.pick(buttons)));
      },
      async keys() {
        for (const key of ["Escape", dice.pick(["j", "k"])]) await page.keyboard.press(key);
        presses.push(await witnessed(() => page.keyboard.press("Control+Enter")));
      },
      typing: () => page.keyboard.type(dice.pick(["ja\n", "a j a j ", "java and a kayak\n"])),
    };

    for (let cards = 0; cards < 12; cards++) await arrive(1 + dice.below(1000));
    const look = () => until("a button is still", () => nonEmpty(`stillFor(${LOOK_MS})`));
    const upheaval = dice.deal(Object.values(upheavals));
    const haste = dice.deal(Object.values(hasty));
    // From rest, each upheaval must stop a tap by itself. Then they pile up.
    for (const isFromRest of [true, false]) {
      for (const _ of Object.keys(upheavals)) {
        if (isFromRest) await look();
        await upheaval.next().value();
        await (isFromRest ? hasty.tap : haste.next().value)();
      }
      await until("a tap that follows a look gets through", async () => {
        presses.push(await tapAt(dice.pick(await look())));
        return presses.at(-1).sent;
      });
      await arrive(Date.now());
    }

    const onButtons = presses.filter(({ request }) => request);
    await until("every answer that was called sent is at the host", () =>
      onButtons.every(({ sent, request }) => !sent || answers().some((act) => act.request === request)),
    );
    for (const { request, choice } of answers()) {
      const press = onButtons.find((one) => one.request === request && one.sent);
      assert.ok(press?.steady && press.choice === choice.type, `not looked at: ${JSON.stringify(press)}`);
    }
    for (const press of onButtons)
      assert.ok(press.sent || press.refused, `in silence: ${JSON.stringify(press)}`);
    await page.setViewportSize({ width: 390, height: 844 });
  });

test("a confirmation that comes under a double tap waits, and so does what it uncovers", async () => {
  await page.reload();
  await follow(phone, "Settings");
  // Presses a button in the first frame that shows it, wherever it is.
  const pounceOn = (name) =>
    page.evaluate(`new Promise((resolve) => requestAnimationFrame(function again() {
      const button = [...document.querySelectorAll("button")].find((one) => one.textContent === "${name}");
      const { x, y, width, height } = button?.getBoundingClientRect() ?? {};
      if (!button?.contains(document.elementFromPoint(x + width / 2, y + height / 2))) return requestAnimationFrame(again);
      button.click();
      resolve();
    }))`);
  await Promise.all([pounceOn("Yes, erase its keys"), phone.tap("Forget this device")]);
  await page.getByRole("dialog").getByText("Not taken").waitFor();
  await Promise.all([pounceOn("Forget this device"), phone.tap("Keep them")]);
  await page.getByText("Not taken").waitFor();
  assert.equal(await page.getByRole("dialog").count(), 0);
});

test("no keyboard corrects a link", async () => {
  await phone.tap("Forget this device");
  await phone.tap("Yes, erase its keys");
  const link = page.getByLabel("Link", { exact: true });
  assert.equal(await link.getAttribute("autocorrect"), "off");
});
