// The relay can neither read nor approve. A double in front of the real one tries all that a relay could.
// Messages on one socket keep their order, so a true Deny sent after a trick shows that the trick did nothing.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { digestOf } from "../web/src/client/bytes.ts";
import { newKeyring } from "../web/src/client/keys.ts";
import { seal, wrap } from "../web/src/client/seal.ts";
import { headerOf, sign, signedDigest } from "../web/src/client/signed.ts";
import { ENTRY, LABEL, PARCEL, READING_KEY } from "../web/src/wire/kinds.ts";
import { ORDER } from "../web/src/wire/records.ts";
import { ALLOW } from "./harness/device.ts";
import { bash } from "./harness/model.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const world = await World.start({ after }, { double: true });
const { double, host } = world;
const device = await world.device();

async function blocked(name, on = host) {
  const agent = await on.standIn(name);
  const hook = await agent.block(bash("make deploy"));
  return { agent, hook, request: await device.request(name) };
}

function tellHost(id, message) {
  const isItsReport = ({ toRelay, text }) => {
    const { type, update } = JSON.parse(text);
    return toRelay && type === "report" && headerOf(update).kid === id;
  };
  double.messages.findLast(isItsReport).link.toClient(JSON.stringify(message));
}

/** An Allow that is right in every public respect, signed by `signer`. The relay is even given the digest. */
async function sendAllow(request, signer, head = device.client.fleet.roster.head) {
  const { roster } = device.client.fleet;
  const act = { type: "answer", request: request.id, digest: await digestOf(request.shown), choice: ALLOW };
  const order = await sign(
    ORDER,
    { host: request.run.host, run: request.run.id, head, act },
    signer,
    roster.fleet,
  );
  const parcel = await wrap(PARCEL, { order }, roster.keys(request.run.host).seal, roster.fleet);
  tellHost(request.run.host, { type: "order", parcel });
}

async function isStillOpen({ hook, request }) {
  assert.equal((await device.deny(request, "Still mine to answer")).type, "done");
  assert.equal((await decisionOf(hook)).behavior, "deny");
}

test("the proof that opened the app's socket opens no other", async (t) => {
  const own = await World.start(t, { double: true });
  const { double, relay } = own;
  await own.device();
  const [greeting] = double.sent("sign_in");
  const forged = {
    ...greeting,
    sign_in: { ...greeting.sign_in, proof: `${greeting.sign_in.proof.slice(0, -8)}AAAAAAAA` },
  };
  for (const [body, why] of [
    [greeting, /used before/],
    [forged, /proof is not valid/],
  ]) {
    const response = await fetch(`http://${relay.address}/v1/poll`, {
      method: "POST",
      body: JSON.stringify(body),
    });
    assert.match((await response.json()).message, why);
  }
});

test("the control: made in the same way with the device's own key, an answer is taken", async () => {
  const { hook, request } = await blocked("The control");
  await sendAllow(request, device.client.keyring);
  assert.deepEqual(await decisionOf(hook), { behavior: "allow" });
});

test("it cannot forge an answer, in its own name or a device's", async () => {
  const block = await blocked("Forged");
  const own = await newKeyring();
  await sendAllow(block.request, own);
  await sendAllow(block.request, { ...own, id: device.id });
  await isStillOpen(block);
});

test("it cannot replay an answer when the same command is asked again", async () => {
  const { agent, hook, request } = await blocked("Replayed");
  await device.allow(request);
  assert.deepEqual(await decisionOf(hook), { behavior: "allow" });
  const { parcel } = double.sent("order").at(-1);

  const again = {
    hook: await agent.block(bash("make deploy")),
    request: await device.request("Replayed", { after: request }),
  };
  tellHost(request.run.host, { type: "order", parcel });
  await isStillOpen(again);
});

test("it cannot move an answer to another request, on this host or another", async (t) => {
  const [meant, sibling] = [await blocked("Meant"), await blocked("Sibling")];
  const elsewhere = await blocked("Elsewhere", await world.addHost(t));
  const ordersBefore = double.sent("order").length;
  double.tamper = ({ text }) => (JSON.parse(text).type === "order" ? undefined : text);
  const verdict = device.allow(meant.request);
  const { parcel } = await until("the answer is held back", () => double.sent("order")[ordersBefore]);
  double.beHonest();

  tellHost(elsewhere.request.run.host, { type: "order", parcel });
  await isStillOpen(elsewhere);
  tellHost(sibling.request.run.host, {
    type: "order",
    parcel,
    run: sibling.request.run.id,
    request: sibling.request.id,
  });
  await isStillOpen(sibling);
  assert.equal((await verdict).type, "done");
  assert.deepEqual(await decisionOf(meant.hook), { behavior: "allow" });
});

test("an answer to other text than the host's is refused", async () => {
  const block = await blocked("Swapped");
  const verdict = await device.allow({
    ...block.request,
    shown: block.request.shown.replace("deploy", "test"),
  });
  assert.equal(verdict.type, "refused");
  await isStillOpen(block);
});

test("it cannot add a device", async () => {
  const block = await blocked("Intruded");
  const { roster } = device.client.fleet;
  const [inviteKeys, intruder] = [await newKeyring(), await newKeyring()];
  const introduce = async ({ id, keys }) => ({
    keys,
    label: await seal(LABEL, { name: "Intruder" }, roster, id),
    wrap: await wrap(READING_KEY, "A".repeat(43), keys.seal, roster.fleet),
  });
  const entry = (previous, action, signer) =>
    sign(ENTRY, { previous, at: Date.now(), action }, signer, roster.fleet);
  const grant = { type: "device", role: "owner", steer: true };
  const invite = { type: "invite", grant, expires: Date.now() + 600_000, ...(await introduce(inviteKeys)) };
  const join = { type: "join", ...(await introduce(intruder)) };

  for (const signer of [intruder, { ...intruder, id: device.id }]) {
    const invited = await entry(roster.head.hash, invite, signer);
    const entries = [invited, await entry(await signedDigest(invited), join, inviteKeys)];
    const head = { len: roster.head.len + 2, hash: await signedDigest(entries[1]) };
    const stretch = { from: roster.head.len, entries, head };
    for (const link of new Set(double.messages.map(({ link }) => link))) {
      link.toClient(JSON.stringify({ type: "roster", roster: stretch }));
    }
    await sendAllow(block.request, intruder, head);
    await assert.rejects(
      device.client.api.request("POST", `fleets/${roster.fleet}/roster`, { body: stretch }),
    );
  }

  // A member may hang up on a relay that lies, so the true Deny waits for everyone to be back.
  await until("the host takes a true answer", () => device.deny(block.request));
  assert.equal((await decisionOf(block.hook)).behavior, "deny");
  assert.equal(device.client.fleet.roster.member(intruder.id), undefined);
  assert.deepEqual(device.client.fleet.roster.head, roster.head);
});

test("a device that shows another roster stops a host's answers, until it is removed", async (t) => {
  const other = await world.addHost(t);
  const viewer = await world.device("--role", "viewer");
  const block = await blocked("Forked", other);
  const { head } = viewer.client.fleet.roster;
  await sendAllow(block.request, viewer.client.keyring, { ...head, hash: await digestOf("another history") });

  await until("the host names the device", async () =>
    `${(await other.status()).warnings}`.includes(viewer.id),
  );
  assert.equal((await device.allow(block.request)).type, "refused");
  await host.ok(["remove", viewer.id], { env: { BECKON_RECOVERY_KEY: host.recoveryKey } });
  await until("the warning goes", async () => !`${(await other.status()).warnings}`.includes(viewer.id));
  await isStillOpen(block);
});
