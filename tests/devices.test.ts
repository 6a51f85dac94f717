// More than one device, and more than one fleet, on one relay.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Device } from "./harness/device.ts";
import { holds } from "./harness/files.ts";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { Phone } from "./harness/phone.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after }, { double: true });
const { host, double } = world;
const owner = await world.device();

test("two devices answer at once: one wins, and both learn which", async () => {
  const other = await world.device();
  const hook = await (await host.standIn("A race")).block(bash("make deploy"));
  const [mine, theirs] = [await owner.request("A race"), await other.request("A race")];

  const verdicts = await Promise.all([owner.allow(mine), other.deny(theirs, "No")]);
  assert.deepEqual(verdicts.map(({ type }) => type).sort(), ["done", "late"]);
  const [winner, behavior] = verdicts[0].type === "done" ? [owner, "allow"] : [other, "deny"];
  assert.equal((await decisionOf(hook)).behavior, behavior);
  assert.equal(verdicts.find(({ type }) => type === "late").outcome.device, winner.id);
  for (const device of [owner, other]) {
    const { card } = await device.sees("A race", "settled", (run) => run.card.settled.length === 1);
    assert.deepEqual(
      [card.settled[0].outcome.device, card.settled[0].outcome.choice.type],
      [winner.id, behavior],
    );
  }
});

test("a phone's answer is unconfirmed until the host speaks, and the loser is shown who won", async (t) => {
  const scope = new Scope(t);
  const rival = await Device.pair(scope, world.push, await world.deviceLink(), "Kitchen tablet");
  const phone = await Phone.start(scope, world.push);
  await phone.pair(await world.deviceLink());
  const hook = await (await host.standIn("A slow line")).block(bash("make release"));
  const request = await rival.request("A slow line");

  const held = [];
  double.tamper = (message) =>
    JSON.parse(message.text).type === "order" ? void held.push(message) : message.text;
  await phone.allow("make release");
  await phone.watch("the answer is unconfirmed", (text) => held.length === 1 && /confirm/i.test(text));
  double.beHonest();

  await rival.deny(request);
  held[0].link.toRelay(held[0].text);
  assert.equal((await decisionOf(hook)).behavior, "deny");
  await phone.shows(/denied.*Kitchen tablet|Kitchen tablet.*denied/i);
});

test("a viewer sees a request and cannot answer it", async (t) => {
  const link = await owner.invite({ type: "device", role: "viewer", steer: false });
  const viewer = await Device.pair(new Scope(t), world.push, link);
  const hook = await (await host.standIn("Only watched")).block(bash("make deploy"));
  const request = await viewer.request("Only watched");

  // An honest relay might stop it first; this one passes it straight to the host.
  const toHost = double.messages.findLast(({ text }) => JSON.parse(text).type === "report").link;
  double.tamper = ({ text }) => (JSON.parse(text).type === "order" ? toHost.toClient(text) : text);
  assert.equal((await viewer.allow(request)).type, "refused");
  double.beHonest();

  await owner.deny(await owner.request("Only watched"));
  assert.equal((await decisionOf(hook)).behavior, "deny");
});

test("one fleet sees nothing of another, and cannot reach its hosts", async (t) => {
  const scope = new Scope(t);
  const theirHost = new Host(scope);
  const messagesBefore = double.messages.length;
  const stranger = await Device.pair(
    scope,
    world.push,
    await theirHost.init(await world.relay.newInitLink()),
  );
  await Promise.all([owner.subscribe(), stranger.subscribe()]);

  const hook = await (await host.standIn("Ours")).block(bash("make ours"));
  const ours = await owner.request("Ours");
  await owner.isPagedFor(ours.id);
  await (await theirHost.standIn("Theirs")).block(bash("make theirs"));
  const theirs = await stranger.request("Theirs");
  assert.deepEqual(await stranger.isPagedFor(theirs.id), [theirs.id]);

  const parcel = "AAAAstranger";
  stranger.client.connection.send({ type: "order", host: ours.run.host, parcel });
  const { link } = await double.sees("the stranger's order", ({ text }) => text.includes(parcel));
  await double.sees(
    "its refusal",
    (message) => message.link === link && /undelivered|refused/.test(message.text),
  );
  await owner.deny(ours);
  await decisionOf(hook);
  await owner.records(1);

  const since = double.messages.slice(messagesBefore).filter(({ toRelay }) => !toRelay);
  assert.ok(!since.some(({ text }) => text.includes(parcel)));
  const told = since.filter((message) => message.link === link && !/undelivered/.test(message.text));
  const asked = await Promise.all(
    ["hosts", "records", "pages", "roster?from=0"].map((path) => stranger.client.api.call("GET", path)),
  );
  const everything = Buffer.from(JSON.stringify([told.map(({ text }) => text), asked]));
  assert.ok(holds(everything, theirs.run.host));
  assert.ok(!holds(everything, owner.client.fleet.roster.fleet, ours.run.host, ours.id, owner.id));
  assert.ok(!owner.runs.some(({ card }) => card.name === "Theirs"));
});
