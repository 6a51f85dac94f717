// Getting in, and the one line that a person gets when they cannot.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Host } from "./harness/host.ts";
import { Phone } from "./harness/phone.ts";
import { Process } from "./harness/process.ts";
import { RELAY, Relay } from "./harness/relay.ts";
import { Scope } from "./harness/scope.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after });
const owner = await world.device();
const DEVICE = { type: "device", role: "approver", steer: false };

function failsInOneLine({ code, stderr }, cause, fix) {
  assert.equal(code, 1, stderr);
  assert.match(stderr, /^[^\n]+\n$/);
  assert.match(stderr, cause);
  assert.match(stderr, fix);
}

const mistyped = (link) => link.slice(0, -10) + (link.at(-10) === "A" ? "B" : "A") + link.slice(-9);

const expired = (grant) => owner.invite(grant, -1000);

test("the relay's init line works once, and a stranger cannot make a fleet", async (t) => {
  const scope = new Scope(t);
  const relay = await Relay.start(scope);
  const link = await relay.initLink();
  const [first, second] = [new Host(scope), new Host(scope)];
  failsInOneLine(await second.run(["init", mistyped(link)]), /wrong|used|spent|not know/, /relay/);

  const printed = await first.ok(["init", link]);
  assert.match(printed, /beckon-recovery\./);
  assert.match(printed, /#beckon-device\./);
  // No phone can open a loopback link, so advice stands in place of a QR code.
  assert.match(printed, /HTTPS/);
  assert.doesNotMatch(printed, /[▀▄█]/);

  failsInOneLine(await second.run(["init", link]), /used|spent/, /relay|join/);
  await relay.restart();
  failsInOneLine(await second.run(["init", link]), /used|spent/, /relay|join/);
});

test("a host's link that is wrong, used or expired is named as such", async (t) => {
  const scope = new Scope(t);
  const host = new Host(scope);
  const link = await world.host.invite("host");
  failsInOneLine(await host.run(["join", "hello"]), /not a Beckon link/, /paste/);
  failsInOneLine(await host.run(["join", link.slice(0, -7)]), /cut short/, /copy it again/);
  failsInOneLine(await host.run(["join", mistyped(link)]), /not know|mistyped|wrong/, /copy|new one/);
  failsInOneLine(await host.run(["join", await owner.invite(DEVICE)]), /device|phone/, /open|invite host/);
  failsInOneLine(await host.run(["join", await expired({ type: "host" })]), /expired/, /new/);

  await host.join(link);
  failsInOneLine(await new Host(scope).run(["join", link]), /used|spent/, /new/);
});

test("an unreachable relay is named, and the link is still good when it is back", async (t) => {
  const scope = new Scope(t);
  const relay = await Relay.start(scope);
  const link = await relay.initLink();
  const host = new Host(scope);
  await relay.stop();
  failsInOneLine(await host.run(["init", link]), new RegExp(`${relay.address}`), /running|check/);

  await relay.resume();
  assert.match(await host.init(link), /#beckon-device\./);
});

test("a port in use is named, with the flag that picks another", async (t) => {
  const scope = new Scope(t);
  const command = [RELAY, "serve", "--listen", world.relay.address, "--data", scope.directory()];
  failsInOneLine(await new Process(scope, command).exited(), /in use/, /--listen/);
});

test("opening a device link never spends it, Pair does, and a bad one is named on the phone", async (t) => {
  const scope = new Scope(t);
  const [previewer, phone] = [await Phone.start(scope, world.push), await Phone.start(scope, world.push)];
  const link = await owner.invite(DEVICE);
  await previewer.open(link);
  await previewer.button("Pair").waitFor();

  await phone.pair(link);
  await world.host.standIn("Seen after pairing");
  await phone.shows("Seen after pairing");

  await previewer.tap("Pair");
  await previewer.shows(/(used|spent).*new/i);
  for (const [bad, line] of [
    [await expired(DEVICE), /expired.*new/i],
    [mistyped(await owner.invite(DEVICE)), /not know this link; copy it again/i],
  ]) {
    await previewer.open(bad);
    await previewer.tap("Pair");
    await previewer.shows(line);
  }
});
