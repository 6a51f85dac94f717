// What Claude Code asks outside its own permission dialog: an MCP server's forms, and an Agent SDK app's prompts.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { MCP_ARGS } from "./harness/claude.ts";
import { bash, say, subagent, tool } from "./harness/model.ts";
import { World } from "./harness/world.ts";

const ending = [];
const shared = {};
before(async () => {
  shared.world = await World.start({ after: (end) => ending.push(end) });
  shared.device = await shared.world.device();
});
after(() => Promise.all(ending.map((end) => end())));

async function form(t, name) {
  const host = await shared.world.addHost(t);
  const claude = await host.claude({ args: [...MCP_ARGS, "--allowedTools", "mcp__ops"] });
  await claude.prompt(name, tool("mcp__ops__sign_in", { realm: "cluster" }));
  return { claude, request: await shared.device.request(name) };
}

describe("an MCP server's form", () => {
  test("is filled in from a device, which is told of a value that the server would not take", async (t) => {
    const { claude, request } = await form(t, "Fill it in");
    const reply = (replicas) => ({
      type: "reply",
      answers: [["ada"], [replicas], ["Europe"], ["No"], ["Leave empty"]],
    });
    assert.match(request.ask.questions[0].text, /^ops asks: Which account\?/);
    assert.deepEqual(await shared.device.answer(request, reply("many")), {
      type: "refused",
      reason: "Replicas must be a whole number, 1 to 5.",
    });
    assert.equal((await shared.device.answer(request, reply("3"))).type, "done");
    await claude.model.hears('sign-in: accept {"account":"ada","replicas":3,"region":"eu","public":false}');
  });

  for (const [action, end_turn] of [
    ["decline", false],
    ["cancel", true],
  ]) {
    test(`gets a ${action} from a device`, async (t) => {
      const { claude, request } = await form(t, `Say ${action}`);
      await shared.device.answer(request, { type: "deny", reason: "", end_turn });
      await claude.model.hears(`sign-in: ${action}`);
    });
  }

  test("shows at the terminal once it is left to that, and clears when it is dismissed there", async (t) => {
    const { claude, request } = await form(t, "Leave it");
    assert.ok(request.hides_dialog);
    await shared.device.answer(request, { type: "terminal" });
    await claude.shows("Which account?");
    await claude.pressCalmly("Escape");
    assert.deepEqual((await shared.device.seesState("Leave it", "idle")).card.requests, []);
  });
});

test("an Agent SDK app's prompts are answered from a device, a subagent's too", async (t) => {
  const host = await shared.world.addHost(t);
  const model = await host.model();
  model.on("Look around", bash("touch looked"));
  await host.sdkApp("In an app", bash("touch made"), subagent("Looker", "Look around"), say("Waiting."));
  const first = await shared.device.request("In an app");
  await shared.device.allow(first);
  await host.gets("made");

  const second = await shared.device.request("In an app", { after: first });
  assert.deepEqual([second.subagent, second.hides_dialog], ["general-purpose", false]);
  await shared.device.deny(second, "Not that one");
  await model.hears("Not that one");
});
