// The stories that hold for each agent whose own API carries a device's answers.
import assert from "node:assert/strict";
import { apiError, say, silence } from "./model.ts";

/** The name of the run in which they are played. */
export const RUN = "Make a file";
export const COLOURS = ["Red", "Blue"].map((label) => ({ label, description: `Paint it ${label}` }));

/**
 * Plays them as subtests of `t`, in a terminal `agent` that has had no prompt yet. `its` has what differs:
 * its `title`, the `shell` call that asks, the text of its `dialog`, the `yes` key there, and so on.
 */
export async function playStories(t, { host, device, agent }, its) {
  const { model } = agent;

  await t.test("a command is allowed from a device while its dialog shows", async () => {
    const command = "touch 'made by phone'";
    await agent.prompt(RUN, its.shell(command), say("Made."));
    const request = await device.request(RUN);
    const input = { type: "command", command, description: its.description };
    assert.deepEqual(
      [request.run.card.agent, request.ask.input, request.ask.extra],
      [its.title, input, null],
    );
    await agent.shows(its.dialog);
    await device.allow(request);
    await host.gets("made by phone");
    await agent.hides(its.dialog);
    await device.seesIdleOn(RUN, "Made.");
  });

  await t.test("the keyboard answers one, and a device denies the next with a reason", async () => {
    await agent.prompt("Two more", its.shell("touch typed"), its.shell("touch denied"), say("Left."));
    const first = await device.request(RUN);
    await agent.shows(its.dialog);
    await agent.pressCalmly(its.yes);
    const { type, allowed } = await device.outcome(first);
    assert.equal(type, "terminal");
    if (its.tellsTheChoice) assert.equal(allowed, true);
    const second = await device.request(RUN, { after: first });
    await device.deny(second, "Use the other folder");
    await model.hears("Use the other folder");
    await device.seesState(RUN, "idle");
    assert.deepEqual([host.has("typed"), host.has("denied")], [true, false]);
    assert.deepEqual([await device.wentAhead(first), await device.wentAhead(second)], [true, false]);
  });

  await t.test("an edit, an MCP call and a question are shown whole and answered", async () => {
    const { edit, deploy, question } = its;
    await agent.prompt("Ship it", edit.call, deploy.call, question.call, say("Shipped."));
    const editing = await device.request(RUN);
    assert.deepEqual(editing.ask.input, edit.shown);
    await device.allow(editing);
    const call = await device.request(RUN, { after: editing });
    assert.deepEqual([call.ask.tool, JSON.parse(call.ask.input.json)], [deploy.shown, { service: "web" }]);
    await device.allow(call);
    const asked = await device.request(RUN, { after: call });
    assert.deepEqual(asked.ask.questions[0].options, COLOURS);
    await device.answer(asked, { type: "reply", answers: [["Blue"]] });
    await device.seesIdleOn(RUN, "Shipped.");
    assert.equal(host.read("notes.txt"), edit.leaves);
    assert.match(model.heard, /deployed web/);
    for (const request of [editing, call, asked]) assert.equal(await device.wentAhead(request), true);
    assert.match(model.heard, question.heard);
  });

  await t.test("a guard refuses a command, and an error that ends the turn is a notice", async () => {
    host.write("run_tests.sh", "touch tested\n");
    await agent.prompt(
      "Test it",
      its.shell("sh run_tests.sh &"),
      apiError(400, "invalid", "The model is gone"),
    );
    const { ask } = await device.request(RUN);
    assert.equal(ask.type, "notice");
    assert.match(ask.text, its.failure);
    assert.match(model.heard, /detached-test guard refused/);
  });

  await t.test("a device's message starts a turn, and its stop ends it", async () => {
    await device.steer(RUN, { type: "message", text: model.on("Think hard", silence) });
    await model.hears("Think hard");
    await device.sees(RUN, "prompted", ({ card }) =>
      card.timeline.some(({ text }) => text === "Message from a device: Think hard"),
    );
    await device.steer(RUN, { type: "stop" });
    await agent.shows(/Think hard.*interrupted/is);
    await device.seesState(RUN, "idle");
  });
}
