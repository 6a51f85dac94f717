// The real Codex, with its daemon and without.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { codexOn, escalated } from "./harness/codex.ts";
import { apiError, say, silence, tool } from "./harness/model.ts";
import { later, until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const DIALOG = "Would you like to run";
const PATCH = "*** Begin Patch\n*** Add File: notes.txt\n+first\n+second\n*** End Patch";
const deploy = { ...tool("deploy", { service: "web" }), namespace: "mcp__ops" };

test("Codex under its daemon", async (t) => {
  const world = await World.start(t);
  const { host } = world;
  const device = await world.device("--steer");
  await host.ok(["steer", "on"]);
  const { open, model } = await codexOn(host);
  const codex = await open({ trust: true });
  const RUN = "Make a file";
  const isIdle = (words) => device.seesIdleOn(RUN, words);

  await t.test("a command is allowed from a device while its dialog shows", async () => {
    await codex.prompt(RUN, escalated("touch 'made by phone'"), say("Made."));
    const request = await device.request(RUN);
    const input = { type: "command", command: "touch 'made by phone'", description: "It needs to write" };
    assert.deepEqual([request.run.card.agent, request.ask.input, request.ask.extra], ["Codex", input, null]);
    await codex.shows(DIALOG);
    await device.allow(request);
    await host.gets("made by phone");
    await codex.hides(DIALOG);
    await isIdle("Made.");
  });

  await t.test("the keyboard answers one, and a device denies the next with a reason", async () => {
    await codex.prompt("Two more", escalated("touch typed"), escalated("touch denied"), say("Left."));
    const first = await device.request(RUN);
    await codex.shows(DIALOG);
    await codex.pressCalmly("y");
    assert.equal((await device.outcome(first)).type, "terminal");
    await device.deny(await device.request(RUN, { after: first }), "Use the other folder");
    await model.hears("Use the other folder");
    await device.seesState(RUN, "idle");
    assert.deepEqual([host.has("typed"), host.has("denied")], [true, false]);
  });

  await t.test("a patch, an MCP call and a question are shown whole and answered", async () => {
    const options = ["Red", "Blue"].map((label) => ({ label, description: `Paint it ${label}` }));
    const question = tool("request_user_input", {
      questions: [{ id: "colour", header: "Colour", question: "Which colour?", options }],
    });
    await codex.prompt("Ship it", tool("apply_patch", PATCH), deploy, question, say("Shipped."));
    const patch = await device.request(RUN);
    assert.equal(patch.ask.input.patch, `*** Add File: ${host.project}/notes.txt\n+first\n+second\n`);
    await device.allow(patch);
    const call = await device.request(RUN, { after: patch });
    assert.deepEqual(
      [call.ask.tool, JSON.parse(call.ask.input.json)],
      ["mcp__ops__deploy", { service: "web" }],
    );
    await device.allow(call);
    const asked = await device.request(RUN, { after: call });
    assert.deepEqual(asked.ask.questions[0].options, options);
    await device.answer(asked, { type: "reply", answers: [["Blue"]] });
    await isIdle("Shipped.");
    assert.equal(host.read("notes.txt"), "first\nsecond\n");
    assert.match(model.heard, /deployed web/);
    assert.match(model.heard, /"colour":\{"answers":\["Blue"\]\}/);
  });

  await t.test("a stop at a request refuses it and ends the turn", async () => {
    await codex.prompt("Deploy again", deploy, say("Went on."));
    await device.request(RUN);
    await codex.shows("Allow the ops MCP server");
    await device.steer(RUN, { type: "stop" });
    await codex.shows(/interrupted/i);
    await codex.hides("Allow the ops MCP server");
    await device.seesState(RUN, "idle");
    assert.doesNotMatch(await codex.screen(), /Went on/);
  });

  await t.test("a guard refuses a command, and an error that ends the turn is a notice", async () => {
    host.write("run_tests.sh", "touch tested\n");
    await codex.prompt(
      "Test it",
      escalated("sh run_tests.sh &"),
      apiError(400, "invalid", "The model is gone"),
    );
    const { ask } = await device.request(RUN);
    assert.match(ask.text, /The model is gone/);
    assert.match(model.heard, /detached-test guard refused/);
  });

  await t.test("a device's message starts a turn, and its stop ends it", async () => {
    await device.steer(RUN, { type: "message", text: model.on("Think hard", silence) });
    await model.hears("Think hard");
    await device.sees(RUN, "prompted", ({ card }) => card.timeline.at(-1).text === "Prompt: Think hard");
    await device.steer(RUN, { type: "stop" });
    await codex.shows(/Think hard.*interrupted/is);
    await device.seesState(RUN, "idle");
  });

  await t.test(
    "a second terminal is a second run, whose subagent is named, and which ends alone",
    async () => {
      const second = await open();
      const spawn = tool("spawn_agent", { message: model.on("Look around", escalated("touch looked")) });
      await second.prompt("Delegate", { ...spawn, namespace: "multi_agent_v1" });
      const request = await device.request("Delegate");
      await second.shows(`Thread: ${request.subagent}`);
      await device.seesState(RUN, "idle");
      await device.answer(request, { type: "allow", rule: 0 });
      await host.gets("looked");
      assert.equal(request.ask.rules[0].text, "Always allow commands that start with touch looked");
      assert.match(
        readFileSync(join(host.env.CODEX_HOME, "rules", "default.rules"), "utf8"),
        /"touch", "looked"/,
      );

      await second.close();
      await device.seesState("Delegate", "done");
      await device.seesState(RUN, "idle");
    },
  );

  await t.test("a session that is resumed is a new run", async () => {
    const resumed = await open({ args: ["resume", "--last"] });
    await resumed.prompt("Carry on", escalated("touch resumed"));
    await device.allow(await device.request("Carry on"));
    await host.gets("resumed");
    await device.seesState("Delegate", "done");
  });
});

test("Codex with no daemon", async (t) => {
  const world = await World.start(t);
  const { host } = world;
  const device = await world.device("--steer");
  await host.ok(["steer", "on"]);
  const { open, run, model } = await codexOn(host);
  const exec = (prompt, env = {}) => run(["exec", "--skip-git-repo-check", prompt], env);

  await t.test("the hook holds the dialog back until a device answers or a key is pressed", async () => {
    const codex = await open({ args: ["--no-daemon"], trust: true });
    const [job, reply] = [host.longJob(), later()];
    await codex.prompt("Alone", tool("apply_patch", PATCH), escalated(job.command), () => reply.promise);
    const patch = await device.request("Alone");
    assert.deepEqual([patch.hides_dialog, patch.ask.input.patch], [true, PATCH]);
    await device.allow(patch);
    await host.gets("notes.txt");

    const command = await device.request("Alone", { after: patch });
    await until("a key is noticed", async () => {
      await codex.press("End");
      return device.runs.some(({ card }) => card.requests[0]?.terminal_only);
    });
    await codex.shows(DIALOG);
    await codex.pressCalmly("y");
    assert.deepEqual(await device.outcome(command), { type: "terminal", allowed: true });

    assert.equal((await device.steer("Alone", { type: "stop" })).type, "refused");
    await device.sees("Alone", "with a new nonce", ({ card }) => card.nonce !== command.run.card.nonce);
    await device.steer("Alone", { type: "message", text: "Mind the gap" });
    job.finish();
    await model.hears("Mind the gap");
    await device.sees("Alone", "delivered", ({ card }) => card.steered?.delivered);
    await device.steer("Alone", { type: "message", text: "One more thing" });
    reply.resolve(say("Nearly."));
    await model.hears("One more thing");
    await codex.close();
    await device.seesState("Alone", "done");
  });

  await t.test("`exec` waits for a device only when told to, and its error is kept", async () => {
    const waiting = exec(model.on("Waits", escalated("touch waited")), { BECKON_ANSWER_WAIT: "600" });
    await device.allow(await device.request("Waits"));
    await waiting.exited();

    await exec(
      model.on("Hurries", escalated("touch hurried"), apiError(400, "invalid", "No credit")),
    ).exited();
    assert.match((await device.seesState("Hurries", "done")).card.trouble, /No credit/);
    assert.deepEqual([host.has("waited"), host.has("hurried")], [true, false]);
  });

  await t.test("a command that keeps failing is a loop, however much it prints", async () => {
    const cmd = "seq 200000; ls missing";
    const [retry, reply] = [tool("exec_command", { cmd }), later()];
    const prompt = model.on("Loops", retry, retry, retry, () => reply.promise);
    const looping = run(["exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", prompt]);
    const { card } = await device.seesState("Loops", "stalled");
    assert.equal(card.trouble, `looping, the same command has failed 3 times: ${cmd}`);
    reply.resolve(say("Gave up."));
    await looping.exited();
  });
});
