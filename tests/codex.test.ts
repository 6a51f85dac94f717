// The real Codex, with its daemon and without.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { codexOn, escalated, laterDaemon } from "./harness/codex.ts";
import { fatesOf } from "./harness/device.ts";
import { apiError, say, tool } from "./harness/model.ts";
import { answerOnceBack } from "./harness/restart.ts";
import { COLOURS, playStories, RUN } from "./harness/stories.ts";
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

  const questions = [{ id: "colour", header: "Colour", question: "Which colour?", options: COLOURS }];
  await playStories(
    t,
    { host, device, agent: codex },
    {
      title: "Codex",
      shell: escalated,
      description: "It needs to write",
      dialog: DIALOG,
      yes: "y",
      edit: {
        call: tool("apply_patch", PATCH),
        shown: { type: "patch", patch: `*** Add File: ${host.project}/notes.txt\n+first\n+second\n` },
        leaves: "first\nsecond\n",
      },
      deploy: { call: deploy, shown: "mcp__ops__deploy" },
      question: {
        call: tool("request_user_input", { questions }),
        heard: /"colour":\{"answers":\["Blue"\]\}/,
      },
      failure: /The model is gone/,
    },
  );

  await t.test("a stop at a request refuses it and ends the turn", async () => {
    await codex.prompt("Deploy again", deploy, say("Went on."));
    await device.request(RUN);
    await codex.shows("Allow the ops MCP server");
    await device.steer(RUN, { type: "stop" });
    await codex.shows(/Deploy again.*interrupted/is);
    await codex.hides("Allow the ops MCP server");
    await device.seesState(RUN, "idle");
    assert.doesNotMatch(await codex.screen(), /Went on/);
  });

  await t.test("a request stays answerable through a crash of Beckon's daemon", async () => {
    await codex.prompt("Outlast it", escalated("touch outlasted"), say("Outlasted."));
    const request = await device.request(RUN);
    await host.killDaemon();
    await answerOnceBack(device, request, { type: "allow", rule: null });
    await host.gets("outlasted");
    await device.seesIdleOn(RUN, "Outlasted.");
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

  await t.test("the hook holds the dialog back until a device answers or someone types", async () => {
    const codex = await open({ args: ["--no-daemon"], trust: true });
    const [job, reply] = [host.longJob(), later()];
    await codex.prompt("Alone", tool("apply_patch", PATCH), escalated(job.command), () => reply.promise);
    const patch = await device.request("Alone");
    assert.deepEqual([patch.hides_dialog, patch.ask.input.patch], [true, PATCH]);
    await device.allow(patch);
    await host.gets("notes.txt");

    const command = await device.request("Alone", { after: patch });
    await until("the typing is noticed", async () => {
      await codex.press("End");
      return device.runs.some(({ card }) => card.requests[0]?.terminal_only);
    });
    await codex.shows(DIALOG);
    await codex.pressCalmly("y");
    assert.deepEqual(await device.outcome(command), { type: "terminal", allowed: true });

    await device.steer("Alone", { type: "message", text: "Mind the gap" });
    job.finish();
    await model.hears("Mind the gap");
    await device.sees("Alone", "delivered", (run) => fatesOf(run).includes("delivered"));
    await device.steer("Alone", { type: "message", text: "One more thing" });
    reply.resolve(say("Nearly."));
    await model.hears("One more thing");
    await device.seesState("Alone", "idle");

    const thought = later();
    await codex.prompt("Think first", () => thought.promise, say("Stopped."));
    await model.hears("Think first");
    await device.stop("Alone");
    thought.resolve(escalated("touch unstopped"));
    await device.seesIdleOn("Alone", "Stopped.");
    assert.match(model.heard, /The user has stopped this run/);
    assert.deepEqual([patch.ignores, host.has("unstopped")], [["end_turn"], false]);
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

test("a wait of a kind never seen before is a notice until Codex's daemon says that it is over", async (t) => {
  const world = await World.start(t);
  const device = await world.device();
  const send = await laterDaemon(world.host, "Buy it");
  const flags = (...activeFlags) =>
    send("thread/status/changed", { status: { type: "active", activeFlags } });

  send("item/tool/call", { tool: "answered by the terminal's program" }, 1);
  flags("waitingOnPayment");
  send("item/payment/confirm", { message: "Pay 5 euros?" }, 2);
  const request = await device.request("Buy it");
  assert.deepEqual(request.ask, { type: "notice", text: "Pay 5 euros?" });
  send("serverRequest/resolved", { requestId: 2 });
  flags();
  await device.seesState("Buy it", "working");

  flags("waitingOnDelivery");
  const flag = await device.request("Buy it", { after: request });
  assert.deepEqual(flag.ask, { type: "notice", text: "Codex is waiting: waitingOnDelivery" });
  flags();
  const { card } = await device.seesState("Buy it", "working");
  assert.equal(card.settled.length, 2);

  send("thread/status/changed", { status: { type: "systemError" } });
  assert.equal((await device.request("Buy it", { after: flag })).ask.text, "Codex stopped with an error.");
});
