// What a host keeps and gives away: records before approvals, its settings after a slip, its daemon's variables.
import assert from "node:assert/strict";
import { chmodSync, existsSync, readdirSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { put } from "./harness/agent.ts";
import { FILLABLE, fillDisk } from "./harness/disk.ts";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

/** What the hook tells the agent before a command runs: "allow", "deny" or nothing. */
async function ruling(agent, command) {
  const { stdout } = await agent.hook("PreToolUse", { tool_name: "Bash", tool_input: { command } }).exited();
  return stdout ? JSON.parse(stdout).hookSpecificOutput.permissionDecision : undefined;
}

describe("a host", { concurrency: 2 }, () => {
  test("allows nothing before its record is safe, and records no pass that it did not give", async (t) => {
    const world = await World.start(t, {
      double: true,
      host: { enter: FILLABLE, config: { auto_approve: true } },
    });
    const { host, double } = world;
    const device = await world.device();
    const agent = await host.standIn("Look around");
    const { pid } = await host.status();

    process.kill(pid, "SIGSTOP");
    const whileHung = await ruling(agent, "ls hung").finally(() => process.kill(pid, "SIGCONT"));
    assert.equal(whileHung, undefined);

    const held = [];
    double.tamper = (message) =>
      message.toRelay && JSON.parse(message.text).type === "record" ? void held.push(message) : message.text;
    assert.equal(await ruling(agent, "ls well"), "allow");
    assert.equal(readdirSync(join(host.beckonHome, "outbox")).length, 1);

    const hook = await agent.block(bash("make deploy"));
    const request = await device.request("Look around");
    fillDisk(pid);
    assert.equal(await ruling(agent, "ls full"), undefined);
    await device.allow(request);
    await until("both records are on their way", () => held.length >= 2);
    assert.match((await host.status()).warnings.join(), /audit records will not survive/);
    assert.equal(hook.result, undefined);

    double.beHonest();
    assert.deepEqual(await decisionOf(hook), { behavior: "allow" });
    const recorded = JSON.stringify(await device.records(2));
    assert.deepEqual(
      ["ls well", "make deploy", "ls hung", "ls full"].map((command) => recorded.includes(command)),
      [true, true, false, false],
    );
  });

  test("stays unsupervised after a slip in config.json, and says what the slip is", async (t) => {
    const host = new Host(new Scope(t));
    const agent = await host.standIn("Work");
    const optOut = "echo wait-loop > .claude/rules-disable";
    assert.equal(await ruling(agent, optOut), undefined);

    for (const [text, cause] of [
      ['{\n"unsupervised": true,\n"steer": ture}', /config\.json is not used: .*line 3/],
      ['{"unsupervised": true, "tick_seconds": "60"}', /"tick_seconds" on line 1/],
      ['{"unsupervized": true}', /"unsupervized" in .* slip for "unsupervised"/],
    ]) {
      put(join(host.beckonHome, "config.json"), text);
      assert.equal(await ruling(agent, optOut), "deny");
      assert.match(await host.ok(["status"]), cause);
    }
    assert.match((await host.run(["doctor"])).stdout, /"unsupervized" in/);
  });

  test("gives its daemon the variables that it needs, and none of an agent's secrets", async (t) => {
    const needed = {
      HTTPS_PROXY: "http://127.0.0.1:1",
      BECKON_LOG: "debug",
      TZ: "UTC",
      TYPESAFE_API_KEY: "made-up",
    };
    const secrets = { AWS_SECRET_ACCESS_KEY: "a", GITHUB_TOKEN: "b", DB: "c", BECKON_DATABASE_URL: "d" };
    const host = new Host(new Scope(t), { env: { ...needed, ...secrets, SSL_CERT_FILE: "ca.pem" } });
    await host.standIn("Work");

    const entries = readFileSync(`/proc/${(await host.status()).pid}/environ`, "utf8").split("\0");
    const { PATH, HOME, LANG, BECKON_HOME } = host.env;
    const kept = { ...needed, PATH, HOME, LANG, BECKON_HOME, SSL_CERT_FILE: join(host.project, "ca.pem") };
    const expected = Object.entries(kept).map(([name, value]) => `${name}=${value}`);
    assert.deepEqual(entries.filter(Boolean).sort(), expected.sort());
  });

  test("deletes its old run folders, and not a project's", async (t) => {
    const host = new Host(new Scope(t), { config: {} });
    const folders = [join(host.beckonHome, "runs/old"), join(host.project, "fleet/watch/runs/old")];
    const longAgo = new Date(Date.now() - 31 * 24 * 3600 * 1000);
    for (const folder of folders) {
      put(join(folder, "status.json"), { state: "done" });
      utimesSync(join(folder, "status.json"), longAgo, longAgo);
    }
    await host.ok(["run", "--", "true"]);
    await host.startDaemon();
    await until("the daemon has swept", () => existsSync(join(host.beckonHome, "retention.json")));
    assert.deepEqual(
      folders.map((folder) => existsSync(folder)),
      [false, true],
    );
  });

  test("refuses a folder that anyone can write to, with the fix", async (t) => {
    const host = new Host(new Scope(t), { config: { auto_approve: true } });
    const agent = await host.standIn("Work");
    assert.equal(await ruling(agent, "ls"), "allow");

    chmodSync(host.beckonHome, 0o707);
    assert.equal(await ruling(agent, "ls"), undefined);
    assert.match((await host.run(["status"])).stderr, /can write to it; .*chmod 700 /);
    const log = () => readFileSync(join(host.beckonHome, "daemon.log"), "utf8");
    await until("the daemon warns too", () => log().includes("no run reports"));
    chmodSync(host.beckonHome, 0o700);
    assert.equal(await ruling(agent, "ls"), "allow");
  });
});
