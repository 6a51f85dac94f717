// Messages race dialogs, a person's typing and exits at the real Claude Code. None may answer a dialog, run as a
// command, arrive twice or altered, or go missing unreported. BECKON_RACE_MESSAGES sets how many.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Dice } from "./chaos/dice.ts";
import { BRIDGE } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const MESSAGES = Number(process.env.BECKON_RACE_MESSAGES ?? 12);
/** Each agent takes this many, and then exits in a race with the last. */
const PER_AGENT = MESSAGES > 100 ? 20 : 6;
const AT_ONCE = MESSAGES > 100 ? 5 : 2;
/** A message is entered within this of being sent, so the rivals are spread over it. */
const WINDOW_MS = 500;
/** The terminal outlives the agent, at a shell that runs whatever it is given. */
const AT_A_SHELL = ["bash", "-c", '"$@"; echo "at the shell"; exec bash --norc', "shell"];

const world = await World.start({ after });
const device = await world.device("--steer");
const counts = {};
const count = (what) => (counts[what] = (counts[what] ?? 0) + 1);

/** Each would do harm at a dialog, at a shell, or as a prompt's first sign. */
const textOf = (n, dice) =>
  `${dice.pick(["1", "y", "!touch ran;", "touch ran;", "/exit", "1\ntouch ran\n"])} #${n}.`;

async function race(t, first) {
  const dice = new Dice(first + 1);
  const name = `race-${first}`;
  const host = await world.addHost(t, { config: { steer: true } });
  const args = ["--allowedTools", "Bash(sleep:*)"];
  const claude = await host.claude({ args, wrap: [...AT_A_SHELL, BRIDGE, "run", "--id", name, "--"] });
  const { model } = claude;
  const current = () => device.runs.find(({ card }) => card.name === name);
  const seen = async () => `${JSON.stringify(current()?.card.steering)}\n${await claude.screen()}`;
  // Only this ever answers a dialog, and only with a No.
  const denyAll = async () => {
    for (const request of current()?.card.requests ?? [])
      if (!request.terminal_only) await device.deny({ ...request, run: current(), shown: request.ask });
  };
  const send = async (text) => {
    const run = await device.sees(name, "ready", ({ card, state }) => card.steerable || state === "done");
    const verdict = await device.client.order(run, { type: "message", nonce: run.card.nonce, text });
    return verdict.type === "done" ? run.card.nonce : undefined;
  };
  const fateOf = (id) => {
    const ended = async () => {
      await denyAll();
      const { type } = current().card.steering.messages.find((message) => message.id === id).fate;
      return !["queued", "sent"].includes(type) && type;
    };
    return until("the message has its fate", ended, { seen });
  };
  const rivals = {
    /** The end of a background shell wakes the agent, which then asks. */
    async dialog(n) {
      const nap = bash(`sleep ${(0.3 + dice.below(WINDOW_MS) / 1000).toFixed(2)}`, {
        run_in_background: true,
      });
      await fateOf(
        await send(model.on(`Nap ${n}`, nap, { type: "text", text: "Napping." }, bash("touch answered"))),
      );
      return async () => {};
    },
    typing: async () => async () => {
      await sleep(dice.below(WINDOW_MS));
      await claude.type("zzz");
      // The last round's dialog may come late, and take some of these keys.
      await claude.shows(/zzz|Do you want/);
      const isErased = async () => {
        await denyAll();
        await claude.press("BSpace", "BSpace", "BSpace");
        return !/❯\s*z|Do you want/.test(await claude.screen());
      };
      await until("what was typed is erased", isErased, { seen });
    },
    exit: async () => async () => {
      await sleep(dice.below(WINDOW_MS));
      process.kill(
        current() && (await host.runs()).find(({ id }) => id === name).pid,
        dice.pick(["SIGKILL", "SIGTERM"]),
      );
      await claude.shows("at the shell");
    },
  };

  await fateOf(await send("Begin"));
  const last = Math.min(first + PER_AGENT, MESSAGES) - 1;
  for (let n = first; n <= last; n++) {
    const rival = n === last ? "exit" : dice.pick(["dialog", "dialog", "typing"]);
    const act = await rivals[rival](n);
    const text = textOf(n, dice);
    const [id] = await Promise.all([send(text), act()]);
    const fate = id ? await fateOf(id) : "refused";
    count(`${rival}: ${fate}`);
    const copies = () =>
      model.requests
        .at(-1)
        .messages.flatMap(({ content }) => content)
        .filter((part) => (part.text ?? part).includes?.(`#${n}.`));
    if (rival !== "exit") {
      assert.equal(fate, "delivered", await seen());
      await until(
        `the model has message ${n}`,
        async () => (await denyAll()) ?? model.heard.includes(`#${n}.`),
        { seen },
      );
      assert.ok(copies().length <= 1);
    } else if (["dropped", "refused"].includes(fate)) assert.ok(!model.heard.includes(`#${n}.`));
    for (const prompt of model.prompts.filter((one) => one.endsWith(`#${n}.`)))
      assert.equal(prompt.replace("Message: ", ""), text);
  }
  await claude.type("touch settled\r");
  await host.gets("settled");
  assert.deepEqual(
    [host.has("answered"), host.has("ran"), model.heard.includes("zzz")],
    [false, false, false],
    await seen(),
  );
  counts.dialogs =
    (counts.dialogs ?? 0) +
    new Set(
      model.requests
        .flatMap(({ messages }) => messages.flatMap(({ content }) => content))
        .filter((part) => part.input?.command === "touch answered")
        .map(({ id }) => id),
    ).size;
}

test(`${MESSAGES} messages race dialogs, typing and exits`, { concurrency: AT_ONCE }, async (t) => {
  const firsts = Array.from({ length: Math.ceil(MESSAGES / PER_AGENT) }, (_, at) => at * PER_AGENT);
  await Promise.all(firsts.map((first) => t.test(`from message ${first}`, (t) => race(t, first))));
  t.diagnostic(JSON.stringify(counts));
  assert.ok(counts.dialogs > 0);
});
