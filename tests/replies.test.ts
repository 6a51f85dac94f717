// Under `agent-bridge run`, a device's message is entered at the real Claude Code's prompt.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { fatesOf } from "./harness/device.ts";
import { BRIDGE } from "./harness/host.ts";
import { apiError, bash, say, silence } from "./harness/model.ts";
import { later, until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device("--steer");

/** Claude Code at its first prompt, as the run of this name. */
async function wrapped(t, name) {
  const host = await world.addHost(t, { config: { steer: true } });
  const claude = await host.claude({ wrap: [BRIDGE, "run", "--id", name, "--"] });
  const send = async (text) =>
    assert.deepEqual(await device.steer(name, { type: "message", text }), { type: "done" });
  const settles = (what = "delivered") =>
    device.sees(name, `with its last message ${what}`, (run) => fatesOf(run).at(-1) === what);
  /** Sends it, and gives what the model then has as the user's turn. */
  const heardAs = async (text, telling = text) => {
    await send(text);
    const prompt = await until(
      "the model has it",
      () => claude.model.prompts.findLast((one) => one.includes(telling)),
      { seen: () => claude.screen() },
    );
    await device.sees(
      name,
      "idle after it",
      (run) => run.state === "idle" && fatesOf(run).at(-1) === "delivered",
    );
    return prompt;
  };
  return { host, claude, send, settles, heardAs };
}

describe("a reply", { concurrency: 2 }, () => {
  test("is the user's own turn, from the first on, and never a command", async (t) => {
    const { host, claude, heardAs } = await wrapped(t, "own");
    host.write("notes.txt", "Only in the file");
    const long = Array.from({ length: 120 }, (_, n) => `Line ${n}: ${"words and more ".repeat(4)}end`).join(
      "\n",
    );
    for (const [sent, heard = sent] of [
      ["yes, go ahead"],
      ["!touch ran", "Message: !touch ran"],
      [" /clear", "Message: /clear"],
      ["exit", "Message: exit"],
      ["Read @notes.txt", "Read \\@notes.txt"],
      ["Grüße, 世界 🎉\n\nC:\\temp\\"],
      ["one\x1b[201~\r!touch ran\r", "one[201~\n!touch ran"],
      [long],
    ]) {
      assert.equal(await heardAs(sent, heard.slice(0, 8 + heard.startsWith("Message") * 4)), heard);
    }
    await claude.shows("Line 119");
    assert.doesNotMatch(claude.model.heard, /NOT USER INPUT|pasted_content|Only in the file/);
    assert.equal(host.has("ran"), false);
  });

  test("waits for a turn, a dialog and a person's own text, outlasts the daemon, and can be taken back", async (t) => {
    const { host, claude, send, settles } = await wrapped(t, "queue");
    const waits = (pattern) =>
      device.sees("queue", `waiting: ${pattern}`, ({ card }) => pattern.test(card.steering.waits_for));
    const thought = later();
    await claude.prompt("Think", () => thought.promise);
    await claude.model.hears("Think");
    await send("1");
    await send("Never mind this");
    const run = await waits(/this turn to end/);
    const message = (
      await until(
        "both are queued",
        () => device.runs.find(({ id }) => id === run.id).card.steering.messages[1],
      )
    ).id;
    assert.deepEqual(await device.client.order(run, { type: "take_back", message }), { type: "done" });
    await host.killDaemon();
    await host.startDaemon();

    thought.resolve(bash("touch allowed"));
    await waits(/dialog is answered/);
    await claude.dismiss();
    await claude.type("half a thought");
    await waits(/left text in its prompt/);
    await claude.press("C-u");
    await settles();
    await until("the model has it", () => claude.model.prompts.includes("1"));
    assert.doesNotMatch(claude.model.heard, /Never mind|half a thought/);
    assert.equal(host.has("allowed"), false);
  });

  test("follows a denial that ended the turn, an error, and a stop that gave the prompt back", async (t) => {
    const { claude, send, settles, heardAs } = await wrapped(t, "again");
    await send(claude.model.on("Remove it", bash("rm -r x")));
    await device.answer(await device.request("again"), { type: "deny", reason: "", end_turn: true });
    await send(claude.model.on("Fail", apiError(400, "invalid_request_error", "Made-up failure")));
    await device.sees("again", "offering Retry", ({ card }) => card.steering.can_retry);
    await send(claude.model.on("Hang", silence));
    await claude.model.hears("Hang");
    await settles();
    await device.stop("again");
    await device.sees("again", "stopped", ({ state, card }) => state === "idle" && card.steered?.delivered);
    assert.equal(await heardAs(claude.model.on("Try another way")), "Try another way");
  });

  test("is not entered in the shell mode or in the list of sessions, and is given up when the agent exits", async (t) => {
    const { host, claude, send, settles, heardAs } = await wrapped(t, "modes");
    await heardAs("Begin");
    await claude.type("!");
    await claude.shows("shell mode");
    await send("touch ran");
    await device.sees("modes", "held", ({ card }) => /in place of its prompt/.test(card.steering.waits_for));
    const run = await device.seesState("modes", "idle");
    await device.client.order(run, { type: "take_back", message: run.card.steering.messages.at(-1).id });
    await claude.press("BSpace");
    await claude.sendToBackground();
    await claude.shows("describe a task");
    await send("Nor this");
    await device.sees("modes", "held", ({ card }) => /in place of its prompt/.test(card.steering.waits_for));
    await claude.close();
    await settles("dropped");
    assert.equal(host.has("ran"), false);
    assert.doesNotMatch(claude.model.heard, /touch ran|Nor this/);
  });
});

test("a turn's end pages the device that began it, and every device that is away until its person is back", async (t) => {
  const other = await world.device();
  for (const one of [device, other]) await one.subscribe();
  const { claude, send } = await wrapped(t, "paging");
  const ends = (one) => one.summaries().filter(({ reason }) => reason === "idle").length;
  const paging = () => other.client.api.call("GET", "paging");

  await send(claude.model.on("First", say("Shall I go on?")));
  await until("its device is paged", () => ends(device) === 1);
  assert.equal(ends(other), 0);

  await other.client.api.call("PUT", "paging", { ...(await paging()), away_since: Date.now() });
  await send(claude.model.on("Second", say("And now?")));
  const ended = ({ card, envelope }) => card.last_message === "And now?" && envelope.alerts.length > 0;
  const [{ id: second }] = (await device.sees("paging", "at its second end", ended)).envelope.alerts;
  for (const one of [device, other]) await one.isPagedFor(second);
  assert.ok((await paging()).away_since);

  await claude.prompt("Third", say("Back at the desk."));
  const { id } = await device.seesIdleOn("paging", "Back at the desk.");
  await until("Away has ended", async () => other.client.returns === 1 && !(await paging()).away_since);
  // An end is told twice if the agent seems busy just after it, so Away may have caught the first one too.
  const latest = async (one) =>
    (await one.client.api.call("GET", "pages")).find(({ cause }) => cause.run === id).cause.alert;
  assert.deepEqual([await latest(device), await latest(other), ends(device)], [second, second, 2]);
});
