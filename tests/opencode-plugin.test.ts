// The installed plugin and the real bridge, given events that today's OpenCode cannot be made to send.
import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { World } from "./harness/world.ts";

const RUN = "Go";

test("OpenCode's plugin", async (t) => {
  const world = await World.start(t);
  const { host } = world;
  const device = await world.device();
  await host.ok(["install", "opencode"]);
  const module = join(host.home, "beckon.mjs");
  copyFileSync(join(host.home, ".config", "opencode", "plugins", "beckon.js"), module);
  // The plugin's hooks inherit this process's environment.
  const own = process.env;
  process.env = { ...host.env };
  t.after(() => {
    process.env = own;
  });
  const { Beckon } = await import(pathToFileURL(module).href);
  const client = { session: { get: async ({ path }) => ({ data: path }) } };
  const plugin = await Beckon({ client, directory: host.project });

  const sessionID = "one";
  const send = (type, more = {}) => plugin.event({ event: { type, properties: { sessionID, ...more } } });
  const status = (type, more = {}) => send("session.status", { status: { type, ...more } });
  const fail = (message) => send("session.error", { error: { name: "UnknownError", data: { message } } });
  const notice = async () => (await device.request(RUN)).ask.text;
  async function prompt() {
    await plugin["chat.message"]({ sessionID }, { message: {}, parts: [{ type: "text", text: RUN }] });
    await status("busy");
    await device.seesState(RUN, "working");
  }

  await t.test("a request of a new kind is a notice in its own words, until it is answered", async () => {
    await prompt();
    await send("login.asked", { id: "first", title: "Sign in", steps: [{ text: "Open the link" }] });
    assert.equal(await notice(), "OpenCode is waiting (login.asked): Sign in · Open the link");
    await send("login.finished", { requestID: "first" });
    await device.seesState(RUN, "working");
  });

  await t.test("so is a status of a new kind, until the next", async () => {
    await status("paused", { message: "The budget is spent" });
    assert.equal(await notice(), "OpenCode is waiting (paused): The budget is spent");
    await status("busy");
    await device.seesState(RUN, "working");
  });

  await t.test("retries that go on and on are one notice, until the model answers", async () => {
    const retry = (message, minutes) => status("retry", { message, next: Date.now() + minutes * 60_000 });
    await retry("First refusal", 6);
    const first = await device.request(RUN);
    await status("busy");
    await retry("Second refusal", 7);
    const { card } = await device.sees(RUN, "refused again", ({ card }) =>
      /Second/.test(card.requests[0]?.ask),
    );
    assert.deepEqual(
      card.requests.map(({ id }) => id),
      [first.id],
    );
    await status("busy");
    await send("message.part.updated", { part: { type: "text", text: "", time: { start: 1 } } });
    await device.seesState(RUN, "working");
  });

  await t.test("a subagent's limit stays on the card when its parent ends another tool", async () => {
    const call = { sessionID, callID: "first", tool: "task" };
    await plugin["tool.execute.before"](call, { args: {} });
    await send("session.created", { sessionID: "two", info: { id: "two", parentID: sessionID } });
    const retry = { type: "retry", message: "Used up", next: Date.now() + 3_600_000 };
    await send("session.status", { sessionID: "two", status: retry });
    const first = await device.request(RUN);
    await plugin["tool.execute.after"](call, {});
    assert.match((await device.request(RUN, { after: first })).ask.text, /^Paused until .*Used up/);
    await send("message.part.updated", { sessionID: "two", part: { type: "step-finish" } });
    await send("session.status", { sessionID: "two", status: { type: "idle" } });
    await device.seesState(RUN, "working");
  });

  await t.test("an error that nothing follows is a notice, in a turn or before one", async () => {
    await fail("The loop has died");
    assert.equal(await notice(), "The loop has died");
    await prompt();
    await status("idle");
    await device.seesState(RUN, "idle");
    await fail("Agent not found");
    assert.equal(await notice(), "Agent not found");
  });

  await plugin.dispose();
  await device.seesState(RUN, "done");
});
