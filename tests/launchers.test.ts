// What a device can start on a host, and what it cannot. The agent is a script that notes how it was started.
import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { launchersOf } from "../web/src/client/reading.ts";
import { NO_RUN } from "../web/src/wire/index.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device("--steer");

const nameOf = (test) => test.name.slice(0, 20).trim();

async function hostWithLauncher(t) {
  const host = await world.addHost(t, { config: { steer: true } });
  host.commitFirst({ "a.txt": "a\n" });
  const script = join(host.home, "claude");
  writeFileSync(
    script,
    `#!/bin/sh\nfor last; do :; done\nprintf '%s\\0' "$last" "$KEPT" > seen.tmp\nmv seen.tmp seen\nexec sleep 600\n`,
  );
  chmodSync(script, 0o755);
  await host.addLauncher("claude", { command: [script], env: { ...host.env, KEPT: "a b" } });
  await host.standIn(nameOf(t));
  const run = await device.seesState(nameOf(t), "working");
  const start = async (fields, by = device) => {
    const { nonce } = await launchersOf(device.client, run.host);
    const act = {
      type: "start",
      nonce,
      launcher: "project-claude",
      prompt: "Go",
      worktree: false,
      ...fields,
    };
    return by.client.order({ host: run.host, id: NO_RUN }, act);
  };
  return { host, run, start };
}

const seenIn = async (folder) =>
  (await until("the agent has started", () => readFileSync(join(folder, "seen"), "utf8"))).split("\0", 2);

describe("a launcher", { concurrency: 2 }, () => {
  test("gives the prompt as one word of text", async (t) => {
    const { host, start } = await hostWithLauncher(t);
    const prompt = "--dangerously-skip-permissions $(touch ran) `touch ran` #{pane_id} '\"\n; touch ran;";
    assert.deepEqual(await start({ prompt }), { type: "done" });
    assert.deepEqual(await seenIn(host.project), [`Message: ${prompt}`, "a b"]);
    assert.equal(host.has("ran"), false);
  });

  test("starts in a new worktree, which the project's status does not show", async (t) => {
    const { host, start } = await hostWithLauncher(t);
    assert.deepEqual(await start({ worktree: true, prompt: "update" }), { type: "done" });
    const [, folder, branch] = host.git("worktree", "list").match(/\n(\S+) +\w+ \[(.*)\]/);
    assert.match(branch, /^beckon\/project-claude-/);
    assert.equal((await seenIn(folder))[0], "Message: update");
    assert.equal(host.git("status", "--short"), "");
  });

  test("takes the device's grant, the host's consent and a fresh order, and starts eight runs at most", async (t) => {
    const { host, run, start } = await hostWithLauncher(t);
    const refuses = async (verdict, why) => assert.match(JSON.stringify(await verdict), why);
    for (const flags of [[], ["--role", "viewer"]]) {
      const other = await world.device(...flags);
      await other.seesState(nameOf(t), "working");
      await refuses(start({}, other), /"refused".*(role|grant|steer)/);
    }
    await refuses(start({ launcher: "../other" }), /no longer has that launcher/);
    await refuses(start({ prompt: " " }), /"refused"/);
    const { nonce } = await launchersOf(device.client, run.host);
    for (let count = 0; count < 8; count++) assert.deepEqual(await start({}), { type: "done" });
    await refuses(start({ nonce }), /moved on/);
    await refuses(start({}), /8 runs that devices started/);
    await host.ok(["steer", "off"]);
    await assert.rejects(launchersOf(device.client, run.host), /steer on/);
  });

  test("must cover the folder of a run that is resumed", async (t) => {
    const { host } = await hostWithLauncher(t);
    await host.ok(["launcher", "remove", "project-claude"]);
    mkdirSync(join(host.project, "sub"));
    await host.ok(["launcher", "add", "Claude", "sub", "--", join(host.home, "claude")]);
    const agent = await host.standIn("Uncovered");
    await agent.report("SessionEnd", { reason: "prompt_input_exit" });
    await agent.process.end();
    const run = await device.seesState("Uncovered", "done");
    const verdict = await device.client.order(run, { type: "resume", nonce: run.card.nonce });
    assert.match(JSON.stringify(verdict), /no launcher covers its folder.*agent-bridge launcher add claude/);
  });

  test("is refused with the cause and the fix, and the others stay", async (t) => {
    const { host } = await hostWithLauncher(t);
    const script = ["--", join(host.home, "claude")];
    for (const [words, why] of [
      [["add", "claude", "missing", ...script], /missing is no folder/],
      [["add", "claude", "--", "/no/such"], /not on this shell's PATH/],
      [["add", "claude", "--name", "a b", ...script], /name is up to 40/],
      [["add", "claude", "--env", "A=1", ...script], /name alone/],
      [["add", "codex", "--name", "project-claude", ...script], /another launcher is called/],
      [["remove", "other"], /launcher list/],
      [["attach"], /no run that a device started/],
    ]) {
      const { code, stderr } = await host.spawn(["launcher", ...words]).exited();
      assert.notEqual(code, 0);
      assert.match(stderr, why);
    }
    const file = join(host.beckonHome, "launchers.json");
    writeFileSync(file, `\ufeff// Mine\n${readFileSync(file, "utf8")}`.replaceAll("\n", "\r\n"));
    const { stdout } = await host.spawn(["launcher", "list", "--json"]).exited();
    assert.deepEqual(
      JSON.parse(stdout).launchers.map(({ name }) => name),
      ["project-claude"],
    );
    assert.doesNotMatch(stdout, /a b/);
  });
});
