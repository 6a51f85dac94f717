// What a device makes of a relay's messages, honest or not.
import assert from "node:assert/strict";
import { test } from "node:test";
import { check } from "../src/client/audit.ts";
import { decode, digestOf, encode } from "../src/client/bytes.ts";
import { Fleet } from "../src/client/fleet.ts";
import { newKeyring } from "../src/client/keys.ts";
import { expel, found, invite, join, setRole } from "../src/client/manage.ts";
import { Opening } from "../src/client/opening.ts";
import { seal } from "../src/client/seal.ts";
import { newSeed } from "../src/client/seed.ts";
import { sign, unverified } from "../src/client/signed.ts";
import * as K from "../src/wire/kinds.ts";
import { AUDIT, ORDER, RECORD } from "../src/wire/records.ts";

const CARD = {
  agent: "",
  project: "",
  cwd: "",
  started: 1,
  guess: false,
  requests: [],
  settled: [],
  timeline: [],
  nonce: "n",
  steerable: false,
  switches: [],
};

async function setUp() {
  const recovery = (await newSeed()).keyring;
  let roster = await found(recovery, 1);
  const offer = async (grant) => {
    const made = await invite(roster, recovery, { grant, name: "sandbox", at: 1, expires: 9 });
    roster = made.roster;
    return made.keyring;
  };
  const admit = async (grant, name) => {
    const [keyring, invited] = [await newKeyring(), await offer(grant)];
    roster = await join(roster, invited, keyring.keys, name, 1);
    return keyring;
  };
  const phone = await admit({ type: "device", role: "owner", steer: false }, "phone");
  const viewer = await admit({ type: "device", role: "viewer", steer: false }, "phone");
  const [host, other] = [await admit({ type: "host" }, "laptop"), await admit({ type: "host" }, "server")];
  const reusable = await offer({ type: "hosts", cap: 2 });
  const fleet = await Fleet.of(roster, phone);
  const take = (message) => fleet.take(message, async () => {});
  const signed = (kind, payload, by) => sign(kind, payload, by, roster.fleet);
  const arrives = ({ id }, pass = null, online = true) =>
    take({ type: "host", host: { id, pass, online, since: 1, seen: null } });
  const update = async (
    by,
    counter,
    name,
    { head = roster.head, author = by, state = "working", started = 1 } = {},
  ) => {
    const envelope = {
      run: "run",
      parent: null,
      project: "p",
      state,
      since: 1,
      busy: true,
      attended: false,
      alerts: [],
    };
    const card = await seal(K.CARD, { ...CARD, name, started }, roster, author.id);
    return { type: "run", update: await signed(K.UPDATE, { head, counter, envelope, card }, by) };
  };
  const names = () => [...fleet.runs.values()].map(({ card }) => card.name);
  await arrives(host);
  return {
    roster,
    fleet,
    recovery,
    phone,
    viewer,
    host,
    other,
    reusable,
    take,
    signed,
    arrives,
    update,
    names,
  };
}

test("a host's warnings count only under its own signature and seal", async () => {
  const { roster, fleet, take, signed, host, other } = await setUp();
  const tells = async (signer, author) => {
    const health = await seal(K.HEALTH, { warnings: ["Hooks cannot run."] }, roster, author.id);
    const seen = await signed(K.SEEN, { head: roster.head, health }, signer);
    await take({ type: "host", host: { id: host.id, pass: null, online: true, since: 1, seen } });
    return fleet.hosts.get(host.id).warnings.join();
  };
  await assert.rejects(tells(other, host), { code: "signature" });
  assert.deepEqual(fleet.hosts.get(host.id).warnings, []);
  assert.match(await tells(host, other), /cannot read/);
  assert.equal(await tells(host, host), "Hooks cannot run.");
});

test("a host's join names no summary key, and a device's join and a removal each bring a new one", async () => {
  const { roster, phone, viewer } = await setUp();
  const { keys } = await newKeyring();
  const made = await invite(roster, phone, { grant: { type: "host" }, name: "", at: 1, expires: 9 });
  const joined = await join(made.roster, made.keyring, keys, "", 1);
  const entry = { ...unverified(K.ENTRY, joined.entries.at(-1)), summary_key: keys.seal };
  const naming = await sign(K.ENTRY, entry, made.keyring, roster.fleet);
  assert.ok(roster.summaryKey);
  assert.equal((await made.roster.extended(made.roster.head.len, [naming])).summaryKey, roster.summaryKey);
  const grant = { type: "device", role: "viewer", steer: false };
  const link = await invite(roster, phone, { grant, name: "", at: 1, expires: 9 });
  for (const after of [
    await join(link.roster, link.keyring, keys, "", 1),
    await expel(roster, phone, viewer.id, 1),
  ])
    assert.ok(after.summaryKey && after.summaryKey !== roster.summaryKey);
});

test("an older update never replaces a newer one, even after the run has left the list", async () => {
  const { take, update, host, names } = await setUp();
  const old = await update(host, 1, "old");
  await take(await update(host, 2, "new"));
  await take(old);
  assert.deepEqual(names(), ["new"]);
  await take({ type: "run_gone", host: host.id, run: "run" });
  await take(old);
  assert.deepEqual(names(), []);
});

test("only a host of this fleet can report, and not with another host's words", async () => {
  const { take, update, arrives, host, other, viewer, names } = await setUp();
  for (const poser of [await newKeyring(), viewer]) {
    await assert.rejects(arrives(poser));
    await assert.rejects(take(await update(poser, 1, "forged")));
  }
  await assert.rejects(take(await update({ ...other, id: host.id }, 1, "forged")));
  await arrives(other);
  await take(await update(other, 1, "copied", { author: host }));
  assert.deepEqual(names(), ["Unreadable run"]);
});

test("a sandbox shows its invite's name, and goes when the invite is revoked", async () => {
  const { fleet, roster, phone, reusable, other, signed, arrives, take, update, names } = await setUp();
  const sandbox = await newKeyring();
  const pass = await signed(K.PASS, { keys: sandbox.keys }, reusable);
  await assert.rejects(arrives(await newKeyring(), pass));
  await assert.rejects(arrives(sandbox, await signed(K.PASS, { keys: sandbox.keys }, other)));
  await arrives(sandbox, pass);
  await take(await update(sandbox, 1, "boxed"));
  assert.match(fleet.nameOf(sandbox.id), /^sandbox \w{4}$/);
  await fleet.adopt(await expel(roster, phone, reusable.id, 2));
  assert.deepEqual(names(), []);
});

test("a host on another branch of the roster is seen as forked", async () => {
  const { fleet, roster, take, update, host, other } = await setUp();
  await take(await update(host, 1, "run", { head: { ...roster.head, hash: await digestOf("elsewhere") } }));
  assert.deepEqual([fleet.forkedFrom(host.id), fleet.forkedFrom(other.id)], [true, false]);
});

test("a new connection drops what the relay no longer mentions", async () => {
  const { take, update, arrives, host, roster, names } = await setUp();
  await take(await update(host, 1, "run"));
  await take({ type: "welcome", version: 1, head: roster.head, now: 1 });
  await arrives(host);
  assert.deepEqual(names(), ["run"]);
  await take({ type: "synced" });
  assert.deepEqual(names(), []);
});

test("the live part is in no snapshot, and goes with its host's contact", async () => {
  const { fleet, roster, take, update, arrives, signed, host } = await setUp();
  await take(await update(host, 1, "run"));
  const before = fleet.snapshot();
  const part = { background_count: 3, unverified_count: 0, background: [], lately_ended: [], ticks: [] };
  const live = await seal(K.LIVE, part, roster, host.id);
  await take({ type: "live", live: await signed(K.LIVE_UPDATE, { run: "run", counter: 2, live }, host) });
  assert.equal(fleet.runs.get(`${host.id}/run`).live.background_count, 3);
  assert.deepEqual(fleet.snapshot(), before);
  await arrives(host, null, false);
  assert.equal(fleet.runs.get(`${host.id}/run`).live, undefined);
});

test("a viewer's mark hides nothing, and two devices of one name are told apart", async () => {
  const { fleet, take, update, signed, host, phone, viewer } = await setUp();
  await take(await update(host, 1, "run"));
  const mark = { host: host.id, run: "run", counter: 1, name: null, locked: false, cleared: 1 };
  await take({ type: "mark", mark: await signed(K.MARK, mark, viewer) });
  assert.equal(fleet.runs.get(`${host.id}/run`).note.cleared, null);
  assert.deepEqual([fleet.nameOf(phone.id), fleet.nameOf(viewer.id)], ["phone", "phone (2)"]);
});

test("a name and a clearing outlast their device, but not on a run that began long after it had gone", async () => {
  const { roster, recovery, phone, viewer, host, signed, update } = await setUp();
  const name = await seal(K.LABEL, { name: "Ours" }, roster, phone.id);
  const mark = await signed(
    K.MARK,
    { host: host.id, run: "run", counter: 1, name, locked: true, cleared: 1 },
    phone,
  );
  const removed = await expel(roster, recovery, phone.id, 2);
  const demoted = await setRole(roster, recovery, { device: phone.id, role: "viewer", steer: false }, 2);
  for (const after of [removed, demoted]) {
    const fleet = await Fleet.of(after, viewer);
    const take = (message) => fleet.take(message, async () => {});
    const note = () => fleet.runs.get(`${host.id}/run`).note;
    await take({ type: "host", host: { id: host.id, pass: null, online: true, since: 1, seen: null } });
    await take({ type: "mark", mark });
    await take(await update(host, 1, "run"));
    assert.deepEqual(note(), { counter: 1, name: "Ours", locked: true, cleared: 1 });
    await take(await update(host, 2, "run", { started: 2 * 86_400_000 }));
    assert.deepEqual(note(), { counter: 1, name: null, locked: true, cleared: null });
  }
});

test("an audit record is disputed where the device signed something else", async () => {
  const { fleet, roster, signed, host, other, phone } = await setUp();
  const allow = { type: "allow", rule: null };
  const proofOf = async (change, by = host) => {
    const act = {
      type: "answer",
      request: "request",
      digest: await digestOf("ask"),
      choice: allow,
      ...change,
    };
    const answer = await signed(ORDER, { host: host.id, run: "run", head: roster.head, act }, phone);
    const outcome = { type: "answered", device: phone.id, choice: allow };
    const plain = { name: "", project: "", title: "", ask: "ask", masked: false, since: 1, outcome, answer };
    const audit = await seal(AUDIT, plain, roster, host.id);
    const record = await signed(RECORD, { request: "request", run: "run", at: 2, audit }, by);
    return (await check(fleet, { host: host.id, pass: null, record })).proof;
  };
  assert.equal(await proofOf({}), "both");
  assert.equal(await proofOf({ digest: await digestOf("other") }), "disputed");
  assert.equal(await proofOf({ request: "other" }), "disputed");
  assert.equal(await proofOf({ choice: { type: "deny", reason: "", end_turn: false } }), "disputed");
  await assert.rejects(proofOf({}, other));
});

test("while opening, a blocked run goes first and live parts last, and nothing outlasts its end", async () => {
  const { update, host } = await setUp();
  const [calm, blocked] = [
    await update(host, 1, "calm"),
    await update(host, 1, "blocked", { state: "blocked" }),
  ];
  const [welcome, live, synced, gone] = ["welcome", "live", "synced", "run_gone"].map((type) => ({ type }));
  const opening = new Opening();
  const taken = (...messages) => messages.flatMap((message) => opening.release(message));
  assert.deepEqual(taken(welcome, calm, live, blocked), [welcome, blocked]);
  assert.deepEqual(taken(synced, live, calm), [calm, synced, live, live, calm]);
  assert.deepEqual(taken(welcome, calm, gone, synced), [welcome, calm, gone, synced]);
});

test("bytes have one spelling", () => {
  const alphabet = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_=+/ "];
  for (const text of ["", "Q", "QU", "QUJ"].flatMap((start) => alphabet.map((last) => start + last))) {
    if (Buffer.from(text, "base64url").toString("base64url") === text)
      assert.equal(encode(decode(text)), text);
    else assert.throws(() => decode(text), undefined, text);
  }
});
