// What `doctor` knows beyond the way to the relay, and the report that it prints for a bug.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe, test } from "node:test";
import { put } from "./harness/agent.ts";
import type { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { LoneHost } from "./harness/runs.ts";
import { until } from "./harness/wait.ts";
import { Webhook } from "./harness/webhook.ts";
import { World } from "./harness/world.ts";

const TOKEN = `ghp_${"a1B2".repeat(9)}`;

const doctor = async (host: Host, ...args: string[]) => (await host.run(["doctor", ...args])).stdout;
const doctorSays = (host: Host, words: RegExp) =>
  until(`doctor says ${words}`, async () => words.test(await doctor(host)), { seen: () => doctor(host) });

describe("doctor", { concurrency: 3 }, () => {
  test("says when each agent's hook last ran", async (t) => {
    const host = new LoneHost(t);
    await host.install();
    assert.match(await doctor(host), /last hook +claude never/);
    await host.standIn("Go");
    await doctorSays(host, /last hook +claude at \d{4}-\d\d-\d\dT/);
  });

  test("warns of refused pushes, and of another host that is out of contact", async (t) => {
    const world = await World.start(t);
    const [{ host }, device] = [world, await world.device()];
    await device.subscribe();
    await doctorSays(host, /ok +push +1 device/);
    device.subscription.failWith = 403;
    await (await host.standIn("Go")).block(bash("make deploy"));
    await doctorSays(host, /warning +push .*refuses.*Settings/);

    const other = new LoneHost(t);
    await other.join(await host.invite("host"));
    await until("the other host is connected", async () => (await other.status()).relay.connected);
    await until("no host is missed", async () => !(await doctor(host)).includes("out of contact"));
    await other.run(["daemon", "stop"]);
    await doctorSays(host, /warning +hosts +1 other host is out of contact, since 20/);
  });

  test("reports versions, checks, settings, runs and the log, and nothing private", async (t) => {
    const world = await World.start(t, { host: { project: "private-project" } });
    const { host } = world;
    const webhook = await Webhook.start(host.scope);
    webhook.status = 503;
    const page_url = webhook.url.replace("//", "//me:private-password@");
    put(join(host.beckonHome, "config.json"), { page_url, auto_approve: { projects: [host.project] } });
    await host.run(["daemon", "stop"]);
    await (await host.standIn("A private prompt")).block(bash(`private-command --token ${TOKEN}`));
    const script = `echo private-output ${TOKEN}; exit 3`;
    await host.run(["run", "--id", "job", "--worker", "--", "sh", "-c", script]);
    await until("the webhook has failed", () => webhook.requests.length >= 2);
    put(join(host.home, "bin/codex"), "#!/bin/sh\necho private-banner codex-cli 0.177.3\n");
    chmodSync(join(host.home, "bin/codex"), 0o755);
    const env = {
      PATH: [join(host.home, "bin"), "/usr/bin", "/bin"].join(delimiter),
      BECKON_RECOVERY_KEY: host.recoveryKey,
      FLEET_PAGE_URL: page_url,
    };

    const { stdout } = await host.run(["doctor", "--report"], { env });
    for (const wanted of [
      /^agent-bridge: \d/m,
      /^daemon: \d/m,
      /^codex: 0\.177\.3$/m,
      /^system: Linux /m,
      /ok +relay +version \d/,
      /^page_url: set$/m,
      /BECKON_RECOVERY_KEY/,
      /\(Claude Code\) blocked since .*a permission/,
      /done since .*exit code 3/,
      /working -> blocked/,
    ]) {
      assert.match(stdout, wanted);
    }
    for (const secret of ["private", "a-secret-topic", "://", TOKEN, host.recoveryKey, host.home]) {
      assert.ok(!stdout.includes(secret), `${secret} is in:\n${stdout}`);
    }
  });

  test("reports on a daemon that hangs, and on one that has died", async (t) => {
    const host = new LoneHost(t, { env: { PATH: "/usr/bin:/bin" } });
    await host.startDaemon();
    await host.wrap("job", "exit 3").exited();
    await host.seesState("job", "done");
    const { pid } = await host.status();
    process.kill(pid, "SIGSTOP");
    const hung = await host.run(["doctor", "--report"]).finally(() => process.kill(pid, "SIGCONT"));
    assert.equal(hung.code, 1);
    assert.match(hung.stdout, /daemon: does not answer.*FAILED +daemon.*working -> done/s);

    await host.killDaemon();
    assert.match(await doctor(host, "--report"), /none was running.*working -> done/s);
  });
});
