// The real Gemini CLI. Its prompts are shown on a device, and answered at its terminal.
import assert from "node:assert/strict";
import { test } from "node:test";
import { geminiOn } from "./harness/gemini.ts";
import { apiError, say, tool } from "./harness/model.ts";
import { later, until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const DIALOG = "Allow once";
const shell = (command) => tool("run_shell_command", { command, description: "Does it" });

test("Gemini CLI", async (t) => {
  const world = await World.start(t);
  const { host } = world;
  const device = await world.device("--steer");
  await host.ok(["steer", "on"]);
  const { open, model } = await geminiOn(host);
  const gemini = await open();
  const RUN = "Run the job";
  const answer = async (key) => {
    await gemini.shows(DIALOG);
    await gemini.pressCalmly(key);
  };
  const isIdle = (words) => device.seesIdleOn(RUN, words);

  await t.test(
    "no device can allow a command, and a Yes clears it while the command still runs",
    async () => {
      const job = host.longJob();
      await gemini.prompt(RUN, shell(job.command), say("It ran."));
      const request = await device.request(RUN);
      const input = { type: "command", command: job.command, description: "Does it" };
      assert.deepEqual([request.run.card.agent, request.ask.input], ["Gemini CLI", input]);
      assert.equal((await device.allow(request)).type, "refused");
      await answer("1");
      assert.deepEqual(await device.outcome(request), { type: "terminal", allowed: true });

      await device.steer(RUN, { type: "message", text: "Mind the gap" });
      job.finish();
      await isIdle("It ran.");
      assert.match(model.heard, /Mind the gap/);
    },
  );

  await t.test("an edit, an MCP call and a question are shown whole, and Esc clears the last", async () => {
    const options = ["Red", "Blue"].map((label) => ({ label, description: `Paint it ${label}` }));
    await gemini.prompt(
      "Ship it",
      tool("write_file", { file_path: "notes.txt", content: "first\nsecond\n" }),
      tool("mcp_ops_deploy", { service: "web" }),
      tool("ask_user", {
        questions: [{ header: "Colour", question: "Which colour?", type: "choice", options }],
      }),
    );
    const edit = await device.request(RUN);
    assert.match(edit.ask.input.patch, /notes\.txt.*\n\+first\n\+second\n/s);
    await answer("1");
    assert.deepEqual(await device.outcome(edit), { type: "terminal", allowed: true });
    const call = await device.request(RUN);
    assert.deepEqual(
      [call.ask.tool, JSON.parse(call.ask.input.json)],
      ["mcp_ops_deploy", { service: "web" }],
    );
    await gemini.shows("MCP Server: ops");
    await answer("1");
    const asked = await device.request(RUN, { after: call });
    assert.deepEqual(asked.ask.questions[0].options, options);
    await gemini.shows("Paint it Blue");
    await gemini.pressCalmly("Escape");
    assert.deepEqual(await device.outcome(asked), { type: "terminal", allowed: false });
    await device.seesState(RUN, "idle");
  });

  await t.test("of two calls at once, one is allowed and one refused, and both clear", async () => {
    const reply = later();
    let hasResults = false;
    await gemini.prompt("Both", [shell("touch one"), shell("touch two")], () => {
      hasResults = true;
      return reply.promise;
    });
    await device.sees(RUN, "asking twice", ({ card }) => card.requests.length === 2);
    // The second call's dialog may show first, until the first call's takes its place.
    const asks = (file) =>
      gemini.watch(`it asks about ${file}`, (screen) => screen.match(/\? Shell +touch (\w+)/)?.[1] === file);
    await asks("one");
    await answer("1");
    await asks("two");
    await answer("Escape");
    await until("the model has both results", () => hasResults);
    await device.seesState(RUN, "working");
    assert.deepEqual([host.has("one"), host.has("two")], [true, false]);

    await device.steer(RUN, { type: "message", text: "One more thing" });
    reply.resolve(say("Half done."));
    await model.hears("One more thing");
    await isIdle("Half done.\nDone.");
  });

  await t.test("a subagent is named, and its refused request clears", async () => {
    const prompt = model.on("Look around", shell("touch looked"));
    await gemini.prompt("Delegate", tool("invoke_agent", { agent_name: "generalist", prompt }), say("Seen."));
    const request = await device.request(RUN);
    assert.equal(request.subagent, "generalist");
    await answer("Escape");
    await isIdle("Seen.");
  });

  await t.test("a device's stop ends the turn once the running tool has", async () => {
    const job = host.longJob("second");
    await gemini.prompt("Keep going", shell(job.command), say("Went on."));
    await answer("1");
    await job.started();
    await device.steer(RUN, { type: "stop" });
    job.finish();
    await gemini.shows("Stopped from Beckon");
    await device.seesState(RUN, "idle");
  });

  await t.test("a stop while the model thinks lets none of its calls start", async () => {
    const thought = later();
    await gemini.prompt("Think first", () => thought.promise, say("Went on."));
    await model.hears("Think first");
    await device.stop(RUN);
    thought.resolve(["a", "b"].map((name) => shell(`touch unstopped-${name}`)));
    await gemini.shows(/Think first.*Stopped from Beckon/s);
    const { card } = await device.seesState(RUN, "idle");
    assert.deepEqual([card.requests, host.has("unstopped-a"), host.has("unstopped-b")], [[], false, false]);
  });

  await t.test("a guard refuses a command, an error is a notice, and quitting ends the run", async () => {
    host.write("run_tests.sh", "touch tested\n");
    await gemini.prompt("Test it", shell("sh run_tests.sh &"), apiError(400, "invalid", "The model is gone"));
    assert.match((await device.request(RUN)).ask.text, /The model is gone/);
    assert.match(model.heard, /detached-test guard refused/);

    await gemini.prompt("/quit");
    assert.equal((await device.seesState(RUN, "done")).card.exit.type, "closed");
  });
});
