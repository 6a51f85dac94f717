// `agent-bridge mcp`, with two real agents as its clients, neither with Beckon's hooks.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { Claude } from "./harness/claude.ts";
import { BRIDGE } from "./harness/host.ts";
import { tool } from "./harness/model.ts";
import { opencodeOn } from "./harness/opencode.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const { host } = world;
const device = await world.device();
await device.subscribe();
const CLAUDE_ARGS = [
  "--mcp-config",
  JSON.stringify({ mcpServers: { beckon: { command: BRIDGE, args: ["mcp"] } } }),
  "--allowedTools",
  "mcp__beckon",
];

const CLIENTS = {
  async claude() {
    await host.ok(["uninstall", "claude"]);
    const model = await host.model();
    return {
      model,
      prefix: "mcp__beckon__",
      start: (prompt) => Claude.print(world.scope, host, model, prompt, { args: CLAUDE_ARGS }),
    };
  },
  async opencode() {
    const { model, run } = await opencodeOn(host, { defaults: true });
    await host.ok(["uninstall", "opencode"]);
    const path = join(host.home, "config/opencode/opencode.json");
    const mcp = { beckon: { type: "local", command: [BRIDGE, "mcp"] } };
    writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), mcp }));
    return { model, prefix: "beckon_", start: (prompt) => run(["run", prompt]) };
  },
};

for (const [name, client] of Object.entries(CLIENTS)) {
  test(`${name} asks and notifies, and its model hears what the person said`, async () => {
    const { model, prefix, start } = await client();
    const agent = start(
      model.on(
        "Migrate",
        tool(`${prefix}ask`, { question: `Which database, ${name}?`, choices: ["Staging", "Live"] }),
        tool(`${prefix}ask`, { question: `Drop it too, ${name}?` }),
        tool(`${prefix}ask`, { question: " " }),
        tool(`${prefix}notify`, { text: `${name} has migrated` }),
      ),
    );
    const asked = (words) => device.isAsked(words, () => agent.output + model.heard);
    await device.answer(await asked(`Which database, ${name}?`), { type: "reply", answers: [["Staging"]] });
    await model.hears('"outcome":"answered","answer":"Staging"');
    await device.deny(await asked(`Drop it too, ${name}?`), "Keep it");
    await model.hears('"outcome":"declined","answer":null,"reason":"Keep it"');
    await model.hears("question: give some text");
    const note = await device.sees(
      "A note",
      "with the note",
      ({ card }) => card.last_message === `${name} has migrated`,
    );
    await device.isPagedFor(note.envelope.alerts[0].id);
    assert.equal((await agent.exited()).code, 0);
  });
}

test("a question closes when its call is interrupted, and the next is asked all the same", async () => {
  await host.install();
  const claude = await host.claude({ args: CLAUDE_ARGS });
  await claude.prompt("Wonder", tool("mcp__beckon__ask", { question: "Still there?" }));
  const request = await device.request("Wonder");
  await claude.pressCalmly("Escape");
  await device.sees("Wonder", "with no request", ({ card }) => card.requests.length === 0);
  await claude.prompt("Again", tool("mcp__beckon__ask", { question: "And now?" }));
  await device.answer(await device.request("Wonder", { after: request }), {
    type: "reply",
    answers: [["Here"]],
  });
  await claude.model.hears('"answer":"Here"');
});
