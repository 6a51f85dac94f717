// Records what this version stores and says, for every later one to open:
//   node --import tsx tests/record/release.ts VERSION
// The keys in it belong to a fleet that exists only there.

import assert from "node:assert/strict";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { markRun } from "../../web/src/client/marks.ts";
import { filesUnder } from "../harness/files.ts";
import { bash } from "../harness/model.ts";
import { Process, REPOSITORY } from "../harness/process.ts";
import { RELAY } from "../harness/relay.ts";
import { until } from "../harness/wait.ts";
import { World } from "../harness/world.ts";

assert.ok(process.argv[2], "name the version, such as 0.1.0");
const folder = join(REPOSITORY, "tests", "fixtures", process.argv[2]);
assert.ok(!existsSync(folder), `${folder} exists, and a released version's fixtures never change`);
const keep = (name, value) => writeFileSync(join(folder, name), `${JSON.stringify(value, null, 1)}\n`);

// The app makes keys that cannot be exported, and a fixture has to hold them.
const generateKey = crypto.subtle.generateKey.bind(crypto.subtle);
crypto.subtle.generateKey = (algorithm, _, usages) => generateKey(algorithm, true, usages);

async function plain(value) {
  if (value instanceof CryptoKey) {
    const { algorithm, usages } = value;
    return { jwk: await crypto.subtle.exportKey("jwk", value), algorithm, usages };
  }
  if (Array.isArray(value)) return Promise.all(value.map(plain));
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).map(async ([key, inner]) => [key, await plain(inner)]);
  return Object.fromEntries(await Promise.all(entries));
}

const world = await World.start({ after() {} }, { double: true });
try {
  const { host, relay, double } = world;
  const device = await world.device();
  await device.subscribe();
  const agent = await host.standIn("Ship the release");
  await agent.block(bash("make deploy"));
  const request = await device.request(agent.name);
  await device.seesPageAccepted();
  await device.allow(request);
  await device.records(1);
  await agent.block(bash("make announce"));
  await device.request(agent.name, { after: request });
  await markRun(device.client, request.run, { locked: true });
  await device.sees(agent.name, "locked", ({ note }) => note?.locked);
  await device.client.api.call("DELETE", "push");
  await device.client.save();
  await relay.stop();
  // Settled with the relay away, so its record waits in the host's outbox.
  await agent.report("Stop");
  await host.seesRun("that is idle", ({ state }) => state === "idle");
  await host.ok(["daemon", "stop"]);
  await until("a record waits", () => readdirSync(join(host.beckonHome, "outbox")).length > 0);

  mkdirSync(folder, { recursive: true });
  const backup = [RELAY, "backup", join(folder, "relay.jsonl"), "--data", relay.data];
  const { code, stderr } = await new Process(world.scope, backup).exited();
  assert.equal(code, 0, stderr);
  copyFileSync(join(relay.data, "relay.db"), join(folder, "relay.db"));
  const files = filesUnder(host.beckonHome).filter((path) => !/\.(log|lock)$/.test(path));
  const named = files.map((path) => [relative(host.beckonHome, path), readFileSync(path, "utf8")]);
  keep("host.json", { relay: relay.url, recoveryKey: host.recoveryKey, files: Object.fromEntries(named) });
  keep("browser.json", await plain(Object.fromEntries(device.client.api.platform.storage)));
  const said = (way) =>
    double.messages.filter(({ toRelay }) => toRelay === way).map(({ text }) => JSON.parse(text));
  keep("wire.json", { to_relay: said(true), from_relay: said(false) });
} finally {
  await world.scope.close();
}
