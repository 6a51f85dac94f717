// The real OpenCode, through Beckon's plugin.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { apiError, say, silence, tool } from "./harness/model.ts";
import { opencodeOn } from "./harness/opencode.ts";
import { World } from "./harness/world.ts";

const DIALOG = "Permission required";
const bash = (command) => tool("bash", { command, description: "Does it" });

test("OpenCode", async (t) => {
  const world = await World.start(t);
  const { host } = world;
  const device = await world.device("--steer");
  await host.ok(["steer", "on"]);
  const { open, run, model } = await opencodeOn(host);
  const opencode = await open();
  const RUN = "Make a file";
  const isIdle = (words) => device.seesIdleOn(RUN, words);

  await t.test("a command is allowed from a device while its dialog shows", async () => {
    await opencode.prompt(RUN, bash("touch made"), say("Made."));
    const request = await device.request(RUN);
    const input = { type: "command", command: "touch made", description: "Does it" };
    assert.deepEqual(
      [request.run.card.agent, request.ask.input, request.ask.extra],
      ["OpenCode", input, null],
    );
    await opencode.shows(DIALOG);
    await device.allow(request);
    await host.gets("made");
    await opencode.hides(DIALOG);
    await isIdle("Made.");
  });

  await t.test("the keyboard answers one, and a device denies the next with a reason", async () => {
    await opencode.prompt("Two more", bash("touch typed"), bash("touch denied"), say("Left."));
    const first = await device.request(RUN);
    await opencode.shows(DIALOG);
    await opencode.pressCalmly("Enter");
    assert.deepEqual(await device.outcome(first), { type: "terminal", allowed: true });
    await device.deny(await device.request(RUN, { after: first }), "Use the other folder");
    await isIdle("Left.");
    assert.match(model.heard, /Use the other folder/);
    assert.deepEqual([host.has("typed"), host.has("denied")], [true, false]);
  });

  await t.test("an edit, an MCP call and a question are shown whole and answered", async () => {
    const filePath = host.write("notes.txt", "old\n");
    const options = ["Red", "Blue"].map((label) => ({ label, description: `Paint it ${label}` }));
    await opencode.prompt(
      "Ship it",
      tool("edit", { filePath, oldString: "old", newString: "new" }),
      tool("ops_deploy", { service: "web" }),
      tool("question", { questions: [{ header: "Colour", question: "Which colour?", options }] }),
      say("Shipped."),
    );
    const edit = await device.request(RUN);
    assert.deepEqual(edit.ask.input, {
      type: "edit",
      path: filePath,
      edits: [{ old: "old", new: "new", all: false }],
    });
    await device.allow(edit);
    const call = await device.request(RUN, { after: edit });
    assert.deepEqual([call.ask.tool, JSON.parse(call.ask.input.json)], ["ops_deploy", { service: "web" }]);
    await device.allow(call);
    const asked = await device.request(RUN, { after: call });
    assert.deepEqual(asked.ask.questions[0].options, options);
    await device.answer(asked, { type: "reply", answers: [["Blue"]] });
    await isIdle("Shipped.");
    assert.equal(host.read("notes.txt"), "new\n");
    assert.match(model.heard, /deployed web/);
    assert.match(model.heard, /"Which colour\?"="Blue"/);
  });

  await t.test("a subagent is named, and a saved rule spares its next request", async () => {
    const prompt = model.on("Look around", bash("mkdir one"), bash("mkdir two"));
    await opencode.prompt(
      "Delegate",
      tool("task", { description: "Look", subagent_type: "general", prompt }),
      say("Seen."),
    );
    const request = await device.request(RUN);
    assert.deepEqual(
      [request.subagent, request.ask.rules[0].text],
      ["general", "Always allow bash: mkdir *"],
    );
    await device.answer(request, { type: "allow", rule: 0 });
    await isIdle("Seen.");
    assert.equal(host.has("two"), true);
  });

  await t.test("a question refused with a reason goes on, and a stop at a request does not", async () => {
    const questions = [
      { header: "Size", question: "Which size?", options: [{ label: "Big", description: "" }] },
    ];
    await opencode.prompt("Ask me", tool("question", { questions }));
    const question = await device.request(RUN);
    await device.deny(question, model.on("Just pick one", bash("touch picked")));
    await device.request(RUN, { after: question });
    await device.steer(RUN, { type: "stop" });
    await opencode.hides(DIALOG);
    await device.seesState(RUN, "idle");
    assert.equal(host.has("picked"), false);
  });

  await t.test("a guard refuses a command, and an error that ends the turn is a notice", async () => {
    host.write("run_tests.sh", "touch tested\n");
    await opencode.prompt(
      "Test it",
      bash("sh run_tests.sh &"),
      apiError(400, "invalid", "The model is gone"),
    );
    assert.deepEqual((await device.request(RUN)).ask, { type: "notice", text: "The model is gone" });
    assert.match(model.heard, /detached-test guard refused/);
  });

  await t.test("a device's message starts a turn, and its stop ends it", async () => {
    await device.steer(RUN, { type: "message", text: model.on("Think hard", silence) });
    await model.hears("Think hard");
    await device.sees(RUN, "prompted", ({ card }) => card.timeline.at(-1).text === "Prompt: Think hard");
    await device.steer(RUN, { type: "stop" });
    await opencode.shows(/Think hard.*· interrupted/s);
    await device.seesState(RUN, "idle");
  });

  await t.test(
    "a new session is a new run, a dead daemon allows nothing, and quitting ends both",
    async () => {
      await opencode.prompt("/new");
      await opencode.shows("Ask anything");
      await opencode.prompt("Start again", bash("touch orphan"));
      await device.request("Start again");
      await device.seesState(RUN, "idle");
      await host.ok(["daemon", "stop"]);
      await host.hasNoHookLeft();
      await opencode.shows(DIALOG);
      await opencode.pressCalmly("Escape");
      await device.seesState("Start again", "idle");
      assert.equal(host.has("orphan"), false);

      await opencode.prompt("/exit");
      await device.seesState(RUN, "done");
      await device.seesState("Start again", "done");
    },
  );

  await t.test("`run` is reported to its end, and runs as ever where there is no bridge", async () => {
    await run(["run", model.on("Scripted", say("All done."))]).exited();
    assert.equal((await device.seesState("Scripted", "done")).card.last_message, "All done.");

    const plugin = join(host.env.XDG_CONFIG_HOME, "opencode", "plugins", "beckon.js");
    writeFileSync(plugin, readFileSync(plugin, "utf8").replaceAll("agent-bridge", "not-installed"));
    const read = tool("read", { filePath: "notes.txt" });
    const { code, stdout } = await run(["run", model.on("Unseen", read, say("Read it."))]).exited();
    assert.deepEqual([code, stdout.trim(), (await host.runs()).length], [0, "Read it.", 3]);
  });
});
