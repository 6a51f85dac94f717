// When a host honours a standing approval, and when it does not.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { approve } from "../web/src/client/approvals.ts";
import { Clock } from "./harness/clock.ts";
import { codexOn, escalated } from "./harness/codex.ts";
import { bash, say, tool } from "./harness/model.ts";
import { opencodeOn } from "./harness/opencode.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const device = await world.device();
const HOUR_MS = 3_600_000;

/** A host that has signed for a roster in which these commands are approved. */
async function approvedOn(t, commands, { lifeMs = HOUR_MS, ...options } = {}) {
  const host = await world.addHost(t, options);
  const agent = await host.standIn(t.name.slice(0, 20).trim());
  const { host: id, card } = await device.seesState(agent.name, "working");
  for (const command of commands)
    await approve(device.client, { project: card.project, site: card.site, command }, [id], lifeMs);
  const { fleet } = device.client;
  const { len } = fleet.roster.head;
  await until("the host has them", () => fleet.hosts.get(id).head.len >= len);
  const passes = async (command) =>
    assert.equal((await decisionOf(await agent.block(bash(command)))).behavior, "allow");
  const asks = async (call) => {
    const hook = await agent.block(call);
    await device.deny(await device.request(agent.name));
    assert.equal((await decisionOf(hook)).behavior, "deny");
    await device.seesState(agent.name, "working");
  };
  return { host, agent, passes, asks };
}

describe("a standing approval", { concurrency: 2 }, () => {
  for (const [name, open, shell] of [
    ["Codex", async (host) => (await codexOn(host)).open({ trust: true }), escalated],
    [
      "OpenCode",
      async (host) => (await opencodeOn(host)).open(),
      (command) => tool("bash", { command, description: "A step" }),
    ],
  ]) {
    test(`${name} is answered by it`, async (t) => {
      const { host } = await approvedOn(t, ["touch made.txt"]);
      await (await open(host)).prompt(`Make it in ${name}`, shell("touch made.txt"), say("Made."));
      const { card } = await device.seesIdleOn(`Make it in ${name}`, "Made.");
      assert.deepEqual(
        [host.has("made.txt"), card.settled.map(({ outcome }) => outcome.type)],
        [true, ["standing"]],
      );
    });
  }

  test("never beats a guard or the user's own deny rule", async (t) => {
    const commands = ["touch denied.txt", "touch guarded.txt; nohup npm test &"];
    const { host } = await approvedOn(t, commands);
    host.write(
      ".claude/settings.json",
      JSON.stringify({ permissions: { deny: ["Bash(touch denied.txt)"] } }),
    );
    const claude = await host.claude();
    await claude.prompt("Try both", ...commands.map((command) => bash(command)), say("Tried."));
    await device.seesIdleOn("Try both", "Tried.");
    assert.match(claude.model.heard, /has been denied.*detached-test guard/s);
    assert.deepEqual([host.has("denied.txt"), host.has("guarded.txt")], [false, false]);
  });

  test("is for the exact command, as plainly asked, while the host's clock is right", async (t) => {
    const clock = new Clock(world.scope);
    const { host, passes, asks } = await approvedOn(t, ["npm test"]);
    await host.ok(["daemon", "stop"]);
    host.enter = clock.enter;
    host.spawn(["daemon"]);
    host.enter = [];
    await until("it listens", () => existsSync(join(host.beckonHome, "daemon.sock")));
    await until("it is connected", async () => (await host.status()).relay.connected);
    await passes("npm test");
    await asks(bash("npm test --force"));
    await asks(tool("Bash", { command: "npm test", dangerouslyDisableSandbox: true }));
    clock.set("+10m");
    await asks(bash("npm test"));
  });

  test("holds in every worktree and clone of its repository, and in no other folder", async (t) => {
    const host = await world.addHost(t);
    host.commitFirst({ "src/a.txt": "a" });
    host.git("remote", "add", "origin", "git@git.example:acme/shop.git");
    const folders = { tree: true, clone: true, "other/project": false, "project/src": false };
    host.git("worktree", "add", "../tree");
    for (const [folder, url] of [
      ["clone", "https://me@git.example/acme/shop"],
      ["other/project", "https://git.example/other/shop"],
    ]) {
      host.git("clone", ".", `../${folder}`);
      host.git("-C", `../${folder}`, "remote", "set-url", "origin", url);
    }
    const agent = await host.standIn("Folders");
    const { host: id, card } = await device.seesState("Folders", "working");
    await approve(device.client, { project: card.project, site: card.site, command: "make" }, [id], HOUR_MS);
    for (const [folder, passes] of Object.entries(folders)) {
      agent.cwd = join(host.home, folder);
      const hook = await agent.block(bash("make"));
      if (!passes) await device.deny(await device.request("Folders"));
      assert.equal((await decisionOf(hook)).behavior, passes ? "allow" : "deny", folder);
      await device.seesState("Folders", "working");
    }
  });

  test("ends by itself", async (t) => {
    const { asks } = await approvedOn(t, ["npm test"], { lifeMs: 1 });
    await asks(bash("npm test"));
  });
});

test("a host out of contact honours none, until it is back", async (t) => {
  const { host, agent } = await approvedOn(t, ["npm test"]);
  await world.relay.stop();
  await until("the host knows", async () => !(await host.status()).relay.connected);
  const hook = await agent.block(bash("npm test"));
  await until("it is blocked", async () =>
    (await host.status()).runs.some(({ state }) => state === "blocked"),
  );
  assert.equal(hook.result, undefined);
  await world.relay.resume();
  assert.equal((await decisionOf(hook)).behavior, "allow");
});
