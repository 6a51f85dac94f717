// What links and recovery keys can open once they are dead, and what people are told about them.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { Api } from "../web/src/client/api.ts";
import { lookUp, pair } from "../web/src/client/enrol.ts";
import { parseLink } from "../web/src/client/link.ts";
import { Roster } from "../web/src/client/roster.ts";
import { Reader } from "../web/src/client/seal.ts";
import { keyringOf } from "../web/src/client/seed.ts";
import { unverified } from "../web/src/client/signed.ts";
import { CARD, UPDATE } from "../web/src/wire/kinds.ts";
import { fill, follow, IPHONE, OWNER } from "./app/stage.ts";
import { Clock } from "./harness/clock.ts";
import { Device } from "./harness/device.ts";
import { filesHolding } from "./harness/files.ts";
import { Host } from "./harness/host.ts";
import { relayCommand, succeeds } from "./harness/operator.ts";
import { Phone } from "./harness/phone.ts";
import { Process } from "./harness/process.ts";
import { RELAY } from "./harness/relay.ts";
import { Scope } from "./harness/scope.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const MINUTE_MS = 60_000;
const SKEWS = [-120, -20, 20, 120].map((minutes) => minutes * MINUTE_MS);

const world = await World.start({ after });
const { host, relay, scope } = world;
const admin = await world.device();
const withKey = (key = host.recoveryKey) => ({ env: { BECKON_RECOVERY_KEY: key } });
const manage = async (...args) => JSON.parse(await host.ok([...args, "--json"], withKey()));
const mistyped = (text, at) => text.slice(0, at) + (text.at(at) === "A" ? "B" : "A") + text.slice(at + 1);

/** What goes before a command whose clock is wrong. */
function offBy(scope, millis) {
  const clock = new Clock(scope);
  clock.set(`${millis < 0 ? "" : "+"}${millis / 1000}`);
  return clock.enter;
}

/** What the holder of an open link can get from the relay without spending it. */
async function fetchWith(url) {
  const { link } = parseLink(url);
  const keyring = await keyringOf(link.seed);
  const api = new Api({ fetch }, relay.url, link.fleet, keyring);
  const [roster, wrap] = [await api.roster(), await api.call("GET", "link-key")];
  roster.linkKeys.set(keyring.id, wrap);
  return { keyring, wrap, reader: await Reader.of(roster, keyring) };
}

/** Whether a reader opens the card of a run that starts now. */
async function opensNews(reader, name) {
  await admin.client.catchUp();
  const { fleet } = admin.client;
  await until("the host has the whole roster", () =>
    [...fleet.hosts.values()].some(({ head }) => head?.len === fleet.roster.head.len),
  );
  await host.standIn(name);
  const run = await admin.sees(name, "at all", () => true);
  return reader.open(CARD, unverified(UPDATE, run.signed).card, run.host).then(
    () => true,
    () => false,
  );
}

test("a spent, revoked or expired link's key is in no file, and opens nothing new", async () => {
  const [spent, revoked] = [await host.invite("device"), await manage("invite", "device")];
  const first = await fetchWith(spent);
  assert.ok(await opensNews(first.reader, "While open"));
  assert.notDeepEqual(filesHolding(relay.data, first.wrap), []);
  const folder = scope.directory();
  await succeeds(relayCommand(scope, ["backup", join(folder, "backup"), "--data", relay.data]));
  assert.ok(readFileSync(join(folder, "backup"), "utf8").includes(admin.client.fleet.roster.entries.at(-1)));
  assert.deepEqual([...filesHolding(folder, first.wrap), ...filesHolding(host.beckonHome, first.wrap)], []);

  const isDead = async ({ keyring, wrap, reader }, name) => {
    assert.deepEqual(filesHolding(relay.data, wrap), [], name);
    assert.equal(await opensNews(reader, name), false, name);
    const { entries } = admin.client.fleet.roster;
    await assert.rejects(Reader.of(await Roster.from(entries), keyring));
  };
  const newcomer = await Device.pair(scope, world.push, spent);
  await newcomer.sees("While open", "from before it joined", () => true);
  await isDead(first, "Spent");
  const second = await fetchWith(revoked.invite_url);
  await manage("remove", revoked.id);
  await isDead(second, "Revoked");

  // A slow machine needs a link that lasts longer. No owner's app is open to erase it.
  let life = 500;
  const third = await until("a link is fetched in time", async () => {
    life *= 2;
    return fetchWith(await admin.invite(OWNER, life)).catch(() => undefined);
  });
  await until("the relay has erased it", () => filesHolding(relay.data, third.wrap).length === 0);
  await manage("members");
  await isDead(third, "Expired");
});

test("the relay's clock decides, for whoever makes a link and whoever uses it", async (t) => {
  const newScope = new Scope(t);
  const realNow = Date.now;
  for (const skew of SKEWS) {
    const skewed = new Host(newScope, { enter: offBy(newScope, skew) });
    const asSkewedPhone = async (act) => {
      const clock = t.mock.method(Date, "now", () => realNow() + skew);
      return act().finally(() => clock.mock.restore());
    };
    const before = realNow();
    const byHost = JSON.parse(
      await skewed.ok(["invite", "device", "--expires", "15m", "--relay", relay.url, "--json"], withKey()),
    );
    const byPhone = await asSkewedPhone(() => admin.invite({ type: "host" }, 15 * MINUTE_MS));
    for (const { expires } of [...admin.client.fleet.roster.invites.values()].slice(-2))
      assert.ok(before <= expires - 14 * MINUTE_MS && expires <= realNow() + 15 * MINUTE_MS, `${skew}`);
    await skewed.join(byPhone);
    await asSkewedPhone(() => pair({ storage: new Map(), fetch }, byHost.invite_url, "Skewed"));
    if (skew === SKEWS[1] || skew === SKEWS[3]) {
      await skewed.ok(["daemon", "stop"]);
      skewed.spawn(["daemon"]);
      await until("its daemon listens", () => existsSync(join(skewed.beckonHome, "daemon.sock")));
      const named = skew < 0 ? /warning +clock .*20 min behind/ : /warning +clock .*2 h ahead of/;
      assert.match((await skewed.run(["doctor"])).stdout, named);
    }
  }
});

test("the relay's own link expires, and can be had again", async (t) => {
  const newScope = new Scope(t);
  const yesterday = offBy(newScope, -25 * 60 * MINUTE_MS);
  const made = await succeeds(
    new Process(newScope, [...yesterday, RELAY, "admit", "--data", relay.data, "--json"]),
  );
  const founder = new Host(newScope, { enter: offBy(newScope, SKEWS[0]) });
  const { code, stderr } = await founder.run(["init", JSON.parse(made).init_url]);
  assert.equal(code, 1);
  assert.match(stderr, /has expired.*beckon-relay admit/);
  const first = await founder.init((await relay.newInitLink()).replace("#", "%23"));
  assert.equal((await lookUp({ fetch }, first)).role, "owner");
});

test("a member of the protocol before is told to upgrade, before it reads the roster", async () => {
  const fetchWithoutVersion = (url, { body, ...rest }) =>
    fetch(url, { ...rest, body: body && JSON.stringify({ ...JSON.parse(body), version: undefined }) });
  const { keyring, fleet } = admin.client;
  const old = new Api({ fetch: fetchWithoutVersion }, relay.url, fleet.roster.fleet, keyring);
  await assert.rejects(old.roster(), { code: "version", message: /upgrade agent-bridge, or reload the app/ });
});

test("Safari on an iPhone tells the truth about a link before anything is installed", async (t) => {
  const phone = await Phone.start(new Scope(t), world.push, { userAgent: IPHONE });
  const [good, used] = [await host.invite("device", "--role", "viewer"), await admin.invite(OWNER)];
  await pair({ storage: new Map(), fetch }, used, "Used");
  for (const [link, truth] of [
    [used, /already used/],
    [await admin.invite(OWNER, -1000), /has expired.*agent-bridge invite device/],
    [good.slice(0, -9), /cut short/],
  ]) {
    await phone.open(link);
    await phone.shows(truth);
    assert.doesNotMatch(await phone.text(), /has not been used|Add to Home Screen/);
  }
  await phone.open(good.replace("#", "%23"));
  await phone.shows("Your link has not been used");
  await phone.tap("Use this tab, with no notifications");
  await phone.shows("Role: Viewer");
});

test("what a removal leaves open is shown, and the recovery key is replaced by command and in the app", async (t) => {
  const newScope = new Scope(t);
  const leaver = await Device.pair(newScope, world.push, await admin.invite(OWNER), "Leaver");
  const sandbox = new Host(newScope);
  const reusable = await leaver.invite({ type: "hosts", cap: 5 });
  const { host: sandboxId } = JSON.parse(await sandbox.ok(["join", reusable, "--json"]));
  assert.match(
    await host.ok(["remove", sandboxId], withKey()),
    /join again with the same link.*revoke the invite/,
  );
  assert.match(await host.ok(["remove", leaver.id], withKey()), /still admit hosts.*5 hosts.*Invited/s);
  const { host: again } = JSON.parse(await sandbox.ok(["join", reusable, "--json"]));

  const leaked = host.recoveryKey;
  const backDoor = await host.invite("device");
  host.recoveryKey = (await manage("replace-recovery-key")).recovery_key;
  for (const [key, cause] of [
    [leaked, /was replaced/],
    [mistyped(host.recoveryKey, 20), /mistyped/],
    [host.recoveryKey.slice(0, -1), /cut short or mistyped/],
  ])
    assert.match((await host.run(["invite", "host"], withKey(key))).stderr, cause);
  await assert.rejects(lookUp({ fetch }, backDoor), /revoked/);

  const phone = await Phone.start(newScope, world.push);
  await phone.open(relay.url);
  await phone.tap("Use the recovery key");
  await fill(phone, "Relay", "");
  for (const [key, cause] of [
    [leaked, "was replaced"],
    [mistyped(host.recoveryKey, 20), "mistyped, or its fleet is not at"],
    [mistyped(host.recoveryKey, 80), "mistyped, or is not this fleet's"],
    [host.recoveryKey, "Members"],
  ]) {
    await fill(phone, "Recovery key", key);
    await phone.tap("Recover");
    await phone.shows(cause);
  }
  await follow(phone, "Members");
  await phone.shows(/made by a former owner or recovery key: .*Invited/);
  await phone.tap(`Manage Invited ${again.slice(0, 4)}`);
  await phone.tap("Remove");
  await phone.shows("To keep it out, revoke the invite");
  await phone.tap("Close");
  await phone.tap("Invite a device");
  await phone.tap("Make the link");
  await phone.shows(`${relay.url}/#beckon-device.`);
  await phone.tap("Close");

  await phone.tap("Replace the recovery key");
  await fill(phone, "Current recovery key", host.recoveryKey);
  await phone.tap("Make a new key");
  const [newest] = await phone.watch("the new key shows", (text) => text.match(/beckon-recovery\.[\w-]+/));
  await phone.page.getByLabel("I have saved the new key").check();
  await phone.tap("Replace the old key");
  await phone.shows("Replaced the recovery key");
  assert.match((await host.run(["members"], withKey())).stderr, /was replaced/);
  host.recoveryKey = newest;
  assert.equal((await manage("members")).members[0].name, "Test device");

  const { fleet } = admin.client;
  await admin.invite(OWNER, 1000);
  await until("the open app has retired that link", () => !fleet.roster.hasDeadLink(Date.now() + MINUTE_MS));
  assert.deepEqual(phone.errors, []);
});
