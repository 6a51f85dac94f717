// Work that goes on after the turn is over: counted, described, ended on evidence, and never written down.
import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { after, describe, test } from "node:test";
import { filesHolding, filesUnder } from "./harness/files.ts";
import { bash, say, silence, subagent, tool } from "./harness/model.ts";
import { DEADLINE_MS, later } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device();

/** Nothing prompts, so that no request's card holds a command. */
const UNPROMPTED = { args: ["--allowedTools", "Bash,Monitor"] };
const inBackground = (job, description) => bash(job.command, { description, run_in_background: true });
const idleWith = (count) => (run) => run.state === "idle" && run.live.background_count === count;
const described = (pieces) => pieces.map(({ kind, description }) => `${kind}: ${description}`);

/** The bridge first reads the transcript this long after a run goes idle. */
const FIRST_CHECK_MS = 45_000;

describe("background work", { concurrency: 3 }, () => {
  test("an end that no hook reported is found in the transcript, and an older end is not believed", async (t) => {
    const agent = await (await world.addHost(t)).standIn("Ended unseen");
    const noteEnd = (id, at) => {
      const content = `<task-notification>\n<task-id>${id}</task-id>\n<status>completed</status>\n</task-notification>`;
      const line = {
        type: "user",
        origin: { kind: "task-notification" },
        message: { role: "user", content },
      };
      appendFileSync(
        agent.transcript,
        `${JSON.stringify({ ...line, timestamp: new Date(at).toISOString() })}\n`,
      );
    };
    noteEnd("reused", Date.now() - 60_000);
    const shell = (id) => ({ id, type: "shell", status: "running", description: `The ${id} one` });
    await agent.report("Stop", { background_tasks: [shell("ended"), shell("reused")] });
    const { live } = await device.sees("Ended unseen", "idle with two pieces", idleWith(2));
    assert.ok(live.background.every((piece) => piece.already_running));

    noteEnd("ended", Date.now());
    const run = await device.sees(
      "Ended unseen",
      "idle with one piece",
      idleWith(1),
      FIRST_CHECK_MS + DEADLINE_MS,
    );
    assert.deepEqual(described(run.live.background), ["shell: The reused one"]);
    assert.deepEqual(described(run.live.lately_ended), ["shell: The ended one"]);
  });

  test("a shell keeps an idle run busy until it ends, and is then listed as lately ended", async (t) => {
    const host = await world.addHost(t);
    const job = host.longJob();
    const claude = await host.claude(UNPROMPTED);
    await claude.prompt("Build it", inBackground(job, "Build the site"));

    const during = await device.sees("Build it", "idle with one piece", idleWith(1));
    assert.deepEqual(described(during.live.background), ["shell: Build the site"]);
    await device.sees("Build it", "busy", (run) => run.envelope.busy);

    job.finish();
    const { live } = await device.sees(
      "Build it",
      "at rest",
      (run) => idleWith(0)(run) && !run.envelope.busy,
    );
    assert.deepEqual(described(live.lately_ended), ["shell: Build the site"]);
    assert.ok(live.lately_ended[0].evidence);
  });

  test("a shell that the agent stops is dropped", async (t) => {
    const host = await world.addHost(t);
    const claude = await host.claude(UNPROMPTED);
    await claude.prompt("Serve it", inBackground(host.longJob(), "Dev server"));
    await device.sees("Serve it", "idle with one piece", idleWith(1));

    const stop = (conversation) => tool("TaskStop", { task_id: conversation.match(/with ID: (\w+)/)[1] });
    await claude.prompt("Stop serving", stop);
    const { live } = await device.sees("Serve it", "idle with none", idleWith(0));
    assert.match(live.lately_ended[0].evidence, /stop/i);
  });

  test("a monitor outlives its own events, and is dropped when it ends", async (t) => {
    const host = await world.addHost(t);
    const job = host.longJob();
    const claude = await host.claude(UNPROMPTED);
    const monitor = {
      description: "Watch the log",
      command: `echo ready; ${job.command}`,
      timeout_ms: 300_000,
    };
    await claude.prompt("Watch it", tool("Monitor", monitor));
    await claude.model.hears("<event>ready</event>");

    const { live } = await device.sees("Watch it", "idle with one piece", idleWith(1));
    assert.deepEqual([described(live.background), live.lately_ended], [["monitor: Watch the log"], []]);
    job.finish();
    await device.sees("Watch it", "idle with none", idleWith(0));
  });

  test("a subagent's tool calls leave the run idle, with no flicker", async (t) => {
    const host = await world.addHost(t);
    const claude = await host.claude(UNPROMPTED);
    const [start, end] = [later(), later()];
    const task = claude.model.on(
      "Survey",
      () => start.promise,
      bash("touch two.txt"),
      () => end.promise,
    );
    await claude.prompt("Delegate it", subagent("Survey the code", task));
    const before = await device.sees("Delegate it", "idle with one piece", idleWith(1));
    assert.deepEqual(described(before.live.background), ["subagent: Survey the code"]);

    start.resolve(bash("touch one.txt"));
    await host.gets("two.txt");
    await claude.prompt("/rename Still delegated");
    const during = await device.sees("Still delegated", "idle with one piece", idleWith(1));
    assert.equal(during.envelope.since, before.envelope.since);

    end.resolve(say("Surveyed."));
    await device.sees("Still delegated", "idle with none", idleWith(0));
  });

  test("a new daemon finds the pieces that still run, and no others", async (t) => {
    const host = await world.addHost(t);
    const [job, short] = [host.longJob(), host.longJob("short")];
    const claude = await host.claude(UNPROMPTED);
    await claude.prompt("Outlive the daemon", [
      inBackground(job, "Dev server"),
      inBackground(short, "Lint"),
      tool("Monitor", { description: "Watch the log", command: job.command, timeout_ms: 300_000 }),
      subagent("Survey the code", claude.model.on("Survey at length", silence)),
    ]);
    await device.sees("Outlive the daemon", "idle with four pieces", idleWith(4));
    short.finish();
    await claude.model.hears('"Lint" completed');
    await device.sees("Outlive the daemon", "idle with three pieces", idleWith(3));

    await host.ok(["daemon", "stop"]);
    const run = await host.seesRun("with three pieces", (run) => run.background_count === 3);
    assert.deepEqual(described(run.background).sort(), [
      "monitor: Watch the log",
      "shell: Dev server",
      "subagent: Survey the code",
    ]);
  });

  test("eight pieces are listed and all are counted, also for a device that connects later", async (t) => {
    const host = await world.addHost(t);
    const job = host.longJob();
    const claude = await host.claude(UNPROMPTED);
    await claude.prompt(
      "Fan out",
      Array.from({ length: 10 }, (_, n) => inBackground(job, `Shard ${n}`)),
    );
    await device.sees("Fan out", "idle with ten pieces", idleWith(10));

    const { live } = await (await world.device()).sees("Fan out", "idle with ten pieces", idleWith(10));
    assert.equal(live.background.length, 8);
  });

  test("the list is in no file of the host, the relay or the phone, sealed or not", async (t) => {
    const watched = await World.start(t, { double: true });
    const { relay, host, double } = watched;
    const [phone, reader] = [await watched.phone(), await watched.device()];
    const job = host.longJob("reindex-the-archive");
    const claude = await host.claude(UNPROMPTED);
    await claude.prompt("Keep it off the disk", inBackground(job, "Reindex the whole archive"));
    await phone.shows("1 in background");
    const run = await reader.sees("Keep it off the disk", "idle with one piece", idleWith(1));
    assert.doesNotMatch(JSON.stringify(run.card), /reindex/i);

    await phone.switchOff();
    await host.ok(["daemon", "stop"]);
    await relay.stop();
    const signatures = double.sent("live").map(({ live }) => live.split(".")[2]);
    assert.ok(signatures.length > 0);
    for (const directory of [host.beckonHome, relay.data, phone.profile]) {
      assert.ok(filesUnder(directory).length > 0);
      assert.deepEqual(filesHolding(directory, "Reindex the whole archive", job.command, ...signatures), []);
    }
    assert.doesNotMatch(relay.log, /reindex/i);
  });
});
