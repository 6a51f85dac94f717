// `beckon-relay demo`: a made-up fleet that a visitor can answer.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { Device } from "./harness/device.ts";
import { relayCommand } from "./harness/operator.ts";
import { Phone } from "./harness/phone.ts";
import { Scope } from "./harness/scope.ts";
import { until } from "./harness/wait.ts";

async function startDemo(scope, env = {}) {
  const demo = relayCommand(scope, ["demo"], { env });
  return { demo, link: (await demo.prints(/(http\S+#beckon-device\S+)\s/))[1] };
}

/** Whatever lets a run go ahead. */
function consent({ type, questions }) {
  if (type === "questions")
    return { type: "reply", answers: questions.map(({ options }) => [options[0].label]) };
  return type === "plan" ? { type: "approve", mode: null } : { type: "allow", rule: null };
}

test("a visitor pairs a browser, allows a command, and the story moves on", async (t) => {
  const scope = new Scope(t);
  const [temporary, real] = [scope.directory(), scope.directory()];
  const env = { TMPDIR: temporary, BECKON_DATA: real, BECKON_DATABASE_URL: "a real relay's" };
  const { demo, link } = await startDemo(scope, env);
  assert.match(demo.stdout, /made up/);
  const phone = await Phone.start(scope, undefined, { permissions: [] });
  await phone.pair(link);
  await phone.shows("Demo laptop");
  await phone.allow("npm test -- checkout");
  await phone.shows("Allowed by");
  await phone.shows(/3 runs ask the same.*3 runs: Usage limit/s);
  await phone.tap("Team");
  await phone.shows("With Demo colleague");
  await phone.shows("git push origin fix/checkout");
  assert.deepEqual(phone.errors, []);

  assert.equal(readdirSync(temporary).length, 1);
  const { code, stderr } = await demo.end("SIGINT");
  assert.deepEqual([code, stderr], [0, ""]);
  assert.deepEqual([readdirSync(temporary), readdirSync(real)], [[], []]);
});

test("the demo has every state and kind of request, and each can be answered to its end", async (t) => {
  const scope = new Scope(t);
  const device = await Device.pair(scope, undefined, (await startDemo(scope)).link);
  await until("all runs are there", () => device.runs.length === 19);
  const states = new Set(device.runs.map(({ state }) => state));
  assert.deepEqual([...states].sort(), ["blocked", "done", "idle", "stalled", "working"]);
  assert.ok([...device.client.fleet.hosts.values()].every(({ name }) => name.startsWith("Demo ")));
  await device.sees(/Migrate orders/, "with background work", ({ live }) => live?.background.length === 3);
  assert.equal((await device.request("Translate the guide")).ask.type, "notice");

  const kinds = new Set();
  const answerTwo = async (name) => {
    let request = { id: "none yet" };
    for (const _ of [1, 2]) {
      request = await device.request(name, { after: request });
      kinds.add(request.ask.input?.type ?? request.ask.type);
      if (request.masked) request = await device.reveal(request);
      assert.deepEqual(await device.answer(request, consent(request.ask)), { type: "done" });
    }
    assert.equal((await device.answer(request, consent(request.ask))).type, "late");
    await device.sees(name, "at its end", ({ state }) => state === "idle" || state === "done");
  };
  await Promise.all(
    ["Design the job queue", "Add rate limits", "Speed up search", "Deploy the preview"].map(answerTwo),
  );
  assert.deepEqual([...kinds].sort(), [
    "arguments",
    "command",
    "edit",
    "patch",
    "plan",
    "questions",
    "url",
    "write",
  ]);

  await device.deny(await device.request(/flaky checkout/), "Not now");
  const run = await device.seesState(/flaky checkout/, "idle");
  await device.client.order(run, { type: "message", nonce: run.card.nonce, text: "Try again" });
  await device.sees(/flaky checkout/, "reply", ({ card }) => /your message/.test(card.last_message));
  assert.equal((await device.records(9)).length, 9);
});
