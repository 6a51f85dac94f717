// Never in the agent's way: whatever part of Beckon is dead, the terminal works and nothing is allowed.
import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { BIN_DIR, isRunning } from "./harness/process.ts";
import { Relay } from "./harness/relay.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

/** No at the first dialog and Yes at the second, each with the effect that it has without Beckon. */
async function keyboardStillDecides(host, claude) {
  await claude.choose("No");
  await claude.shows("Interrupted");
  await claude.prompt("Make the second file", bash("touch second.txt"));
  await claude.choose("Yes");
  await claude.shows("Done.");
  assert.deepEqual([host.has("first.txt"), host.has("second.txt")], [false, true]);
  assert.doesNotMatch(await claude.screen(), /hook error/i);
}

test("with the relay down, the agent behaves as without Beckon", async (t) => {
  const { relay, host } = await World.start(t);
  await relay.kill();

  const claude = await host.claude();
  await claude.prompt("Make the first file", bash("touch first.txt"));
  await host.seesRun("that is blocked", (run) => run.state === "blocked");
  await keyboardStillDecides(host, claude);
});

test("with the daemon killed during a prompt, the agent behaves as without Beckon", async (t) => {
  const { host } = await World.start(t);
  const claude = await host.claude();
  await claude.prompt("Make the first file", bash("touch first.txt"));
  await host.seesRun("that is blocked", (run) => run.state === "blocked");

  await host.killDaemon();
  await keyboardStillDecides(host, claude);
});

test("synced settings are harmless on a machine without Beckon", async (t) => {
  const host = new Host(new Scope(t));
  await host.install();
  const settings = join(host.home, ".claude", "settings.json");
  writeFileSync(settings, readFileSync(settings, "utf8").replaceAll(BIN_DIR, "/not/installed"));

  const claude = await host.claude({ env: { PATH: "/usr/bin:/bin" } });
  await claude.prompt("Make the first file", bash("touch first.txt"));
  await keyboardStillDecides(host, claude);
  assert.deepEqual(await host.runs(), []);
});

test("garbage on the hook's stdin says nothing to the agent, and the next run is still seen", async (t) => {
  const host = new Host(new Scope(t));
  const garbage = [
    "",
    "not json",
    "null",
    '{"hook_event_name":"PermissionRequest"',
    '{"hook_event_name":"PermissionRequest","session_id":7,"tool_input":"x"}',
    '{"hook_event_name":"NextYearsEvent","session_id":"s","cwd":"/","novel":{}}',
    "[".repeat(200_000),
    Buffer.from([0xff, 0xfe, 0x00, 0x80]),
    Buffer.alloc(40 * 1024 * 1024, "x"),
  ];
  for (const input of garbage) {
    const { code, stdout } = await host.run(["hook", "claude"], { input });
    assert.deepEqual([code, stdout], [0, ""], String(input).slice(0, 80));
  }
  for (const args of [["hook"], ["hook", "next-years-agent"], ["hook", "claude", "--next-years-flag"]]) {
    const { code, stdout } = await host.run(args, { input: "{}" });
    assert.deepEqual([code, stdout], [0, ""], args.join(" "));
  }

  await host.standIn("After the garbage");
  await host.seesRun("that is working", (run) => run.state === "working");
});

test("a hook takes no answer from a folder that other users can write to", async (t) => {
  const host = new Host(new Scope(t));
  const agent = await host.standIn("In a shared folder");
  await host.ok(["daemon", "stop"]);
  const allow = { answer: { type: "allow", rule: null } };
  const squatter = createServer((peer) =>
    peer
      .on("error", () => {})
      .resume()
      .write(`"taken"\n${JSON.stringify(allow)}\n`),
  );
  await once(squatter.listen(join(host.beckonHome, "daemon.sock")), "listening");

  try {
    assert.deepEqual(await decisionOf(await agent.block(bash("make deploy"))), { behavior: "allow" });
    chmodSync(host.beckonHome, 0o777);
    assert.equal(await decisionOf(await agent.block(bash("make deploy"))), undefined);
    assert.match((await host.run(["status"])).stderr, /another user owns it or can write to it/);
  } finally {
    squatter.close();
  }
});

test("twenty hooks that start at once all reach one daemon", async (t) => {
  const host = new Host(new Scope(t));
  await Promise.all(Array.from({ length: 20 }, (_, n) => host.standIn(`Task ${n}`)));

  assert.equal((await host.runs()).filter((run) => run.state === "working").length, 20);
});

test("a daemon whose folder is replaced ends, and leaves the new one's socket alone", async (t) => {
  const host = new Host(new Scope(t));
  for (const signals of [["SIGTERM", "SIGCONT"], ["SIGCONT"]]) {
    const old = await host.status();
    process.kill(old.pid, "SIGSTOP");
    let fresh = {};
    try {
      rmSync(host.beckonHome, { recursive: true });
      fresh = await host.status();
    } finally {
      for (const signal of signals) process.kill(old.pid, signal);
    }
    await until("the old daemon has ended", () => !isRunning(old.pid));
    assert.equal((await host.status()).pid, fresh.pid);
  }
});

test("a host whose counter file is damaged still reports", async (t) => {
  const world = await World.start(t);
  const { host } = world;
  await host.ok(["daemon", "stop"]);
  writeFileSync(join(host.beckonHome, "counter.json"), `{"version":1,"content":${2n ** 64n - 1n}}`);
  const device = await world.device();
  await (await host.standIn("Ship it")).block(bash("make release"));
  await device.request("Ship it");
});

test("a request whose hook has ended says so and can no longer be allowed", async (t) => {
  const world = await World.start(t);
  const device = await world.device();
  const agent = await world.host.standIn("Outlive the hook");
  const hook = await agent.block(bash("make deploy"));
  const request = await device.request(agent.name);

  await hook.end("SIGKILL");
  await device.sees(agent.name, "with no buttons", (run) => run.card.requests[0].terminal_only);
  assert.notEqual((await device.allow(request)).type, "done");
});

for (const [database, postgres] of [
  ["SQLite", false],
  ["PostgreSQL", true],
]) {
  test(`a block raised while the relay is down is paged once when it returns (${database})`, async (t) => {
    const world = await World.start(t, { postgres });
    const device = await world.device();
    await device.subscribe();
    await world.relay.stop();

    const agent = await world.host.standIn("Raised in the dark");
    const hook = await agent.block(bash("make deploy"));
    await world.host.seesRun("that is blocked", (run) => run.state === "blocked");
    await world.relay.resume();
    await device.subscription.next();

    await device.allow(await device.request(agent.name));
    assert.deepEqual(await decisionOf(hook), { behavior: "allow" });
    assert.equal(await alertsPagedBeforeNext(world, device), 1);
  });

  test(`a relay killed with a request open loses nothing and does not page again (${database})`, async (t) => {
    const world = await World.start(t, { postgres });
    const device = await world.device();
    await device.subscribe();
    const agent = await world.host.standIn("Open across a restart");
    const hook = await agent.block(bash("make deploy"));
    const before = await device.request(agent.name);
    await device.seesPageAccepted();

    await world.relay.kill();
    await device.losesRelay();
    await world.relay.resume();
    const request = await device.request(agent.name);
    assert.equal(request.id, before.id);
    assert.equal(await alertsPagedBeforeNext(world, device), 1);

    await device.allow(request);
    assert.deepEqual(await decisionOf(hook), { behavior: "allow" });
    const [record] = await device.records(1);
    assert.match(record.title, /make deploy/);
  });
}

test("two relays whose database stalls as a page falls due send it once", async (t) => {
  const world = await World.start(t, { postgres: true });
  const { scope, push, database } = world;
  await Relay.start(scope, { push, database, publicUrl: world.relay.url });
  const device = await world.device();
  await device.subscribe();
  const select = async (sql) => (await database.psql(sql).exited()).stdout.trim();
  const claim = () => select("SELECT expires FROM claims WHERE expires > 0");

  // A claim of the test's own keeps the page back until the table is locked.
  await select(`INSERT INTO claims SELECT fleet, id, ${Date.now() + 60_000} FROM devices`);
  await (await world.host.standIn("Stalled")).block(bash("make deploy"));
  await until("the page is stored", () => select("SELECT id FROM pages WHERE cause = 'alert'"));
  const stall = database.psql("BEGIN", "LOCK TABLE pages", "SELECT pg_sleep(120)");
  await until("it is locked", () => select("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"));
  await select("DELETE FROM claims");
  const first = await until("a relay claims the page", claim);
  await until("it is claimed anew", async () => ![first, ""].includes(await claim()));
  await select("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
  await stall.exited();

  await device.subscription.next();
  assert.equal(await alertsPagedBeforeNext(world, device), 1);
});

test("a block that cannot be delivered says so in the agent's own terminal, and in status", async (t) => {
  const world = await World.start(t);
  await world.relay.stop();
  await until("status warns", async () => /blocks cannot be delivered/.test(await world.host.ok(["status"])));
  const claude = await world.host.claude();
  await claude.prompt("Nobody hears this", bash("touch unheard.txt"));
  await claude.shows("Beckon cannot page you");
  await until("the terminal's bell rings", () => claude.hasRung());
});

/** Raises one more block and waits for its page: by then, any page still owed for an older one has gone out. */
async function alertsPagedBeforeNext(world, device) {
  const agent = await world.host.standIn("The next block");
  await agent.block(bash("make next"));
  const { id } = await device.request(agent.name);
  const paged = await device.isPagedFor(id);
  return paged.filter((alert) => alert !== id).length;
}
