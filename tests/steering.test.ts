// With no wrapper, messages and stops from a device reach the real Claude Code through its hooks.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { put } from "./harness/agent.ts";
import { fatesOf } from "./harness/device.ts";
import { bash } from "./harness/model.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device("--steer");

const steer = (run, act) => device.client.order(run, { ...act, nonce: run.card.nonce });
const isDelivered = (run) => fatesOf(run).includes("delivered");

async function steerableHost(t) {
  const host = await world.addHost(t);
  await host.ok(["steer", "on"]);
  return host;
}

/** Starts a turn whose first tool call lasts until the job is finished. */
async function busyRun(host, name, ...laterReplies) {
  const job = host.longJob();
  const claude = await host.claude();
  await claude.prompt(name, bash(job.command), ...laterReplies);
  await device.allow(await device.request(name));
  await job.started();
  return { job, claude, run: await device.seesState(name, "working") };
}

describe("steering", { concurrency: 2 }, () => {
  test("a message wakes an idle run, once, and is not called the user's own turn", async (t) => {
    const host = await steerableHost(t);
    const claude = await host.claude();
    await claude.prompt("Idle and listening");
    const isListening = (run) => run.state === "idle" && run.card.steerable;
    const run = await device.sees("Idle and listening", "idle and steerable", isListening);
    assert.match(run.card.steering.caveat, /not as your own turn.*`agent-bridge run -- claude`/);

    assert.deepEqual(await steer(run, { type: "message", text: "Now update the changelog" }), {
      type: "done",
    });
    await claude.model.hears("Now update the changelog");
    await device.sees("Idle and listening", "idle again", (run) => isDelivered(run) && isListening(run));
    assert.equal((await steer(run, { type: "message", text: "With a spent nonce" })).type, "refused");

    await host.ok(["steer", "off"]);
    await host.hasNoHookLeft();
  });

  test("a message reaches a working run after its current tool call", async (t) => {
    const { job, claude, run } = await busyRun(await steerableHost(t), "Busy and messaged");
    assert.deepEqual(await steer(run, { type: "message", text: "Skip the slow suite" }), { type: "done" });
    await device.sees("Busy and messaged", "waiting to deliver", (run) => fatesOf(run).includes("queued"));

    job.finish();
    await claude.model.hears("Skip the slow suite");
    await device.sees("Busy and messaged", "delivered", isDelivered);
  });

  test("a stop ends a hung command, and the turn before its next tool call", async (t) => {
    const host = await steerableHost(t);
    const { claude, run } = await busyRun(host, "Busy and stopped", bash("touch next.txt"));
    assert.deepEqual(await steer(run, { type: "stop" }), { type: "done" });

    await claude.shows("Stopped from Beckon");
    const stopped = await device.sees("Busy and stopped", "stopped", ({ card }) => card.steered?.delivered);
    assert.deepEqual([stopped.state, stopped.card.requests, host.has("next.txt")], ["idle", [], false]);
  });

  test("once it is turned off, by an edit too, no message is taken or delivered", async (t) => {
    const host = await steerableHost(t);
    const agent = await host.standIn("Cut off");
    await device.steer("Cut off", { type: "message", text: "Sent in time" });
    const run = await device.sees("Cut off", "waiting to deliver", (run) => fatesOf(run).length > 0);

    put(join(host.beckonHome, "config.json"), { steer: false });
    assert.match((await steer(run, { type: "stop" })).reason, /Steering is off/);
    await host.ok(["steer", "on"]);
    assert.equal((await agent.hook("PostToolUse", { tool_name: "Read" }).exited()).stdout, "");
  });

  test("a host that has not turned steering on refuses it", async (t) => {
    await (await world.addHost(t)).standIn("Not steerable");
    const run = await device.seesState("Not steerable", "working");
    assert.equal(run.card.steerable, false);
    assert.match((await steer(run, { type: "stop" })).reason, /agent-bridge steer on/);
  });
});
