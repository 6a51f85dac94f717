// Claude Code hides a subagent's dialog while a hook waits. Nobody may be stuck for that, near or far.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { ALLOW } from "./harness/device.ts";
import { bash, say, subagent } from "./harness/model.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device();

/** Starts a run whose subagent asks to make report.txt. */
async function delegate(host, prompt) {
  const claude = await host.claude();
  const task = claude.model.on("Make the report", bash("touch report.txt"), say("The report is made."));
  await claude.prompt(prompt, subagent("Write report", task), say("I have delegated it."));
  await claude.shows("I have delegated it.");
  return claude;
}

describe("a subagent's prompt", { concurrency: 2 }, () => {
  test("reaches the device under its name, outlasts the turn, and rings at the host", async (t) => {
    const host = await world.addHost(t);
    const claude = await delegate(host, "Allowed from afar");
    const request = await device.request("Allowed from afar");
    assert.match(request.subagent, /Write report|general-purpose/);
    assert.ok(request.hides_dialog);
    await until("the terminal's bell rings", () => claude.hasRung());
    await device.seesState("Allowed from afar", "blocked");

    await device.allow(request);
    await host.gets("report.txt");
    await claude.model.hears("The report is made.");
  });

  test("goes to the terminal on Leave it to the terminal", async (t) => {
    const host = await world.addHost(t);
    const claude = await delegate(host, "Left to the terminal");

    await device.answer(await device.request("Left to the terminal"), { type: "terminal" });
    await claude.showsDialog();
    await device.sees("Left to the terminal", "with no buttons", (run) => run.card.requests[0].terminal_only);
    assert.ok(!host.has("report.txt"));

    await claude.choose("Yes");
    await host.gets("report.txt");
    await device.seesState("Left to the terminal", "idle");
  });

  test("goes to the terminal when someone types there", async (t) => {
    const host = await world.addHost(t);
    const claude = await delegate(host, "Back at the desk");
    await device.request("Back at the desk");

    // Claude Code keeps a dialog back for as long as the typing lasts.
    await until("the terminal has the request", async () => {
      await claude.press("Space");
      return (await device.request("Back at the desk")).terminal_only;
    });
    await claude.showsDialog();
    await claude.choose("No");
    await device.seesState("Back at the desk", "idle");
    assert.ok(!host.has("report.txt"));
  });

  test("can still be answered after its window is left, and looked at", async (t) => {
    const host = await world.addHost(t);
    const claude = await delegate(host, "Out of focus");
    const request = await device.request("Out of focus");

    await claude.reportsFocus(false);
    await claude.reportsFocus(true);
    assert.deepEqual(await device.allow(request), { type: "done" });
    await host.gets("report.txt");
  });

  test("stays apart from another subagent's and the main agent's", async (t) => {
    const host = await world.addHost(t);
    const claude = await host.claude();
    const helper = (name) => subagent(name, claude.model.on(`Make ${name}`, bash(`touch ${name}.txt`)));
    await claude.prompt("Three at once", [helper("one"), helper("two")], bash("touch main.txt"));
    await claude.showsDialog();
    const run = await device.sees(
      "Three at once",
      "with three requests",
      (run) => run.card.requests.length === 3,
    );
    const asking = (file) => run.card.requests.find(({ title }) => title.endsWith(file));
    const isOpen = (files) => (run) =>
      `${run.card.requests.map(({ title }) => title.split(" ").at(-1)).sort()}` === files;
    assert.deepEqual([asking("main.txt").subagent, asking("main.txt").hides_dialog], [null, false]);

    await device.client.answer(run, asking("two.txt"), ALLOW);
    await host.gets("two.txt");
    await device.sees("Three at once", "with the other two", isOpen("main.txt,one.txt"));
    await claude.choose("Yes");
    await host.gets("main.txt");
    await device.sees("Three at once", "with the last one", isOpen("one.txt"));
    assert.ok(!host.has("one.txt"));
  });

  test("is shown at the terminal at once when no device could answer", async (t) => {
    const { host } = await World.start(t);
    const claude = await delegate(host, "Nobody is paired");

    await claude.showsDialog();
    await claude.choose("Yes");
    await host.gets("report.txt");
  });

  test("goes to the terminal when the relay dies", async (t) => {
    const lonely = await World.start(t);
    const onlyDevice = await lonely.device();
    const claude = await delegate(lonely.host, "The relay dies");
    assert.ok((await onlyDevice.request("The relay dies")).hides_dialog);

    await lonely.relay.kill();
    await claude.showsDialog();
    assert.ok(!lonely.host.has("report.txt"));
  });
});
