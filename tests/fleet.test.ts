// Making, joining and managing a fleet from the command line.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import jsQR from "jsqr";
import { Device } from "./harness/device.ts";
import { FILLABLE, fillDisk } from "./harness/disk.ts";
import { BRIDGE, Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { certificateAuthority, DOMAIN, Front, Proxies, via } from "./harness/network.ts";
import { Process } from "./harness/process.ts";
import { Relay } from "./harness/relay.ts";
import { freePort, Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { Terminal } from "./harness/terminal.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const file = new Scope({ after });
let world: World;
before(async () => {
  world = await World.start({ after: (close) => file.defer(close) });
});

const withKey = (host) => ({ env: { BECKON_RECOVERY_KEY: host.recoveryKey } });
const manage = async (host, ...args) => JSON.parse(await host.ok([...args, "--json"], withKey(host)));
const membership = (host) => readFileSync(join(host.beckonHome, "membership.json"), "utf8");
const newHost = (t) => new Host(new Scope(t));

async function refuses(host, args, cause, options = {}) {
  const { code, stdout, stderr } = await host.run(args, options);
  assert.match(stderr, cause);
  assert.deepEqual([code, stdout, stderr.trimEnd().split("\n").length], [1, "", 1], stderr);
}

test("init shows the recovery key, stores it nowhere, and works once", async (t) => {
  const scope = new Scope(t);
  const link = await (await Relay.start(scope)).initLink();
  const [host, full] = [new Host(scope), new Host(scope)];
  mkdirSync(join(full.beckonHome, "membership.new.json"), { recursive: true });
  await refuses(full, ["init", link], /cannot write in .*; make room/);

  const printed = await host.ok(["init", link]);
  assert.match(printed, /#beckon-device\..*needs HTTPS.*tailscale funnel.*agent-bridge install/s);
  assert.doesNotMatch(printed, /█/);
  const viewer = await world.host.run(["invite", "device", "--role", "viewer"], withKey(world.host));
  assert.match(viewer.stderr, /funnel --bg (\d+) .*--listen 127.0.0.1:\1 .*invite device --role viewer/s);
  assert.ok(!membership(host).includes(printed.match(/beckon-recovery\.(\S+)/)[1].slice(-30)));
  assert.equal(statSync(join(host.beckonHome, "membership.json")).mode & 0o777, 0o600);

  const saved = membership(host);
  await refuses(host, ["init", link], /already in a fleet.*--replace/);
  await refuses(host, ["init", link, "--replace"], /already used/);
  await refuses(host, ["join", await world.host.invite("host")], /another fleet.*--replace/);
  assert.equal(membership(host), saved);
  await host.ok(["join", await world.host.invite("host"), "--replace"]);
  assert.equal(readFileSync(join(host.beckonHome, "membership.previous.json"), "utf8"), saved);
});

test("init whose output is lost shows the recovery key on stderr, and fails", async (t) => {
  const host = newHost(t);
  const script = 'agent-bridge init "$0" >/dev/full';
  const init = new Process(host.scope, ["sh", "-c", script, await world.relay.newInitLink()], {
    env: host.env,
  });
  const { code, stderr } = await init.exited();
  assert.equal(code, 1);
  assert.match(stderr, /cannot write the output.*save the recovery key/);
  [host.recoveryKey] = stderr.match(/beckon-recovery\.\S+/);
  assert.match(await host.invite("device"), /#beckon-device/);
});

test("under a real name, init draws a QR code that holds the link", async (t) => {
  const scope = new Scope(t);
  const relay = await Relay.start(scope);
  const front = await Front.start(scope, relay, certificateAuthority(scope, "Test CA"));
  const proxies = await Proxies.start(scope, front);
  const host = new Host(scope, { env: { HTTPS_PROXY: proxies.http, SSL_CERT_FILE: front.ca.file } });
  const printed = await host.ok(["init", via(`https://${DOMAIN}/beckon`, await relay.initLink())]);
  assert.equal(readQr(printed), printed.match(/https:\S+#beckon-device\S+/)[0]);
});

/** Decodes a code drawn in half blocks, light on dark. */
function readQr(text) {
  const SCALE = 4;
  const lines = text.split("\n").filter((line) => /[█▀▄]/.test(line));
  const [width, height] = [lines[0].length * SCALE, lines.length * 2 * SCALE];
  const pixels = new Uint8ClampedArray(width * height * 4).map((_, index) => {
    const [x, y] = [(index >> 2) % width, (index >> 2) / width].map((at) => Math.floor(at / SCALE));
    return (y % 2 ? "█▄" : "█▀").includes(lines[y >> 1][x]) ? 255 : 0;
  });
  return jsQR(pixels, width, height)?.data;
}

test("a wrong, used, expired or revoked link and a missing relay each get one line", async (t) => {
  const host = newHost(t);
  const expiring = await manage(world.host, "invite", "host", "--expires", "1s");
  const [used, good] = [await world.host.invite("host"), await world.host.invite("host")];
  await newHost(t).join(used);
  const revoked = await manage(world.host, "invite", "host");
  await manage(world.host, "remove", revoked.id);
  await until("the link has expired", () => Date.now() > expiring.expires);
  const mistyped = good.slice(0, -9) + (good.at(-9) === "A" ? "B" : "A") + good.slice(-8);
  for (const [link, cause] of [
    ["hello", /not a Beckon link; paste/],
    [good.slice(0, -5), /cut short.*; copy/],
    [mistyped, /does not know this link; copy/],
    [used, /already used; ask/],
    [expiring.invite_url, /expired; ask/],
    [revoked.invite_url, /revoked; ask/],
    [await world.host.invite("device"), /for a phone.*invite host/],
    [await world.relay.initLink(), /agent-bridge init/],
    [via(`http://127.0.0.1:${await freePort()}`, good), /cannot reach .*refused; check/],
    [via(world.push.url, good), /not a Beckon relay|cannot reach the relay/],
  ]) {
    await refuses(host, ["join", link], cause);
  }
  assert.ok(!readdirSync(host.beckonHome).some((name) => name.startsWith("membership.")));
  await host.ok(["join", ` "${good.slice(0, 60)}\r\n${good.slice(60)}"\n`]);
  assert.match(await host.ok(["join", good]), /already in the fleet/);
});

test("hosts that join at the same moment all get in, and commands in one home make one host", async (t) => {
  const invites = await Promise.all([1, 2, 3, 4, 5].map(() => world.host.invite("host")));
  const joins = invites.flatMap((link) => {
    const host = newHost(t);
    return [1, 2].map(() => host.ok(["join", link, "--json"]));
  });
  const ids = new Set((await Promise.all(joins)).map((printed) => JSON.parse(printed).host));
  const { members } = await manage(world.host, "members");
  assert.deepEqual([ids.size, members.filter(({ id }) => ids.has(id)).length], [5, 5]);
});

test("a reusable invite admits sandboxes up to its cap, under its label, until it is revoked", async (t) => {
  const { invite_url, id } = await manage(world.host, "invite", "host", "--cap", "2", "--label", "CI");
  const sandboxes = [newHost(t), newHost(t)];
  for (const sandbox of sandboxes) {
    await sandbox.ok(["join", "--name", "laptop"], { env: { BECKON_JOIN: invite_url } });
    await sandbox.standIn("Build");
  }
  const online = async () =>
    (await manage(world.host, "members")).members.filter((member) => member.invite === id && member.online);
  await until("both are online", async () => (await online()).length === 2);
  assert.deepEqual(
    (await online()).map(({ name }) => name),
    ["CI", "CI"],
  );
  const [first, second] = sandboxes.map((sandbox) => JSON.parse(membership(sandbox)));
  assert.equal(first.tag_seed, second.tag_seed);
  await refuses(newHost(t), ["join", invite_url], /the relay refused/);

  await manage(world.host, "remove", id);
  assert.deepEqual(await online(), []);
  await until("a sandbox is told", async () => /removed|revoked/.test(await sandboxes[0].ok(["status"])));
});

test("a role takes effect, and removing a device lists the hosts yet to confirm", async (t) => {
  const own = await World.start(t);
  const device = await own.device("--role", "viewer");
  const asleep = await own.addHost();
  await asleep.run(["daemon", "stop"]);
  const hook = await (await own.host.standIn("Deploy")).block(bash("make deploy"));
  await manage(own.host, "role", device.id.slice(0, 6), "approver", "--steer");
  const { members } = await manage(own.host, "members");
  assert.deepEqual([members[0].name, members[0].role, members[0].steer], ["Test device", "approver", true]);
  await device.allow(await device.request("Deploy"));
  assert.equal((await decisionOf(hook)).behavior, "allow");

  assert.match((await own.host.run(["role", device.id])).stderr, /Usage: agent-bridge role .*<ID> <ROLE/);
  await refuses(own.host, ["remove", "a"], /at least 4/, withKey(own.host));
  await refuses(own.host, ["remove", "zzzz"], /no member/, withKey(own.host));
  const { removed, unconfirmed } = await manage(own.host, "remove", device.id.slice(0, 8).toUpperCase());
  assert.equal(removed, device.id);
  assert.ok(unconfirmed.some(({ id, online }) => id === members[2].id && !online));
  await device.losesRelay();
  await asleep.standIn("Wake");
  await until("both hosts confirm", async () =>
    (await manage(own.host, "members")).members.every((host) => host.confirmed),
  );
});

test("a host whose disk is full still takes a removal, and still carries answers", async (t) => {
  const own = await World.start(t);
  const [kept, lost] = [await own.device(), await own.device()];
  const full = await own.addHost(undefined, { enter: FILLABLE });
  const hook = await (await full.standIn("Deploy")).block(bash("make deploy"));
  const request = await kept.request("Deploy");
  fillDisk((await full.status()).pid);

  await manage(own.host, "remove", lost.id);
  const confirmed = async () => (await manage(own.host, "members")).members.filter((one) => one.confirmed);
  await until("both hosts confirm", async () => (await confirmed()).length === 2);
  await kept.allow(request);
  assert.equal((await decisionOf(hook)).behavior, "allow");
  await kept.records(1);
});

test("a removed host keeps its keys, says why it is cut off, and comes back with a new link", async (t) => {
  const host = newHost(t);
  const { host: id } = JSON.parse(await host.ok(["join", await world.host.invite("host"), "--json"]));
  await host.standIn("Tidy");
  const { seed } = JSON.parse(membership(host));
  await manage(world.host, "remove", id);
  await until("status says so", async () => /removed from the fleet/.test(await host.ok(["status"])));
  assert.equal(JSON.parse(membership(host)).seed, seed);
  await host.join(await world.host.invite("host"));
  await (await world.device()).seesState("Tidy", "working");
});

test("with every host and device lost, the recovery key makes a new owner, and is never echoed", async (t) => {
  const stranger = newHost(t);
  const key = world.host.recoveryKey;
  await refuses(stranger, ["members"], /no fleet.*--relay URL/, withKey(world.host));
  await refuses(world.host, ["members"], /terminal, or set BECKON_RECOVERY_KEY/);
  await refuses(world.host, ["members"], /not a recovery key/, {
    env: { BECKON_RECOVERY_KEY: key.slice(0, -4) },
  });

  const command = [BRIDGE, "invite", "device", "--role", "owner", "--relay", world.relay.url];
  const terminal = await new Terminal().open(stranger.scope, command, {
    cwd: stranger.project,
    env: stranger.env,
  });
  await terminal.shows("Recovery key");
  await until("echo is off", async () => {
    const tty = (await terminal.tmux("display", "-p", "#{pane_tty}")).trim();
    return /-echo /.test(execFileSync("stty", ["-a", "-F", tty], { encoding: "utf8" }));
  });
  await terminal.type(`${key}\n`);
  const [link] = await terminal.watch("a link shows", (screen) => screen.match(/http\S+#\S{140,}/));
  assert.ok(!(await terminal.screen()).includes(key.slice(-20)));
  const owner = await Device.pair(stranger.scope, world.push, link, "\u001b]0;pwned\u0007\u009b2J\nnew");
  await newHost(t).join(await owner.invite({ type: "host" }));
  for (const args of [["members"], ["members", "--json"]]) {
    assert.doesNotMatch((await world.host.ok(args, withKey(world.host))).replaceAll("\n", ""), /\p{Cc}/u);
  }
});

test("a relay restored from an old backup is refilled, and one that forked is refused", async (t) => {
  const own = await World.start(t);
  const backup = join(own.scope.directory(), "data");
  const restore = async () => {
    await own.relay.stop();
    rmSync(own.relay.data, { recursive: true });
    cpSync(backup, own.relay.data, { recursive: true });
    await own.relay.resume();
  };
  await own.relay.stop();
  cpSync(own.relay.data, backup, { recursive: true });
  await own.relay.resume();
  const stranger = newHost(t);
  const direct = (...args) => stranger.ok([...args, "--relay", own.relay.url], withKey(own.host));

  const late = await own.addHost();
  await own.host.run(["daemon", "stop"]);
  await late.run(["daemon", "stop"]);
  await restore();
  await late.standIn("Refill");
  await until("the relay knows it again", async () => /host .*online/.test(await direct("members")));

  await late.run(["daemon", "stop"]);
  await restore();
  await direct("invite", "host");
  await late.standIn("Fork");
  await until("status shows the fork", async () => /forked.*join --replace/.test(await late.ok(["status"])));
});
