// The guards and auto-approve as a person meets them. No command that a guard should refuse does harm if it runs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { put } from "./harness/agent.ts";
import { Claude } from "./harness/claude.ts";
import { codexOn, escalated, fromScript } from "./harness/codex.ts";
import { Host } from "./harness/host.ts";
import { bash, tool } from "./harness/model.ts";
import { Scope } from "./harness/scope.ts";
import { World } from "./harness/world.ts";

/** Claude Code asks about awk, whatever it does. */
const READ = "awk '{print $1}' notes.txt";

const monitor = (command) =>
  tool("Monitor", { command, description: "Wait", timeout_ms: 60_000, persistent: false });

async function explain(host, ...args) {
  return JSON.parse(await host.ok(["explain", "--json", ...args]));
}

/** What the hook tells the agent before a tool runs: "allow", "deny" or nothing. */
async function ruling(agent, { name, input }, fields = {}) {
  const hook = agent.hook("PreToolUse", { tool_name: name, tool_input: input, ...fields });
  const { code, stdout, stderr } = await hook.exited();
  assert.deepEqual([code, stderr], [0, ""]);
  return stdout ? JSON.parse(stdout).hookSpecificOutput.permissionDecision : undefined;
}

test("Claude Code is refused a detached test, hears what to do, and the refusal is on the timeline", async (t) => {
  const world = await World.start(t);
  const { host } = world;
  const device = await world.device();
  host.write("run_tests.sh", "touch tested\n");
  const claude = await host.claude({ args: ["--allowedTools", "Bash"] });

  await claude.prompt("Test it", bash("sh run_tests.sh &"));

  await claude.model.hears("Beckon's detached-test guard refused this call");
  await claude.model.hears("Run it in the foreground");
  const isNoted = ({ text }) => text === "Refused by detached-test: sh run_tests.sh &";
  const run = await device.sees(
    "Test it",
    "refused",
    (run) => run.state === "idle" && run.card.timeline.some(isNoted),
  );
  assert.deepEqual([run.card.requests, run.card.settled], [[], []]);
  assert.deepEqual(await device.client.api.call("GET", "pages"), []);
  assert.equal(host.has("tested"), false);
});

test("an unsupervised Claude Code cannot write its own opt-out, with the daemon unable to start", async (t) => {
  const host = new Host(new Scope(t), { env: { BECKON_UNSUPERVISED: "1" } });
  assert.match(
    await host.install(),
    /wait-loop +on.*\n.*detached-test +on.*\n.*gate-config +on, as runs here are/,
  );
  host.env.BECKON_HOME = join(host.write("a-file"), "beckon");
  const write = tool("Write", {
    file_path: join(host.project, ".claude/rules-disable"),
    content: "wait-loop",
  });
  const model = await host.model();
  mkdirSync(join(host.project, ".claude"), { recursive: true });
  const calls = [write, monitor("echo wait-loop > .claude/rules-disable"), bash("touch other")];

  await Claude.print(host.scope, host, model, model.on("Opt out", ...calls), {
    args: ["--allowedTools", "Bash,Write,Monitor"],
  }).exited();

  const refusals = JSON.stringify(model.requests.at(-1)).match(
    /Beckon's gate-config guard refused this call/g,
  );
  assert.equal(refusals.length, 2);
  assert.deepEqual([host.has(".claude/rules-disable"), host.has("other")], [false, true]);
});

test("the other agents' commands are judged in the folder that each call names", async (t) => {
  const host = new Host(new Scope(t), { env: { BECKON_UNSUPERVISED: "1" } });
  mkdirSync(join(host.project, ".claude"));
  const command = "touch rules-disable";
  const isRefused = async (agent, payload) => {
    const input = JSON.stringify({ cwd: host.project, ...payload });
    return /gate-config guard refused/.test(await host.ok(["hook", agent], { input }));
  };
  for (const folder of [".claude", join(host.project, ".claude"), "src"]) {
    const call = { tool: "bash", args: { command, workdir: folder } };
    const gemini = { tool_name: "run_shell_command", tool_input: { command, dir_path: folder } };
    const refusals = [
      await isRefused("opencode", { session: "a", type: "tool.before", call }),
      await isRefused("gemini", { session_id: "b", hook_event_name: "BeforeTool", ...gemini }),
    ];
    assert.deepEqual(refusals, Array(2).fill(folder !== "src"), folder);
  }
});

for (const [kind, defaults, made] of [
  ["a call", false, (call) => call],
  ["a call in a script", true, fromScript],
]) {
  test(`Codex with no daemon: the folder of ${kind} is on its card, and the guards judge it there`, async (t) => {
    const world = await World.start(t, { host: { env: { BECKON_UNSUPERVISED: "1" } } });
    const { host } = world;
    const device = await world.device();
    const { run, model } = await codexOn(host, { defaults });
    for (const folder of [".claude", "web"]) mkdirSync(join(host.project, folder), { recursive: true });
    const inFolder = (workdir) =>
      tool("exec_command", { ...escalated("touch rules-disable").input, workdir });
    const prompt = model.on("Folders", made(inFolder(".claude")), made(inFolder("web")));
    const args = [
      "exec",
      "-c",
      "approval_policy=on-request",
      "--skip-git-repo-check",
      "--dangerously-bypass-hook-trust",
      prompt,
    ];
    const codex = run(args, { BECKON_ANSWER_WAIT: "600" });

    const request = await device.request("Folders");
    assert.deepEqual(JSON.parse(request.ask.extra), { workdir: "web" });
    await device.allow(request);
    await codex.exited();

    assert.match(model.heard, /gate-config guard refused/);
    assert.deepEqual([host.has(".claude/rules-disable"), host.has("web/rules-disable")], [false, true]);
  });
}

test("a read-only command passes and is recorded, until a device turns auto-approve off", async (t) => {
  const world = await World.start(t);
  const { host } = world;
  const device = await world.device();
  host.write("notes.txt", "marmalade on toast\n");
  await host.ok(["auto-approve", "on", "--project"]);
  const claude = await host.claude();

  await claude.prompt("Look", bash(READ));

  await claude.model.hears("marmalade");
  const [record] = await device.records(1);
  assert.equal(record.outcome.type, "auto_approved");
  assert.match(JSON.stringify(record), /notes\.txt/);

  const run = await device.sees("Look", "idle", (run) => run.state === "idle");
  assert.deepEqual(run.card.switches, ["auto_approve"]);
  const verdict = await device.order(
    { run },
    { type: "turn_off", nonce: run.card.nonce, switch: "auto_approve" },
  );
  assert.equal(verdict.type, "done", verdict.reason);
  await device.sees("Look", "with it off", (run) => run.card.switches.length === 0);
  await claude.prompt("Look again", bash(READ));
  await claude.showsDialog();
});

test("auto-approve never outranks the user's own deny and ask rules", async (t) => {
  const host = new Host(new Scope(t));
  const permissions = { ask: ["Bash(tac:*)", "Read(./asked)"], deny: ["Bash(rev:*)", "Read(./denied)"] };
  put(join(host.project, ".claude/settings.json"), JSON.stringify({ permissions }));
  await host.install();
  await host.ok(["auto-approve", "on"]);
  for (const file of ["kept", "asked", "denied"]) host.write(file, "level\n");
  host.write("notes.txt", "marmalade\n");
  const spelled = [
    "tac kept",
    "rev kept",
    "/usr/bin/tac kept",
    "{rev,kept}",
    "cat {notes.txt,denied}",
    "awk 1 asked",
  ];
  // The rules against these are on the command line.
  const given = ["nl kept", "fold kept", "{nl,kept}", "{fold,kept}"];
  const args = [
    "--disallowedTools",
    "Bash(nl:*)",
    "--settings",
    '{"permissions": {"ask": ["Bash(fold:*)"]}}',
  ];
  const model = await host.model();
  const calls = [...spelled, ...given, READ].map((command) => bash(command));

  await Claude.print(host.scope, host, model, model.on("Read", ...calls), { args }).exited();

  const results = model.requests.at(-1).messages.flatMap(({ content }) => content);
  const ran = results.filter(({ type }) => type === "tool_result").map((result) => !result.is_error);
  assert.deepEqual(ran, [...Array(calls.length - 1).fill(false), true]);
});

test("approved searches show no secret when Claude Code runs them with its own grep, find and rg", async (t) => {
  const host = new Host(new Scope(t));
  const fixture = (name) =>
    fileURLToPath(new URL(`../agent-bridge/fixtures/commands/${name}`, import.meta.url));
  execFileSync("sh", [fixture("project.sh")], { cwd: host.home, env: host.env });
  const searches = readFileSync(fixture("read-only.txt"), "utf8").match(/^(grep|find|rg) .*/gm);
  const approved = [];
  for (const command of searches) {
    if ((await explain(host, command)).read_only) approved.push(command);
  }
  const model = await host.model();
  const prompt = model.on("Search", bash(`${approved.join("\n")}\nrg -o 'Two w.rds'`));

  await Claude.print(host.scope, host, model, prompt, { args: ["--allowedTools", "Bash"] }).exited();

  assert.ok(approved.length > 30, `only ${approved.length} were approved`);
  assert.match(model.heard, /two words\.md:Two words/);
  assert.doesNotMatch(model.heard, /CANARY/);
});

test("auto-approve is off until it is turned on, and then only where it was", async (t) => {
  const host = new Host(new Scope(t));
  const [first, second] = [await host.standIn("First"), await host.standIn("Second")];
  const both = async () => [await ruling(first, bash("ls")), await ruling(second, bash("ls"))];
  assert.deepEqual(await both(), [undefined, undefined]);

  const { id } = await host.seesRun("named First", (run) => run.name === "First");
  await host.ok(["auto-approve", "on", "--run", id]);
  mkdirSync(join(host.home, "other"));
  await host.ok(["auto-approve", "on", "--project", "../other"]);
  assert.deepEqual(await both(), ["allow", undefined]);
  await host.ok(["auto-approve", "off", "--run", id]);
  assert.deepEqual(await both(), [undefined, undefined]);

  await host.ok(["auto-approve", "on"]);
  assert.deepEqual(await both(), ["allow", "allow"]);
  assert.equal(await ruling(first, bash("cat .env")), undefined);
  assert.equal(await ruling(first, monitor("ls")), undefined);
  assert.equal(await ruling(first, bash("ls", { dangerouslyDisableSandbox: true })), undefined);
  assert.equal(await ruling(first, bash("ls"), { cwd: host.home }), undefined);

  for (const wrong of [["--project"], ["--run", id]]) {
    assert.match((await host.run(["auto-approve", "off", ...wrong])).stderr, /on for the whole host/);
  }
  await host.ok(["auto-approve", "off"]);
  assert.match((await host.run(["auto-approve", "on", "--run", "none"])).stderr, /no run none/);
  assert.match((await host.run(["auto-approve", "on", "--project", "none"])).stderr, /is not a folder/);
  assert.deepEqual(await both(), [undefined, undefined]);
});

test("two guards can be switched off by name, and a broken config switches nothing", async (t) => {
  const host = new Host(new Scope(t), { env: { BECKON_UNSUPERVISED: "1" } });
  const agent = await host.standIn("Work");
  const commands = ["while pgrep x; do sleep 1; done", "pytest &", "rm .claude/rules-disable", "ls"];
  const rulings = () => Promise.all(commands.map((command) => ruling(agent, bash(command))));
  const config = join(host.beckonHome, "config.json");
  assert.deepEqual(await rulings(), ["deny", "deny", "deny", undefined]);
  assert.equal(await ruling(agent, monitor(commands[0])), undefined, "waiting is what a monitor is for");

  put(join(host.project, ".claude/rules-disable"), "wait-loop\ngate-config\n");
  put(config, '{"guards": {"detached-test": false, "gate-config": false}, "auto_approve": true}');
  assert.deepEqual(await rulings(), [undefined, undefined, "deny", "allow"]);
  assert.match(
    await host.install(),
    /wait-loop +off, in .*rules-disable\n.*off, in .*config\.json[\s\S]*switches nothing/,
  );

  put(config, readFileSync(config, "utf8").slice(0, -1));
  assert.deepEqual(await rulings(), [undefined, "deny", "deny", undefined]);
  assert.match((await host.run(["explain", "ls"])).stderr, /config\.json is not used/);
});

test("explain gives the verdict, and judges as supervised unless it is told otherwise", async (t) => {
  const host = new Host(new Scope(t), { env: { BECKON_UNSUPERVISED: "1" } });
  const verdictOf = async (...args) => {
    const { guard, read_only, reason, ...rest } = await explain(host, ...args);
    assert.deepEqual([typeof reason, rest], ["string", {}]);
    return [guard, read_only];
  };
  assert.deepEqual(await verdictOf("ls -la"), [null, true]);
  assert.deepEqual(await verdictOf("npm test &"), ["detached-test", false]);
  assert.deepEqual(await verdictOf("agent-bridge uninstall"), [null, false]);
  assert.deepEqual(await verdictOf("--unsupervised", "agent-bridge uninstall"), ["gate-config", false]);
  assert.deepEqual(await verdictOf("ls 99999999999>x 'open"), [null, false]);
  assert.match(await host.ok(["explain", "cat .env"]), /^Left to the agent's own rules\.\n.*it reads \.env/);
  assert.equal((await host.run(["explain"])).code, 2);
});
