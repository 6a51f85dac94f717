// What earlier versions stored still opens, and versions that cannot work together say which to upgrade.
import assert from "node:assert/strict";
import { copyFileSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { Roster } from "../web/src/client/roster.ts";
import { VERSION } from "../web/src/wire/index.ts";
import { keptInBrowser, lock } from "./app/stage.ts";
import { put } from "./harness/agent.ts";
import { Device } from "./harness/device.ts";
import { filesHolding } from "./harness/files.ts";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { via } from "./harness/network.ts";
import { Phone } from "./harness/phone.ts";
import { Process, REPOSITORY } from "./harness/process.ts";
import { PushService } from "./harness/push.ts";
import { RELAY, Relay } from "./harness/relay.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const FIXTURES = join(REPOSITORY, "tests", "fixtures");
/** The fixtures only get older. */
const KEEP_FOR_EVER = ["--keep-records", "36500", "--keep-runs", "36500"];
/** The protocol that a relay speaks, and what a bridge must then say. */
const OTHER_RELAYS = [
  [VERSION - 1, /upgrade beckon-relay/],
  [VERSION + 1, /upgrade agent-bridge/],
];

/** Fills IndexedDB as the app's first schema had it. Kept as text, since it runs in the page. */
const FILL_STORAGE = `async (kept) => {
  const revive = async (value) => {
    if (value?.jwk) return crypto.subtle.importKey("jwk", value.jwk, value.algorithm, !value.jwk.d, value.usages);
    if (typeof value === "object" && value) for (const key in value) value[key] = await revive(value[key]);
    return value;
  };
  await revive(kept);
  const opening = indexedDB.open("beckon:/", 1);
  opening.onupgradeneeded = () => {
    const store = opening.result.createObjectStore("kept");
    for (const key in kept) store.put(kept[key], key);
  };
  await new Promise((resolve) => (opening.onsuccess = resolve));
  opening.result.close();
}`;

/** A relay on what `fill` puts in its empty folder, and the recorded host, which is told the new address. */
async function reopen(t, folder, fill) {
  const scope = new Scope(t);
  const push = await PushService.start(scope);
  const relay = await Relay.start(scope, { push, args: KEEP_FOR_EVER });
  await relay.stop();
  for (const name of readdirSync(relay.data)) rmSync(join(relay.data, name), { recursive: true });
  await fill(relay.data, scope);
  await relay.resume();
  const recorded = JSON.parse(readFileSync(join(folder, "host.json"), "utf8"));
  const read = (name) => readFileSync(join(folder, name), "utf8").replaceAll(recorded.relay, relay.url);
  const host = new Host(scope);
  host.recoveryKey = recorded.recoveryKey;
  for (const [name, text] of Object.entries(JSON.parse(read("host.json")).files)) {
    put(join(host.beckonHome, name), text);
  }
  return { scope, push, relay, host, read };
}

async function hasItsHistory({ scope, push, host }) {
  const device = await Device.pair(scope, push, await host.invite("device"));
  await host.seesRun("that it had saved", ({ name }) => name === "Ship the release");
  await device.sees("Ship the release", "still locked", ({ note }) => note?.locked);
  const titles = (await device.records(2)).map(({ title }) => title);
  assert.deepEqual(titles.sort(), ["Bash: make announce", "Bash: make deploy"]);
}

for (const version of readdirSync(FIXTURES)) {
  const folder = join(FIXTURES, version);

  test(`the database, host and browser of ${version} keep their history and approve a command`, async (t) => {
    const fleet = await reopen(t, folder, (data) =>
      copyFileSync(join(folder, "relay.db"), join(data, "relay.db")),
    );
    await hasItsHistory(fleet);

    const phone = await Phone.start(fleet.scope, fleet.push);
    await phone.open(`${fleet.relay.url}/healthz`);
    // As it was stored after recovering with the Relay field empty.
    const kept = JSON.parse(fleet.read("browser.json"));
    kept.identity.relay = "";
    await phone.page.evaluate(`(${FILL_STORAGE})(${JSON.stringify(kept)})`);
    await phone.open(fleet.relay.url);
    const hook = await (await fleet.host.standIn("After the upgrade")).block(bash("make again"));
    await phone.allow("make again");
    assert.deepEqual(await decisionOf(hook), { behavior: "allow" });
  });

  test(`the browser and host of ${version} come to a summary key, with which a locked phone reads a page`, async (t) => {
    const fleet = await reopen(t, folder, (data) =>
      copyFileSync(join(folder, "relay.db"), join(data, "relay.db")),
    );
    const agent = await fleet.host.standIn("After the upgrade");
    const phone = await Phone.start(fleet.scope, fleet.push);
    await phone.open(`${fleet.relay.url}/healthz`);
    await phone.page.evaluate(`(${FILL_STORAGE})(${fleet.read("browser.json")})`);
    await phone.open(`${fleet.relay.url}/#/settings`);
    await phone.shows("This device is paged");
    await until("it keeps a summary key", async () => (await keptInBrowser(phone)).includes("summaryKey"));
    const newest = JSON.parse(await keptInBrowser(phone))
      .at(-1)
      .find(Array.isArray)
      .at(-1);
    const { roster } = JSON.parse(fleet.read("browser.json"));
    const hasSpentLinksKey = async (entries) => (await Roster.from(entries)).hasDeadLink(Date.now());
    assert.ok(await hasSpentLinksKey(roster));
    assert.ok(
      !(await hasSpentLinksKey([...roster, newest])),
      "the first owner's entry retires the spent link",
    );
    await until("the host has that entry", () => filesHolding(fleet.host.beckonHome, newest).length > 0);

    await phone.open(`${fleet.relay.url}/healthz`);
    await lock(phone);
    await agent.block(bash("make again"));
    const { title, body } = (await phone.receivePush()).at(-1);
    assert.deepEqual([title, body.split("\n")[0]], ["After the upgrade needs you", "Bash: make again"]);
  });

  test(`a backup of ${version} is restored with its history`, async (t) => {
    const restore = async (data, scope) => {
      const command = [RELAY, "restore", join(folder, "relay.jsonl"), "--data", data];
      const { code, stderr } = await new Process(scope, command).exited();
      assert.equal(code, 0, stderr);
    };
    await hasItsHistory(await reopen(t, folder, restore));
  });
}

test("a bridge that meets a relay of another protocol says which to upgrade, and spends no link", async (t) => {
  const scope = new Scope(t);
  const [relay, host] = [await Relay.start(scope), new Host(scope)];
  const info = await (await fetch(`${relay.url}/v1/info`)).json();
  for (const [version, older] of OTHER_RELAYS) {
    const body = JSON.stringify({ ...info, version, oldest_version: version });
    const other = await scope.listen(createServer((_, response) => response.end(body)));
    const { code, stderr } = await host.run(["init", via(other, await relay.initLink())]);
    assert.equal(code, 1);
    assert.match(stderr, older);
  }
  await host.init(await relay.initLink());
});

test("doctor says which to upgrade once the relay has been replaced by one of another protocol", async (t) => {
  const { scope, relay, host } = await World.start(t);
  const info = await (await fetch(`${relay.url}/v1/info`)).json();
  let version = VERSION;
  const other = await scope.listen(
    createServer((_, response) =>
      response.end(JSON.stringify({ ...info, version, oldest_version: version })),
    ),
  );
  const file = join(host.beckonHome, "membership.json");
  await host.run(["daemon", "stop"]);
  put(file, readFileSync(file, "utf8").replaceAll(relay.url, other));
  for (const [speaks, older] of OTHER_RELAYS) {
    version = speaks;
    const { code, stdout } = await host.run(["doctor"]);
    assert.equal(code, 1);
    assert.match(stdout, older);
  }
});

test("a relay that meets another protocol says which to upgrade, in status, doctor and the app", async (t) => {
  const world = await World.start(t, { double: true });
  const [{ host, double }, phone] = [world, await world.phone()];
  for (const [version, older] of [
    [VERSION + 1, "upgrade beckon-relay"],
    [VERSION - 1, "upgrade agent-bridge, or reload the app"],
  ]) {
    double.tamper = ({ text }) => {
      const message = JSON.parse(text);
      if (message.sign_in) return JSON.stringify({ ...message, sign_in: { ...message.sign_in, version } });
      return message.type === "hello" ? JSON.stringify({ ...message, version }) : text;
    };
    await host.run(["daemon", "stop"]);
    await host.standIn(`Speaking ${version}`);
    const status = () => host.ok(["status"]);
    await until(`status says to ${older}`, async () => (await status()).includes(older), { seen: status });
    assert.ok((await host.run(["doctor"])).stdout.includes(older));
    await phone.open(world.relay.url);
    await phone.shows(older);
  }
});

test("a bridge and a relay pass over the kinds and fields that a later version adds", async (t) => {
  const world = await World.start(t, { double: true });
  world.double.tamper = ({ link, toRelay, text }) => {
    const message = JSON.parse(text);
    if (!["hello", "sign_in"].includes(message.type))
      (toRelay ? link.toRelay : link.toClient)('{"type":"next_years","n":[1]}');
    return JSON.stringify({ ...message, next_years: { n: 1 } });
  };
  world.double.cut();
  const device = await world.device();
  const agent = await world.host.standIn("A year on");
  const hook = await agent.block(bash("make deploy"));
  await device.allow(await device.request(agent.name));
  assert.deepEqual(await decisionOf(hook), { behavior: "allow" });
});
