// A prompt that is settled at the terminal leaves every device, though no hook event reports it.
import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { bash, tool } from "./harness/model.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device();

describe("at the keyboard", { concurrency: 2 }, () => {
  test("Yes clears the card while the command still runs, and a late tap is told so", async (t) => {
    const host = await world.addHost(t);
    const job = host.longJob();
    const claude = await host.claude();
    await claude.prompt("Yes to a long job", bash(job.command));
    const request = await device.request("Yes to a long job");
    assert.equal(host.hookProcesses().length, 1);

    await claude.choose("Yes");
    await job.started();
    const run = await device.seesState("Yes to a long job", "working");
    assert.deepEqual(run.card.requests, []);
    await host.hasNoHookLeft();

    const verdict = await device.deny(request, "Too late");
    assert.deepEqual([verdict.type, verdict.outcome.type], ["late", "terminal"]);
    job.finish();
    await device.seesState("Yes to a long job", "idle");
    assert.doesNotMatch(claude.model.heard, /Too late/);
  });

  const refusals = { No: (claude) => claude.choose("No"), Esc: (claude) => claude.dismiss() };
  for (const [key, refuse] of Object.entries(refusals)) {
    test(`${key} clears the card and leaves the run idle, and a late Allow runs nothing`, async (t) => {
      const host = await world.addHost(t);
      const claude = await host.claude();
      await claude.prompt(`Refused with ${key}`, bash("touch refused.txt"));
      const request = await device.request(`Refused with ${key}`);

      await refuse(claude);
      const run = await device.seesState(`Refused with ${key}`, "idle");
      assert.deepEqual(run.card.requests, []);
      await host.hasNoHookLeft();

      const verdict = await device.allow(request);
      assert.deepEqual([verdict.type, verdict.outcome.type], ["late", "terminal"]);
      assert.ok(!host.has("refused.txt"));
    });
  }

  test("Esc during a tool leaves the run idle, though no Stop comes", async (t) => {
    const host = await world.addHost(t);
    const job = host.longJob();
    const claude = await host.claude();
    await claude.prompt("Interrupted midway", bash(job.command));
    await device.allow(await device.request("Interrupted midway"));
    await job.started();

    await claude.press("Escape");
    await device.seesState("Interrupted midway", "idle");
  });

  test("two requests open at once stay apart: one for the keyboard, one for the phone", async (t) => {
    const host = await world.addHost(t);
    const [first, second] = ["first", "second"].map((name) => join(host.home, `${name}.txt`));
    writeFileSync(first, "words of the first file");
    writeFileSync(second, "words of the second file");
    const claude = await host.claude();
    const reads = [first, second].map((file_path) => tool("Read", { file_path }));
    await claude.prompt("Read two files", reads);
    await device.sees("Read two files", "with two requests", (run) => run.card.requests.length === 2);

    const [, shown] = await claude.watch("a dialog names a file", (screen) =>
      screen.match(/1 of 2.*?(first|second)\.txt/s),
    );
    const other = shown === "first" ? "second" : "first";
    await claude.choose("Yes");
    await device.sees("Read two files", "with one request", (run) => run.card.requests.length === 1);
    const request = await device.request("Read two files");
    assert.match(request.title, new RegExp(`${other}\\.txt`));

    await device.deny(request, "Not that one");
    await claude.model.hears("Not that one");
    assert.ok(claude.model.heard.includes(`words of the ${shown} file`));
    assert.ok(!claude.model.heard.includes(`words of the ${other} file`));
  });

  test("without Claude Code's session file, No still clears the card", async (t) => {
    const host = await world.addHost(t);
    await host.claude().then((claude) => claude.quit());
    // A file in the folder's place keeps Claude Code from writing its undocumented status.
    rmSync(join(host.home, ".claude", "sessions"), { recursive: true, force: true });
    writeFileSync(join(host.home, ".claude", "sessions"), "");
    const claude = await host.claude();
    await claude.prompt("No session file", bash("touch refused.txt"));
    await device.request("No session file");

    await claude.choose("No");
    const run = await device.seesState("No session file", "idle");
    assert.deepEqual(run.card.requests, []);
  });
});
