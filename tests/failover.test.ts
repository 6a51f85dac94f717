// PostgreSQL fails over to a streaming copy that lags, and nothing that the relay had confirmed is lost.

import assert from "node:assert/strict";
import { test } from "node:test";
import { markRun } from "../web/src/client/marks.ts";
import { Device } from "./harness/device.ts";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { relayCommand } from "./harness/operator.ts";
import { startPostgres } from "./harness/postgres.ts";
import { PushService } from "./harness/push.ts";
import { Relay } from "./harness/relay.ts";
import { Scope } from "./harness/scope.ts";
import { until } from "./harness/wait.ts";

test("a failover to a lagging copy loses nothing", async (t) => {
  const scope = new Scope(t);
  const [push, database] = [await PushService.start(scope), await startPostgres(scope)];
  const toEmptyCopy = await database.laggingCopy();
  const relay = await Relay.start(scope, { push, database });
  const host = new Host(scope);
  const phone = await Device.pair(scope, push, await host.init(await relay.initLink()));
  const { api } = phone.client;
  const isAnswered = async (agent, command) => {
    const hook = await agent.block(bash(command));
    const isIt = ({ ask }) => ask.includes(command);
    const run = await phone.sees(agent.name, `asking for ${command}`, ({ card }) => card.requests.some(isIt));
    const request = run.card.requests.find(isIt);
    await phone.isPagedFor(request.id);
    await phone.allow({ ...request, run, shown: request.ask });
    await hook.exited();
  };
  const hasRecords = (...commands) =>
    until("the records are there", async () => {
      const titles = new Set((await phone.records(commands.length)).map(({ title }) => title));
      return commands.every((command) => titles.has(`Bash: ${command}`));
    });
  const positions = () => database.query("SELECT count(*), max(position) + 1 FROM entries");

  await t.test("the relay's memory refills a copy that lacks the fleet itself, and its tables", async () => {
    await phone.subscribe();
    await isAnswered(await host.standIn("First"), "make first");
    await hasRecords("make first");
    await host.ok(["run", "--id", "finished", "--", "true"]);
    await markRun(phone.client, await phone.seesState("finished", "done"), { locked: true });
    await phone.sees("finished", "locked", ({ note }) => note?.locked);
    const paging = await api.call("PUT", "paging", {
      ...(await api.call("GET", "paging")),
      remind_minutes: 77,
    });
    const { vapid_key } = await api.request("GET", "info");
    const openLink = await host.invite("device");
    // Neither member is there to send anything again.
    await host.ok(["daemon", "stop"]);
    phone.client.stop();

    await toEmptyCopy();
    await relay.process.prints(/the database is refilled/);
    await relay.kill();
    await relay.resume();
    assert.doesNotMatch(relay.process.output, /agent-bridge init/);
    assert.equal((await api.request("GET", "info")).vapid_key, vapid_key);
    assert.deepEqual(await api.call("GET", "paging"), paging);
    assert.equal(await api.call("GET", "push"), phone.subscription.endpoint);
    assert.equal(await database.query("SELECT count(*) FROM marks JOIN runs ON runs.id = marks.run"), "1");
    await hasRecords("make first");
    phone.client.start();
    await phone.isLive();
    await Device.pair(scope, push, openLink);
    assert.equal(await database.query("SELECT count(*) FROM link_keys"), "0");
  });

  await t.test("members refill it where the relay dies too, and the next invite follows on", async () => {
    const agent = await host.standIn("Second");
    const failOver = await database.laggingCopy();
    await host.invite("host");
    await isAnswered(agent, "make second");
    await hasRecords("make first", "make second");
    const before = await positions();

    await relay.kill();
    await failOver();
    assert.notEqual(await positions(), before);
    await relay.resume();
    await until("the roster is whole", async () => (await positions()) === before);
    await hasRecords("make first", "make second");

    await host.invite("host");
    await relay.restart();
    await isAnswered(agent, "make third");
    assert.equal(await (await fetch(`${relay.url}/healthz`)).text(), "ok\n");
    const backup = await relayCommand(scope, ["backup", "-", "--database-url", database.url]).exited();
    assert.deepEqual([backup.code, backup.stderr], [0, ""]);
  });
});
