// Runs that are alive and getting nowhere, and the ledger of who started whom.
import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { CLAUDE } from "./harness/claude.ts";
import { bash } from "./harness/model.ts";
import { Process } from "./harness/process.ts";
import { LoneHost, waitFor } from "./harness/runs.ts";
import { Scope } from "./harness/scope.ts";
import { Terminal } from "./harness/terminal.ts";
import { later, until } from "./harness/wait.ts";
import { Webhook } from "./harness/webhook.ts";
import { World } from "./harness/world.ts";

const TICK = ["--tick", "0.5"];
const WORKER = { flags: ["--worker", ...TICK] };
/** 39 bytes, with its newline. */
const HANG = "echo Reading additional input from stdin...";
const UNPROMPTED = { args: ["--allowedTools", "Bash"] };

const ledger = (host) =>
  readFileSync(join(host.beckonHome, "ledger.jsonl"), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** A program with an agent's name that reports nothing, as one does that hangs before its first hook. */
function silentAgent(host, name = "codex") {
  const path = host.write(name, `#!/bin/sh\n${HANG}\n${waitFor("more")}\necho more\n${waitFor("end")}\n`);
  chmodSync(path, 0o755);
  return path;
}

describe("the watchdog", { concurrency: 3 }, () => {
  test("a silent worker is stalled with the evidence, pages once, and is cleared by movement", async (t) => {
    const host = new LoneHost(t);
    const webhook = await Webhook.start(host.scope);
    const script = `${HANG}; ${waitFor("more")}; while [ ! -e end ]; do date +%N; sleep 0.1; done`;
    const env = { FLEET_PAGE_URL: webhook.url };
    host.wrap("watched", waitFor("end"), { flags: TICK });
    host.wrap("job", script, { ...WORKER, env });
    assert.match((await host.filesState("job", "stalled")).note, /^alive, 39 bytes, nothing for \d+ s$/);
    const ticks = host.log("job").filter(({ event }) => event === "tick");
    assert.deepEqual(
      ticks.slice(-3).map((tick) => [tick.process, tick.bytes, tick.delta]),
      Array(3).fill(["alive", 39, 0]),
    );
    await host.seesState("watched", "stalled");
    const { code, findings } = await host.preflight();
    assert.deepEqual(
      [code, findings.map(({ kind, id }) => `${kind} ${id}`).sort()],
      [1, ["stalled job", "stalled watched"]],
    );

    await webhook.gets("Agent job is stalled: alive, 39 bytes");
    await host.seesRun(
      "stalled for longer",
      (run) => run.id === "job" && run.ticks.length > ticks.length + 2,
    );
    assert.equal(webhook.pages.length, 1);
    host.write("more");
    await host.filesState("job", "working");
    host.write("end");
  });

  test("a growing folder is progress; a spinner, and the run's own log, are not", async (t) => {
    const host = new LoneHost(t);
    mkdirSync(join(host.project, "out"));
    const spin = `for c in / - '\\' '|'; do printf '\\r%s Thinking' "$c"; sleep 0.05; done`;
    const script = `while [ ! -e end ]; do [ -e rest ] || echo x >> out/result; ${spin}; done`;
    host.wrap("job", script, { flags: [...WORKER.flags, "--progress", "."] });
    await host.seesRun("with growth", (run) => run.ticks.filter(({ delta }) => delta > 0).length > 4);
    host.write("rest");
    await host.seesState("job", "stalled");
    host.write("end");
  });

  test("a hooked run stalls in silence, but not while its tool is inside its timeout", async (t) => {
    const host = new LoneHost(t, { config: { tick_seconds: 0.3 } });
    const [building, silent] = [await host.standIn("Building"), await host.standIn("Silent")];
    await building.report("PreToolUse", {
      tool_name: "Bash",
      tool_input: { command: "make", timeout: 600_000 },
    });
    await host.seesRun("stalled", (run) => run.name === silent.name && run.state === "stalled");
    const inTool = (run) => run.tool && run.ticks.filter(({ at }) => at > run.tool.since).length > 5;
    assert.equal((await host.seesRun("six ticks into its tool", inTool)).state, "working");
  });

  test("Claude Code repeating a failing command is looping, which pages where nobody watches", async (t) => {
    const webhook = await Webhook.start(new Scope(t));
    const host = new LoneHost(t, { config: { unsupervised: true, page_url: webhook.url } });
    await host.install();
    const [claude, rest] = [await host.claude(UNPROMPTED), later()];
    const retries = [1, 2, 3, 4].map((n) => bash("ls missing", { description: `Try ${n}` }));
    await claude.prompt("Find it", ...retries, () => rest.promise);
    await host.seesRun(
      "looping",
      (run) => run.trouble === "looping, the same command has failed 4 times: ls missing",
    );
    await webhook.gets("is stalled: looping");
    rest.resolve(bash("true"));
    await host.seesRun("idle again", (run) => run.state === "idle" && run.trouble === null);
    assert.equal(webhook.pages.length, 1);
  });

  test("a worker's stall, with its ticks and its parent, reaches a device and pages it", async (t) => {
    const world = await World.start(t);
    const device = await world.device();
    await device.subscribe();
    const worker = ["run", "--id", "job", ...WORKER.flags, "--", "sh", "-c", `${HANG}; exec sleep 600`];
    const lead = world.host.spawn(["run", "--id", "lead", "--", "agent-bridge", ...worker]);
    world.scope.defer(() => lead.end());
    const { envelope, card } = await device.sees(
      "job",
      "stalled",
      (run) => run.state === "stalled" && run.live?.ticks.length,
    );
    assert.match(card.trouble, /^alive, 39 bytes/);
    assert.equal(envelope.parent, (await device.sees("lead", "at all", () => true)).id);
    await device.isPagedFor(envelope.alerts[0].id);
  });
});

describe("the ledger", { concurrency: 3 }, () => {
  test("a killed wrapper is a finding until it is cleared, and one that ended is none", async (t) => {
    const host = new LoneHost(t);
    await host.startDaemon();
    await host.wrap("failed", "exit 1", { flags: ["--parent", "TASK-7"] }).exited();
    const wrapper = host.wrap("job", waitFor("end"), { flags: ["--parent", "TASK-8"] });
    await host.seesState("job", "working");
    assert.deepEqual(await host.preflight(), { code: 0, findings: [], warnings: [] });
    await host.ok(["daemon", "stop"]);
    process.kill(wrapper.pid, "SIGKILL");
    host.write("end");
    await wrapper.exited();

    const { code, stdout } = await host.run(["preflight"]);
    assert.match(stdout, /^registered but gone: job, pid \d+, parent TASK-8 /);
    assert.equal(code, 1);
    assert.equal(ledger(host).find(({ id }) => id === "failed").parent, "TASK-7");
    await host.ok(["preflight", "--clear"]);
    assert.equal(await host.ok(["preflight"]), "No findings.\n");
  });

  test("an agent that nobody registered is a finding, and the same under a wrapper is not", async (t) => {
    const host = new LoneHost(t);
    const codex = silentAgent(host);
    const stray = new Process(host.scope, [codex, "exec", "fix"], { cwd: host.project, env: host.env });
    for (const agent of [stray, host.wrap("job", "./codex exec wrapped; true")])
      await agent.prints(/Reading/);
    await host.seesState("job", "working");
    const { code, findings } = await host.preflight();
    assert.deepEqual(
      findings.map(({ kind, pid, name }) => [kind, pid, name]),
      [["unregistered", stray.pid, "codex exec fix"]],
    );
    assert.equal(code, 1);
    for (const file of ["more", "end"]) host.write(file);
  });

  test("an agent that has yet to be prompted is a finding only if it was started without hooks", async (t) => {
    const host = new LoneHost(t);
    const opencode = silentAgent(host, "opencode");
    const start = async () => {
      const terminal = await new Terminal().open(host.scope, [opencode], {
        cwd: host.project,
        env: host.env,
      });
      await terminal.shows("Reading");
      return terminal.pid;
    };
    const unhooked = await start();
    assert.equal((await host.preflight()).findings.length, 1);
    await host.ok(["install", "opencode"]);
    await start();
    assert.deepEqual(
      (await host.preflight()).findings.map(({ pid }) => pid),
      [unhooked],
    );
  });

  test("workers that Claude Code detaches are its children, whether or not they report", async (t) => {
    const host = new LoneHost(t, { config: { tick_seconds: 0.5 } });
    await host.install();
    silentAgent(host);
    const claude = await host.claude(UNPROMPTED);
    const detach = (command, n) => bash(`(setsid ${command} < /dev/null > ${n}.log 2>&1 &)`);
    const workers = ["./codex exec fix", `${CLAUDE} -p Helper`, "agent-bridge run --id wrapped -- true"];
    await claude.prompt("Delegate", ...workers.map(detach));
    await claude.shows("Done.");
    const parent = await host.seesRun("idle", (run) => run.name === "Delegate" && run.state === "idle");
    for (const name of ["codex exec fix", "Helper", "wrapped"]) {
      const child = await host.seesRun(`named ${name}`, (run) => run.name === name);
      assert.equal(child.parent, parent.id, name);
      await until(`${name} is in the ledger`, () =>
        ledger(host).some(({ id, parent: its }) => id === child.id && its === parent.id),
      );
    }
    assert.equal((await host.runs()).length, 4);

    const silent = await host.seesRun(
      "stalled",
      (run) => run.name === "codex exec fix" && run.state === "stalled",
    );
    assert.match(silent.trouble, /^alive, 39 bytes/);
    await host.seesRun("finished", (run) => run.name === "Helper" && run.state === "done");
    for (const file of ["more", "end"]) host.write(file);
    await host.seesState(silent.id, "done");
    assert.deepEqual((await host.preflight()).findings, []);
  });

  test("a ledger that cannot be written stops no run, and is told of", async (t) => {
    const host = new LoneHost(t, { config: {} });
    mkdirSync(join(host.beckonHome, "ledger.jsonl"));
    await host.startDaemon();
    const { code, stdout } = await host.wrap("job", "echo ran").exited();
    assert.deepEqual([code, stdout], [0, "ran\n"]);
    await host.seesState("job", "done");
    assert.match((await host.preflight()).warnings.join("\n"), /spawns are not being recorded/);
  });
});
