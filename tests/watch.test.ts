// The run files, the table that shows them, and the webhook that a block reaches with no relay.
import assert from "node:assert/strict";
import { appendFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { filesHolding } from "./harness/files.ts";
import { BRIDGE, Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { Process } from "./harness/process.ts";
import { LoneHost, RUNS, waitFor } from "./harness/runs.ts";
import { Scope } from "./harness/scope.ts";
import { Terminal } from "./harness/terminal.ts";
import { until } from "./harness/wait.ts";
import { Webhook } from "./harness/webhook.ts";

const TOKEN = `ghp_${"a1B2".repeat(9)}`;
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/;

describe("run files", { concurrency: 3 }, () => {
  test("they are there when the command starts and final when it ends, with no daemon to be had", async (t) => {
    const host = new LoneHost(t);
    const env = { BECKON_HOME: host.write("not-a-folder") };
    const script = `cat ${RUNS}/$FLEET_RUN_ID/status.json; exit 3`;
    const { code, stdout } = await host.wrap("job", script, { env }).exited();
    const first = JSON.parse(stdout);
    assert.deepEqual([code, first.run_id, first.state, first.note], [3, "job", "working", "run started"]);
    assert.match(first.updated_at, TIMESTAMP);

    const [status, done] = [host.file("job", "status.json"), host.file("job", "done.json")];
    assert.deepEqual(
      [status.state, status.note, done.run_id, done.exit_code],
      ["done", "exit code 3", "job", 3],
    );
    assert.match(done.finished_at, TIMESTAMP);
    assert.deepEqual(
      host.log("job").map(({ event }) => event),
      ["working", "done"],
    );
    assert.equal(await host.ok(["watch", "done"]), "job\n");
  });

  test("they go under BECKON_HOME in a project with no fleet/watch, and an id cannot leave", async (t) => {
    const host = new LoneHost(t);
    rmSync(join(host.project, "fleet"), { recursive: true });
    await host.wrap("job", "true").exited();
    assert.ok(existsSync(join(host.beckonHome, "runs/job/done.json")) && !host.has("fleet"));
    for (const id of ["../out", "..", "/tmp", "a/b"])
      assert.equal((await host.wrap(id, "true").exited()).code, 2);
  });

  test("an id is refused while its run is going, and free afterwards", async (t) => {
    const host = new LoneHost(t);
    const first = host.wrap("job", waitFor("end"));
    await host.seesState("job", "working");
    const second = await host.wrap("job", "touch ran").exited();
    assert.match(second.stderr, /still going/);
    assert.ok(second.code === 1 && !host.has("ran"));
    host.write("end");
    await first.exited();
    await host.wrap("job", "exit 4").exited();
    assert.deepEqual(
      (await host.table()).runs.map((run) => [run.run_id, run.exit_code]),
      [["job", 4]],
    );
  });

  test("a killed wrapper leaves a run that is gone", async (t) => {
    const host = new LoneHost(t);
    const wrapper = host.wrap("job", waitFor("end"));
    await host.seesState("job", "working");
    process.kill(wrapper.pid, "SIGKILL");
    assert.match((await host.filesState("job", "done")).note, /^gone/);
    await host.gets(`${RUNS}/job/done.json`);
    assert.equal(host.file("job", "done.json").exit_code, null);
    assert.deepEqual((await host.seesState("job", "done")).exit, { type: "gone" });
    host.write("end");
  });

  test("a wrapped agent's block reaches the file redacted, and its background work never does", async (t) => {
    const host = new LoneHost(t);
    const hook = (event, fields) => {
      const payload = { session_id: "s", cwd: host.project, hook_event_name: event, ...fields };
      return `CLAUDE_PID=$$ agent-bridge hook claude < ${host.write(`${event}.json`, JSON.stringify(payload))}`;
    };
    const task = { id: "a", type: "shell", status: "running", description: "Rebuild the search index" };
    const message = `Use ${TOKEN}?`;
    const steps = [
      hook("UserPromptSubmit", { prompt: "Go" }),
      hook("Notification", { notification_type: "permission_prompt", message }),
      waitFor("answered"),
      hook("Stop", { background_tasks: [task] }),
      waitFor("end"),
    ];
    host.write("agent.sh", steps.join("\n"));
    host.wrap("job", "sh agent.sh");
    assert.equal((await host.filesState("job", "blocked")).note, "Use [redacted]?");
    host.write("answered");
    assert.equal((await host.filesState("job", "idle")).note, "");
    assert.equal((await host.table()).runs[0].note, "1 in background");
    for (const folder of [join(host.project, "fleet"), host.beckonHome]) {
      assert.deepEqual(filesHolding(folder, task.description, TOKEN), []);
    }
    host.write("end");
  });

  test("a status that a script edits, keeping the other fields, is picked up", async (t) => {
    const host = new LoneHost(t);
    host.wrap("job", waitFor("end"));
    await host.seesState("job", "working");
    for (const state of ["blocked", "working"]) {
      host.write(`${RUNS}/job/status.json`, JSON.stringify({ ...host.file("job", "status.json"), state }));
      await host.seesState("job", state);
    }
    host.write("end");
  });

  test("a script's own run is followed by its files, and is gone if the script dies", async (t) => {
    const host = new LoneHost(t);
    const script = host.write("fleet/watch/run.sh", waitFor("end"));
    const own = new Process(host.scope, ["/bin/sh", script, "own"], { cwd: host.project, env: host.env });
    host.says("own", "working", "step 1");
    assert.equal((await host.table()).runs[0].note, "step 1");
    appendFileSync(join(host.project, RUNS, "own/log.jsonl"), '{"event":"tests","note":"3 of 9"}\n');
    await host.seesRun("with the line", (run) => run.timeline.some(({ text }) => text === "tests: 3 of 9"));
    host.write("end");
    await own.exited();
    assert.match((await host.filesState("own", "done")).note, /^gone/);

    host.says("own", "working");
    await host.seesState("own", "working");
    host.says("own", "done", "exit code 2");
    await host.seesRun("with its exit code", (run) => run.exit?.code === 2);
  });

  test("a broken file is named with its line, and stops neither the run nor the table", async (t) => {
    const host = new LoneHost(t);
    const wrapper = host.wrap("job", waitFor("end"));
    await host.seesState("job", "working");
    host.says("other", "blocked", "Overwrite?");
    host.write(`${RUNS}/job/status.json`, '{\n"state": "blocked",\n"note": "cut');
    appendFileSync(join(host.project, RUNS, "job/log.jsonl"), "not json\n");
    const { code, stdout, stderr } = await host.run(["watch", "--once"]);
    assert.match(stdout, /^RUN_ID +STATE +UPDATED +NOTE\nother +blocked +\S+Z Overwrite\?\njob +working /);
    assert.match(stderr, /job\/status\.json, line 3: .*\n.*job\/log\.jsonl, line 2: /);
    host.write("end");
    assert.deepEqual([code, (await wrapper.exited()).code], [0, 0]);
    assert.equal(host.file("job", "status.json").state, "done");
  });
});

describe("the table", { concurrency: 2 }, () => {
  test("in a pipe it is plain lines, again at each poll", async (t) => {
    const host = new LoneHost(t);
    host.says("job", "working", "\x1b]0;title\x07");
    const watch = host.spawn(["watch"], { env: { FLEET_POLL_SECONDS: "0.1" } });
    await watch.prints(/job +working/);
    host.says("job", "blocked", "Go on?");
    await watch.prints(/job +blocked +\S+ Go on\?\n/);
    assert.ok(!watch.output.includes("\x1b"));
    const wrong = await host.run(["watch"], { env: { FLEET_POLL_SECONDS: "soon" } });
    assert.ok(wrong.code === 2 && wrong.stderr.includes("FLEET_POLL_SECONDS"));
  });

  test("in a terminal a block goes to the top, into the title and out as a notification", async (t) => {
    const host = new LoneHost(t);
    for (const id of ["alpha", "omega"]) host.says(id, "working");
    const place = { cwd: host.project, env: host.env };
    const terminal = await new Terminal().open(host.scope, [BRIDGE, "watch"], place);
    await terminal.shows(/alpha +working.*\nomega +working/);
    await terminal.tmux("pipe-pane", `cat > ${host.write("bytes")}`);
    host.says("omega", "blocked", "Overwrite?");
    await terminal.shows(/omega +blocked.*Overwrite\?\nalpha +working/);
    assert.equal(await terminal.tmux("display", "-p", "#{pane_title}"), "Beckon: 1 blocked, 1 working\n");
    for (const form of ["9;Beckon: ", "777;notify;Beckon;"]) {
      const wanted = `\x1b]${form}Agent omega is blocked: Overwrite?\x07`;
      await until("the terminal is notified", () => host.read("bytes").includes(wanted));
    }
    await terminal.press("C-c");
    await terminal.exited();
  });
});

describe("the webhook", { concurrency: 3 }, () => {
  for (const sources of [["watch"], ["run"], ["config"], ["watch", "run", "config"]]) {
    test(`named for ${sources.join(", ")}, it gets each block once, across a restart of the daemon`, async (t) => {
      const webhook = await Webhook.start(new Scope(t));
      const host = new LoneHost(t, sources.includes("config") ? { config: { page_url: webhook.url } } : {});
      const env = (source) => (sources.includes(source) ? { FLEET_PAGE_URL: webhook.url } : {});
      host.wrap("job", waitFor("end"), { env: env("run") });
      await host.seesState("job", "working");
      for (const _ of [1, 2]) host.spawn(["watch", "--poll", "0.2"], { env: env("watch") });

      host.says("job", "blocked", `Use ${TOKEN}?`);
      await webhook.gets("Use");
      await host.gets(`${RUNS}/job/.paged`);
      await host.ok(["daemon", "stop"]);
      host.says("job", "blocked", "Still waiting");
      await host.seesRun("with the new note", (run) => run.requests[0]?.title === "Still waiting");
      host.says("job", "working");
      await host.seesState("job", "working");
      host.says("job", "blocked", "Push?");
      await webhook.gets("Push?");
      assert.deepEqual(webhook.pages, [
        "Agent job is blocked: Use [redacted]?",
        "Agent job is blocked: Push?",
      ]);
      const holders = filesHolding(host.home, "a-secret-topic");
      assert.deepEqual(holders, sources.includes("config") ? [join(host.beckonHome, "config.json")] : []);
      host.write("end");
    });
  }

  test("a failure is shown, and the page is retried until it is delivered", async (t) => {
    const host = new LoneHost(t);
    const webhook = await Webhook.start(host.scope);
    webhook.status = 503;
    host.says("own", "blocked", "Overwrite?");
    const FLEET_PAGE_URL = webhook.url.replace("//", "//me:pass%20word@");
    const watch = host.spawn(["watch", "--poll", "0.2"], { env: { FLEET_PAGE_URL } });
    await watch.prints(/the page for own failed.*503/);
    assert.ok(!/a-secret-topic|word/.test(watch.output));
    assert.match(readFileSync(join(host.project, RUNS, "own/log.jsonl"), "utf8"), /page_failed/);
    webhook.status = 200;
    await webhook.gets("Agent own is blocked: Overwrite?");
    assert.equal(webhook.requests[0].headers.authorization, `Basic ${btoa("me:pass word")}`);
    await until("the warning is gone", async () => (await host.table()).warnings.length === 0);
    assert.equal(webhook.pages.length, 1);
  });

  test("an agent that is only hooked pages too", async (t) => {
    const webhook = await Webhook.start(new Scope(t));
    const host = new LoneHost(t, { config: { page_url: webhook.url } });
    await (await host.standIn("Tidy up")).block(bash("rm -r build"));
    await webhook.gets(" is blocked: Bash: rm -r build");
  });
});

test("watch and preflight work in a folder whose name is not UTF-8", async (t) => {
  const host = new Host(new Scope(t));
  const script = String.raw`d=$(printf 'caf\351'); mkdir $d && cd $d && agent-bridge preflight && agent-bridge watch --once`;
  const { code, stderr } = await new Process(host.scope, ["sh", "-c", script], {
    cwd: host.project,
    env: host.env,
  }).exited();
  assert.deepEqual([code, stderr], [0, ""]);
});
