// `agent-bridge ask`: a script blocks on a person, at the terminal or on a device.
import assert from "node:assert/strict";
import { copyFileSync, linkSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { BRIDGE, Host } from "./harness/host.ts";
import { Process } from "./harness/process.ts";
import { answerOnceBack } from "./harness/restart.ts";
import { Scope } from "./harness/scope.ts";
import { Shell } from "./harness/shell.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device();
const reply = (text) => ({ type: "reply", answers: [[text]] });
/** In a session of its own, so that it has no terminal even where the tests have one. */
const NO_TERMINAL = { detached: true };

describe("ask", { concurrency: 2 }, () => {
  test("prints a device's choice, and takes none that was not offered", async () => {
    const ask = world.host.spawn(
      ["ask", "Deploy where?", "--choice", "staging", "--choice", "live"],
      NO_TERMINAL,
    );
    const request = await device.request("Deploy where?");
    assert.equal((await device.answer(request, reply("elsewhere"))).type, "refused");
    await device.answer(request, reply("staging"));
    const { code, stdout } = await ask.exited();
    assert.deepEqual([code, stdout], [0, "staging\n"]);
    await device.seesState("Deploy where?", "done");
  });

  test("exits 1 when it is declined, when its time is up, and when there is nobody to ask", async (t) => {
    const ask = world.host.spawn(["ask", "May I?"], NO_TERMINAL);
    await device.deny(await device.request("May I?"), "Not today");
    const results = [
      [await ask.exited(), /declined: Not today/],
      [await world.host.run(["ask", "Anyone?", "--timeout", "1"], NO_TERMINAL), /nobody answered/],
      [await new Host(new Scope(t)).run(["ask", "Anyone?"], NO_TERMINAL), /nobody to ask/],
    ];
    for (const [{ code, stdout, stderr }, cause] of results) {
      assert.deepEqual([code, stdout], [1, ""]);
      assert.match(stderr, cause);
    }
  });

  test("blocks the run that it is in, also across a restart of the daemon", async (t) => {
    const host = await world.addHost(t);
    const job = host.longJob();
    const script = `agent-bridge ask "Which name?" >name; ${job.command}`;
    host.spawn(["run", "--id", "asker", "--", "sh", "-c", script], NO_TERMINAL);
    const first = await device.request("asker");
    await host.ok(["daemon", "stop"]);
    await answerOnceBack(device, first, reply("any $(text)"));
    await job.started();
    assert.equal(host.read("name"), "any $(text)\n");
    await device.seesState("asker", "working");
    assert.equal((await host.runs()).length, 1);
  });

  test("waits for a run whose wrapper has yet to report, and is its own run if none comes", async (t) => {
    const host = await world.addHost(t);
    const inside = (id) => ({ ...NO_TERMINAL, env: { FLEET_RUN_ID: id } });
    host.spawn(["ask", "Too soon?"], inside("slow"));
    host.spawn(["ask", "Left behind?"], inside("never"));
    host.spawn(["run", "--id", "slow", "--", "sleep", "600"], NO_TERMINAL);
    assert.equal((await device.request("slow")).title, "Too soon?");
    await device.request("Left behind?");
  });

  test("keeps its question open after an upgrade has replaced its binary", async (t) => {
    const host = await world.addHost(t);
    const [program, next] = ["agent-bridge", "next"].map((name) => join(host.home, name));
    copyFileSync(BRIDGE, program);
    linkSync(program, next);
    const ask = new Process(host.scope, [program, "ask", "Upgraded?"], { ...NO_TERMINAL, env: host.env });
    const first = await device.request("Upgraded?");

    rmSync(program);
    linkSync(next, program);
    await host.ok(["daemon", "stop"]);
    await answerOnceBack(device, first, reply("yes"));
    assert.equal((await ask.exited()).stdout, "yes\n");
  });

  test("reads its terminal where there is no fleet", async (t) => {
    const shell = await Shell.start(new Host(new Scope(t)));
    await shell.enter('echo "chose $(agent-bridge ask Colour? --choice red --choice blue)"');
    await shell.shows("2. blue");
    await shell.enter("green");
    await shell.shows("Type one of them");
    await shell.enter("2");
    await shell.showsLine("chose blue");
  });

  test("takes the first answer where there is a terminal and a device", async (t) => {
    const host = await world.addHost(t);
    const shell = await Shell.start(host);
    host.write("both.sh", 'echo "got $(agent-bridge ask First?) $(agent-bridge ask Second?)"');
    await shell.enter("agent-bridge run --id both -- sh both.sh");
    const first = await device.request("both");
    await shell.showsLine("First?");
    await shell.enter("typed");
    const second = await device.request("both", { after: first });
    const late = await device.answer(first, reply("late"));
    assert.deepEqual([late.type, late.outcome.type], ["late", "terminal"]);
    await device.answer(second, reply("tapped"));
    await shell.showsLine("got typed tapped");
  });
});
