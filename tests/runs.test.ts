// One card for one terminal, and what it says, from the real Claude Code's start to its end.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { CLAUDE, SUBSCRIBER } from "./harness/claude.ts";
import { bash, say, usageLimit } from "./harness/model.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device();
await device.subscribe();

describe("a run", { concurrency: 2 }, () => {
  test("is named by its first prompt, project and branch, and goes working, idle, done", async (t) => {
    const host = await world.addHost(t, { project: "billing" });
    const inRepository = { cwd: host.project, env: host.env, stdio: "pipe" };
    const git = (line) => execFileSync("git", line.split(" "), inRepository);
    git("init");
    git("-c user.name=Test -c user.email=test@example.com commit --allow-empty -m Start");
    git("worktree add -b fix-vat ../side-tree");
    host.project = join(host.home, "side-tree");
    const job = host.longJob();
    const claude = await host.claude({ mode: "acceptEdits", args: ["--allowedTools", "Bash"] });
    await claude.prompt("Fix the VAT rounding", bash(job.command), say("It rounds half up now."));

    const { card, live, state } = await device.sees(
      "Fix the VAT rounding",
      "in a tool",
      (run) => run.live.tool,
    );
    assert.deepEqual([card.project, card.branch, card.mode], ["billing", "fix-vat", "acceptEdits"]);
    assert.deepEqual([state, live.tool.name, live.tool.detail], ["working", "Bash", job.command]);

    job.finish();
    const idle = await device.seesState("Fix the VAT rounding", "idle");
    assert.equal(idle.card.last_message, "It rounds half up now.");

    await claude.quit();
    await device.seesState("Fix the VAT rounding", "done");
  });

  test("takes the name that it is given, and a later one", async (t) => {
    const claude = await (await world.addHost(t)).claude({ args: ["--name", "given name"] });
    await claude.prompt("Not the name");
    const { id } = await device.seesIdleOn("given name", "Done.");

    await claude.prompt("/rename better name");
    assert.equal((await device.seesState("better name", "idle")).id, id);
  });

  test("hides a secret in its first prompt", async (t) => {
    const claude = await (await world.addHost(t)).claude();
    await claude.prompt("Log in with PASSWORD=tr0ub4dor-and-3");

    const { card } = await device.seesState(/^Log in with/, "idle");
    assert.doesNotMatch(JSON.stringify(card), /tr0ub4dor/);
  });

  test("is done after kill -9, with no request and no hook left", async (t) => {
    const host = await world.addHost(t);
    const claude = await host.claude();
    await claude.prompt("Killed at a prompt", bash("touch never.txt"));
    const request = await device.request("Killed at a prompt");

    process.kill(claude.pid, "SIGKILL");
    const { card } = await device.seesState("Killed at a prompt", "done");
    assert.deepEqual([card.exit, card.requests], [{ type: "gone" }, []]);
    await host.hasNoHookLeft();
    assert.equal((await device.allow(request)).type, "late");
  });

  test("is done when its terminal is closed", async (t) => {
    const host = await world.addHost(t);
    const claude = await host.claude();
    await claude.prompt("Closed at a prompt", bash("touch never.txt"));
    await device.request("Closed at a prompt");

    await claude.close();
    assert.deepEqual((await device.seesState("Closed at a prompt", "done")).card.requests, []);
    await host.hasNoHookLeft();
  });

  test("keeps its one card through /clear, /compact and /resume", async (t) => {
    const host = await world.addHost(t);
    const claude = await host.claude();
    const isStillOneCardAfter = async (prompt) => {
      await claude.prompt(prompt, say(`Finished: ${prompt}`));
      const run = await device.sees(
        /./,
        `finish "${prompt}"`,
        (run) => run.card.last_message === `Finished: ${prompt}`,
      );
      assert.equal(run.state, "idle");
      assert.deepEqual(
        (await host.runs()).map(({ id }) => id),
        [run.id],
      );
      return run.id;
    };
    const id = await isStillOneCardAfter("The first topic");
    const { sessionId } = claude.session;

    await claude.prompt("/clear");
    await claude.watch("the screen is cleared", (screen) => !screen.includes("Finished"));
    assert.equal(await isStillOneCardAfter("After clearing"), id);
    await claude.prompt("/compact");
    await claude.shows("Compacted");
    assert.equal(await isStillOneCardAfter("After compacting"), id);
    await claude.prompt(`/resume ${sessionId}`);
    await claude.shows("Finished: The first topic");
    assert.equal(await isStillOneCardAfter("After resuming"), id);
  });

  test("started inside another is its child, and leaves the parent's card alone", async (t) => {
    const host = await world.addHost(t);
    const claude = await host.claude({ args: ["--allowedTools", "Bash"] });
    const job = host.longJob();
    host.write("inner.sh", `${CLAUDE} -p "The inner run" </dev/null\n${job.command}\n`);
    await claude.prompt("The outer run", bash("sh inner.sh"));
    await job.started();

    const inner = await device.seesState("The inner run", "done");
    const outer = await device.seesState("The outer run", "working");
    assert.equal(inner.envelope.parent, outer.id);
  });

  test("in a background session, with no terminal, can be answered from a device", async (t) => {
    const host = await world.addHost(t);
    await host.claudeInBackground("Left running", bash("touch unattended.txt"));

    await device.allow(await device.request("Left running"));
    await host.gets("unattended.txt");
    await device.seesState("Left running", "idle");
    assert.equal((await host.runs()).length, 1);
  });

  test("that is sent to the background keeps its card, and outlives its terminal", async (t) => {
    const host = await world.addHost(t);
    const claude = await host.claude();
    await claude.prompt("Sent away", say("Finished."));
    const { id } = await device.seesIdleOn("Sent away", "Finished.");

    await claude.sendToBackground();
    await host.seesRun("in a new process", (run) => run.pid !== claude.pid);
    await claude.pressCalmly("Enter");
    await claude.shows("❯ Sent away");
    await claude.prompt("Carry on", bash("touch later.txt"));
    const request = await device.request("Sent away");
    // It makes the daemon look for workers, and Claude Code's own helpers are none.
    await host.run(["preflight"]);
    await claude.close();
    await device.allow(request);
    await host.gets("later.txt");
    await device.seesIdleOn("Sent away", "Done.");
    assert.deepEqual(
      (await host.runs()).map((run) => [run.id, run.parent]),
      [[id, null]],
    );
  });

  test("that hits a usage limit pages a notice with the reset time", async (t) => {
    const claude = await (await world.addHost(t)).claude({ env: SUBSCRIBER });
    await claude.prompt("Out of quota", usageLimit());

    const notice = await device.request("Out of quota");
    assert.equal(notice.ask.type, "notice");
    assert.match(notice.ask.text, /limit.*resets \d/);
    await device.isPagedFor(notice.id);

    await claude.prompt("Try again");
    assert.deepEqual((await device.seesState("Out of quota", "idle")).card.requests, []);
  });

  test("that is idle is not paged for the idle nudge", async (t) => {
    const agent = await (await world.addHost(t)).standIn("Nudged");
    await agent.report("Stop", { last_assistant_message: "Done.", background_tasks: [] });
    await agent.report("Notification", {
      notification_type: "idle_prompt",
      message: "Claude is waiting for your input",
    });
    const idle = await device.seesState("Nudged", "idle");

    await agent.report("UserPromptSubmit", { prompt: "Go on" });
    await agent.block(bash("make deploy"));
    const { id } = await device.request("Nudged");
    await device.isPagedFor(id);
    assert.deepEqual(
      device
        .summaries()
        .filter(({ run }) => run === idle.id)
        .map(({ alert }) => alert),
      [id],
    );
  });
});
