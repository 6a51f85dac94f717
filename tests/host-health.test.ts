// A host that cannot report or be answered says so, to whoever waits on it, in `status`, and to the app.
import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { after, describe, type TestContext, test } from "node:test";
import { Claude } from "./harness/claude.ts";
import type { Device } from "./harness/device.ts";
import { BRIDGE, Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { serve, via } from "./harness/network.ts";
import { findProgram, Process } from "./harness/process.ts";
import { logOf, logs } from "./harness/restart.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { later, until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const MIB = 1024 * 1024;
const NO_TERMINAL = { detached: true };

const world = await World.start({ after });
const device = await world.device();

async function joined(t: TestContext, link?: string): Promise<{ host: Host; id: string }> {
  const host = new Host(new Scope(t));
  const { host: id } = JSON.parse(
    await host.ok(["join", link ?? (await world.host.invite("host")), "--json"]),
  );
  return { host, id };
}

const warningsOn = (phone: Device, id: string): string[] => phone.client.fleet.hosts.get(id)?.warnings ?? [];

function warns(host: Host, pattern: RegExp) {
  const matches = async () => (await host.status()).warnings.some((line: string) => pattern.test(line));
  return until(`status warns of ${pattern}`, matches, { seen: () => host.ok(["status"]) });
}

async function isNamedEverywhere(host: Host, id: string, pattern: RegExp) {
  await warns(host, pattern);
  await until("the device is told", () => warningsOn(device, id).some((line) => pattern.test(line)));
  assert.match((await host.run(["doctor"])).stdout, pattern);
}

describe("a dead link gives no wait, and one line", { concurrency: 2 }, () => {
  const remove = (id: string) =>
    world.host.ok(["remove", id], { env: { BECKON_RECOVERY_KEY: world.host.recoveryKey } });
  const reusable = async (...args: string[]) => {
    const env = { BECKON_RECOVERY_KEY: world.host.recoveryKey };
    return JSON.parse(await world.host.ok(["invite", "host", "--reusable", "--json", ...args], { env }));
  };
  const LINKS: [RegExp, (t: TestContext) => Promise<{ host: Host; link?: string }>][] = [
    [
      /expired/,
      async (t) => {
        const { invite_url: url, expires } = await reusable("--expires", "1s");
        await until("the link has expired", () => Date.now() > expires);
        return { host: new Host(new Scope(t)), link: url };
      },
    ],
    [
      /revoked|removed/,
      async (t) => {
        const { invite_url: url, id } = await reusable();
        const { host } = await joined(t, url);
        await host.ok(["daemon", "stop"]);
        await remove(id);
        return { host, link: url };
      },
    ],
    [
      /was removed/,
      async (t) => {
        const { host, id } = await joined(t);
        await remove(id);
        return { host };
      },
    ],
  ];
  for (const [cause, prepare] of LINKS) {
    test(`to a worker and to ask: ${cause.source}`, async (t) => {
      const { host, link = "" } = await prepare(t);
      const oneLine = (stderr: string) => {
        assert.equal(stderr.match(/^agent-bridge: /gm)?.length, 1, stderr);
        assert.match(stderr, cause);
      };
      host.env.BECKON_JOIN = link;
      const model = await host.model();
      const prompt = model.on("Release it", bash("touch released"));
      const wrap = [BRIDGE, "run", "--worker", "--"];
      oneLine((await Claude.print(host.scope, host, model, prompt, { wrap }).exited()).stderr);
      assert.ok(!host.has("released"));

      const { code, stderr } = await host.run(["ask", "Anyone?"], NO_TERMINAL);
      assert.equal(code, 1);
      oneLine(stderr);
    });
  }

  test("to a request that is open when its host is removed", async (t) => {
    const { host, id } = await joined(t);
    const hook = await (await host.standIn("Cut off")).block(bash("make deploy"));
    await device.request("Cut off");
    await remove(id);
    assert.equal(await decisionOf(hook), undefined);
  });

  test("and status warns a week before", async (t) => {
    const soon = await joined(t, (await reusable("--expires", "6d")).invite_url);
    const late = await joined(t, (await reusable("--expires", "8d")).invite_url);
    await warns(soon.host, /link that this host joined by expires within 6 days.*invite host --reusable/);
    assert.doesNotMatch(await late.host.ok(["status"]), /expires/);
  });
});

describe("a host", { concurrency: 2 }, () => {
  test("finishes connecting while workers keep starting", async (t) => {
    const scope = new Scope(t);
    let gate = Promise.resolve();
    let held = 0;
    const line = createServer(async (near) => {
      near.on("error", () => {});
      held++;
      await gate;
      const far = connect(Number(world.relay.address.split(":")[1]), "127.0.0.1");
      near.pipe(far.on("error", () => near.destroy())).pipe(near);
    });
    const url = `http://127.0.0.1:${await serve(scope, line)}`;
    const link = via(url, await world.host.invite("host", "--reusable"));
    const { host } = await joined(t, link);
    await host.ok(["daemon", "stop"]);
    const open = later();
    gate = open.promise.then(() => {});
    held = 0;

    const names = ["first", "second", "third"];
    for (const name of names) {
      host.spawn(["run", "--worker", "--id", name, "--", "sleep", "600"], { env: { BECKON_JOIN: link } });
      await host.seesRun(`named ${name}`, ({ id }) => id === name);
    }
    assert.equal(held, 1, "the first attempt is still the only one");
    open.resolve(undefined);
    for (const name of names) await device.seesState(name, "working");
  });

  test("takes up a membership that was repaired by hand", async (t) => {
    const { host, id } = await joined(t);
    const file = join(host.beckonHome, "membership.json");
    const whole = readFileSync(file);
    writeFileSync(file, "");
    await host.ok(["daemon", "restart"]);
    await warns(host, /membership.json is damaged/);
    await until("it is offline", () => !device.client.fleet.hosts.get(id)?.view.online);

    writeFileSync(file, whole);
    await until("it is back", () => device.client.fleet.hosts.get(id)?.view.online);
  });

  test("sends a refused card again, and says so until it is taken", async (t) => {
    const own = await World.start(t, { double: true });
    const { host, double } = own;
    const phone = await own.device();
    const agent = await host.standIn("Refused");
    const { id: run, host: id } = await phone.seesState("Refused", "working");
    double.tamper = ({ link, toRelay, text }) => {
      if (!toRelay || JSON.parse(text).type !== "report") return text;
      const problem = { code: "limit", message: "there is no room", head: null };
      link.toClient(JSON.stringify({ type: "refused", problem, run }));
    };
    await agent.block(bash("make deploy"));
    await warns(host, /relay refuses the card of one run.*there is no room/);
    await until("the device is told", () => warningsOn(phone, id).length === 1);

    double.beHonest();
    await phone.request("Refused");
    await until("the warning has gone", () => warningsOn(phone, id).length === 0);
  });

  test("tells the app of hooks that cannot run", async (t) => {
    const { host, id } = await joined(t);
    await host.install();
    const file = join(host.home, ".claude/settings.json");
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), disableAllHooks: true }));
    await isNamedEverywhere(host, id, /disableAllHooks/);
  });

  test("that was copied is named, and the copy calls no live agent gone", async (t) => {
    const { host, id } = await joined(t);
    await host.standIn("On the original");
    await device.seesState("On the original", "working");
    const copy = new Host(new Scope(t));
    const filter = (path: string) => !/daemon\.(sock|knock)$/.test(path);
    cpSync(host.beckonHome, copy.beckonHome, { recursive: true, filter });

    assert.deepEqual(await copy.runs(), []);
    const copied = /another machine has this host's keys.*join --replace/;
    await warns(copy, copied);
    await isNamedEverywhere(host, id, copied);
    assert.equal((await host.runs())[0].state, "working");
  });

  test("that is shared with another PID namespace is named, and calls no live agent gone", async (t) => {
    const { host, id } = await joined(t);
    const job = host.longJob();
    const payload = {
      session_id: "s",
      cwd: host.project,
      hook_event_name: "UserPromptSubmit",
      prompt: "Boxed",
    };
    host.write(
      "agent.sh",
      `echo '${JSON.stringify(payload)}' | CLAUDE_PID=$$ agent-bridge hook claude\n${job.command}`,
    );
    const box = [
      findProgram(["unshare"]),
      "--map-current-user",
      "--pid",
      "--fork",
      "--mount-proc",
      "--kill-child",
    ];
    const options = { cwd: host.project, env: host.env };
    new Process(host.scope, [...box, "sh", "agent.sh"], options);
    const worker = new Process(
      host.scope,
      [...box, BRIDGE, "run", "--id", "boxed", "--", "sh", "job.sh"],
      options,
    );
    await device.seesState("Boxed", "working");
    await device.seesState("boxed", "working");

    await isNamedEverywhere(host, id, /shares this host's folder.*BECKON_HOME of its own/);
    assert.deepEqual(
      (await host.runs()).map(({ state }) => state),
      ["working", "working"],
    );
    job.finish();
    await worker.exited();
    assert.deepEqual((await device.seesState("boxed", "done")).card.exit, { type: "code", code: 0 });
  });

  test("says why its pages reach nobody", async (t) => {
    const own = await World.start(t);
    const viewer = await own.device("--role", "viewer");
    await viewer.subscribe();
    await warns(own.host, /only viewers can be paged.*turn on notifications/);

    const owner = await own.device();
    await owner.subscribe();
    owner.subscription.failWith = 403;
    await (await own.host.standIn("Unheard")).block(bash("make deploy"));
    await warns(own.host, /push service refuses its pages.*Settings/);

    await owner.subscribe();
    for (const name of ["One", "Two", "Three"]) {
      await (await own.host.standIn(name)).block(bash("make deploy"));
      await owner.isPagedFor((await owner.request(name)).id);
    }
    await warns(own.host, /no device has confirmed its last pages.*open the app/);
  });
});

describe("a huge payload", { concurrency: 2 }, () => {
  const tasks = (count: number, bytes: number) =>
    Array.from({ length: count }, (_, n) => ({ id: `t${n}`, type: "shell", description: "x".repeat(bytes) }));
  const STOPS: [string, () => object][] = [
    ["a title of 5 MB", () => ({ session_title: `Huge${" ".repeat(5 * MIB)}` })],
    ["5 MB of background work", () => ({ background_tasks: tasks(1000, 5000) })],
    ["a message of 63 MB", () => ({ last_assistant_message: "a line\n".repeat((63 * MIB) / 8) })],
    ["63 MB of small values", () => ({ novel: Array(63 * 32 * 1024).fill("x".repeat(29)) })],
  ];
  for (const [what, fields] of STOPS) {
    test(`still ends the turn, in 256 MB of address space: ${what}`, async (t) => {
      const host = new Host(new Scope(t));
      const agent = await host.standIn("Huge");
      host.enter = [findProgram(["prlimit"]), `--as=${256 * MIB}`];
      await agent.report("Stop", fields());
      host.enter = [];
      await host.seesRun("that is idle", ({ state }) => state === "idle");
    });
  }

  test("is never approved in part", async (t) => {
    const host = new Host(new Scope(t));
    const agent = await host.standIn("Cut short");
    const call = { tool_name: "Bash", tool_input: { command: `ls${" ".repeat(9 * MIB)}; make deploy` } };
    assert.equal(await decisionOf(agent.hook("PermissionRequest", call)), undefined);
    const { requests } = await host.seesRun("that is blocked", ({ state }) => state === "blocked");
    assert.match(requests[0].title, /too large to show/);
  });
});

describe("the log", { concurrency: 2 }, () => {
  test("tells what happened across a crash, and holds no secret and no agent's text", async (t) => {
    const link = await world.host.invite("host");
    const host = new Host(new Scope(t), { env: { BECKON_LOG: "trace", BECKON_JOIN: link } });
    const token = `ghp_${"a1B2".repeat(9)}`;
    const agent = await host.standIn("Prompt-words");
    const hook = await agent.block(bash(`command-words --token ${token}`));
    await device.deny(await device.request(agent.name), "reason-words");
    await hook.exited();
    await agent.report("Stop", { last_assistant_message: "message-words" });
    await device.seesState(agent.name, "idle");
    await host.run(["hook", "claude"], { input: `{"broken-words ${token}` });
    await host.killDaemon();
    await host.startDaemon();

    const log = logOf(host);
    for (const line of log.trimEnd().split("\n")) {
      assert.match(line, /^\d{4}-\d\d-\d\dT[\d:.]+Z +(ERROR|WARN|INFO|DEBUG|TRACE) /);
    }
    assert.equal(log.match(/the daemon has started/g)?.length, 2);
    const { run } = (await host.runs())[0];
    assert.match(log, new RegExp(`INFO working -> blocked, by .+ run=${run}`));
    for (const said of [
      /connected to the relay/,
      /a device has answered/,
      /cannot read its payload/,
      /DEBUG a report/,
    ]) {
      assert.match(log, said);
    }
    const { seed } = JSON.parse(readFileSync(join(host.beckonHome, "membership.json"), "utf8"));
    for (const secret of ["-words", token, seed, link.split("#")[1]]) assert.ok(!log.includes(secret), log);
    assert.equal(statSync(join(host.beckonHome, "daemon.log")).mode & 0o777, 0o600);
  });

  test("is rotated when it is full, and made anew when it is deleted", async (t) => {
    const host = new Host(new Scope(t));
    await host.startDaemon();
    const file = join(host.beckonHome, "daemon.log");
    writeFileSync(file, "old\n".repeat(MIB / 2));
    await host.ok(["daemon", "restart"]);
    assert.equal(statSync(`${file}.1`).size, 2 * MIB);
    assert.match(logOf(host), /has stopped, by a command\n.*has started/);

    rmSync(file);
    await host.standIn("After the deletion");
    await logs(host, /working/);
  });

  test("takes its level from BECKON_LOG, and a wrong one is named", async (t) => {
    const host = new Host(new Scope(t));
    await host.ok(["status"], { env: { BECKON_LOG: " Error " } });
    assert.equal(logOf(host), "");

    const { code, stderr } = await host.run(["daemon", "restart"], { env: { BECKON_LOG: "loud" } });
    assert.equal(code, 0);
    for (const text of [stderr, logOf(host)])
      assert.match(text, /BECKON_LOG is "loud".*set it to off, error/);
  });
});
