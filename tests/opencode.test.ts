// The real OpenCode, through Beckon's plugin.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { say, tool } from "./harness/model.ts";
import { opencodeOn } from "./harness/opencode.ts";
import { COLOURS, playStories, RUN } from "./harness/stories.ts";
import { until } from "./harness/wait.ts";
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

  const filePath = host.write("notes.txt", "old\n");
  const questions = [{ header: "Colour", question: "Which colour?", options: COLOURS }];
  await playStories(
    t,
    { host, device, agent: opencode },
    {
      title: "OpenCode",
      shell: bash,
      description: "Does it",
      dialog: DIALOG,
      yes: "Enter",
      tellsTheChoice: true,
      edit: {
        call: tool("edit", { filePath, oldString: "old", newString: "new" }),
        shown: { type: "edit", path: filePath, edits: [{ old: "old", new: "new", all: false }] },
        leaves: "new\n",
      },
      deploy: { call: tool("ops_deploy", { service: "web" }), shown: "ops_deploy" },
      question: { call: tool("question", { questions }), heard: /"Which colour\?"="Blue"/ },
      failure: /^The model is gone$/,
    },
  );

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
    await device.seesIdleOn(RUN, "Seen.");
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
    await opencode.shows(DIALOG);
    await device.steer(RUN, { type: "stop" });
    await opencode.hides(DIALOG);
    await device.seesState(RUN, "idle");
    assert.equal(host.has("picked"), false);
  });

  await t.test("a request outlives the daemon, and the next daemon takes a message", async () => {
    await opencode.prompt("Survive", bash("touch survived"), say("Survived."));
    const request = await device.request(RUN);
    await host.killDaemon();
    await until(
      "the next daemon takes the answer",
      async () => (await device.allow(request)).type === "done",
    );
    await device.seesIdleOn(RUN, "Survived.");
    assert.equal(host.has("survived"), true);

    await host.killDaemon();
    const message = { type: "message", text: model.on("Still there?", say("Still here.")) };
    await until(
      "the next daemon takes the message",
      async () => (await device.steer(RUN, message)).type === "done",
    );
    await device.seesIdleOn(RUN, "Still here.");
  });

  await t.test("a new session is a new run, a dead hook allows nothing, and quitting ends both", async () => {
    await opencode.prompt("/new");
    await opencode.shows("Ask anything");
    await opencode.prompt("Start again", bash("touch orphan"));
    await device.request("Start again");
    await device.seesState(RUN, "idle");
    for (const pid of host.hookProcesses()) process.kill(Number(pid));
    await host.hasNoHookLeft();
    await opencode.shows(DIALOG);
    await opencode.pressCalmly("Escape");
    await device.seesState("Start again", "idle");
    assert.equal(host.has("orphan"), false);

    await opencode.prompt("/exit");
    await device.seesState(RUN, "done");
    await device.seesState("Start again", "done");
  });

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
