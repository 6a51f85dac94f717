// Each real agent with its default settings, fresh under `agent-bridge run`: a device gives it its first turn.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { linesOf } from "../web/src/model/conversation.ts";
import { codexOn } from "./harness/codex.ts";
import { geminiOn } from "./harness/gemini.ts";
import { BRIDGE } from "./harness/host.ts";
import { say } from "./harness/model.ts";
import { opencodeOn } from "./harness/opencode.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device("--steer");

const AGENTS = {
  claude: (host, wrap) => host.claude({ wrap, mode: null }),
  async codex(host, wrap) {
    const codex = await codexOn(host, { defaults: true });
    await (await codex.open({ trust: true })).close();
    return codex.open({ wrap });
  },
  opencode: async (host, wrap) => (await opencodeOn(host, { defaults: true })).open({ wrap }),
  gemini: async (host, wrap) => (await geminiOn(host, { defaults: true })).open({ wrap }),
};

for (const [name, open] of Object.entries(AGENTS)) {
  test(`${name}: takes its first turns from a device, which reads them back`, async (t) => {
    const host = await world.addHost(t, { config: { steer: true } });
    const agent = await open(host, [BRIDGE, "run", "--id", name, "--"]);
    const turns = [
      ["Plan the work", "Shall I begin?"],
      ["Yes, begin", "It is done."],
    ];
    for (const [text, reply] of turns) {
      agent.model.on(text, say(reply));
      assert.deepEqual(await device.steer(name, { type: "message", text }), { type: "done" });
      await device.seesIdleOn(name, reply);
      await agent.shows(text);
    }
    assert.doesNotMatch(agent.model.heard, /through Beckon|NOT USER INPUT|pasted_content/);
    const run = await device.seesState(name, "idle");
    // An agent may tell of a turn's end before it has written that to its transcript.
    const { passages } = await until("the last reply is in the transcript", async () => {
      const page = await device.read(run, { type: "conversation" });
      return JSON.stringify(page).includes("It is done.") && page;
    });
    const spoken = linesOf(passages).filter(({ said }) => ["prompt", "reply"].includes(said.type));
    assert.deepEqual(
      spoken.map(({ said }) => said.text.trim()),
      turns.flat(),
    );

    host.write("notes.txt", "Only in the file");
    await device.steer(name, { type: "message", text: "Read x@notes.txt and @notes.txt now" });
    await agent.model.hears("notes.txt now");
    assert.doesNotMatch(agent.model.heard, /Only in the file/);
  });
}
