// The protocol crate's output, and RFC 9180's, as this client reads them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { decode, digestOf } from "../src/client/bytes.ts";
import { importPair, newKeyring } from "../src/client/keys.ts";
import { linkUrl, parseLink, parseRecoveryKey, recoveryKeyText, relayUrl } from "../src/client/link.ts";
import { renewKey } from "../src/client/manage.ts";
import { Roster } from "../src/client/roster.ts";
import { Reader, suite, unwrap } from "../src/client/seal.ts";
import { keyringOf } from "../src/client/seed.ts";
import { sign, unverified, verify } from "../src/client/signed.ts";
import { ENTRY, LABEL, PARCEL, PASS } from "../src/wire/kinds.ts";
import { ORDER } from "../src/wire/records.ts";

const read = (name) =>
  JSON.parse(readFileSync(new URL(`../../protocol/vectors/${name}.json`, import.meta.url)));
const rust = read("rust");
const roster = await Roster.from(rust.entries);
const who = (name) => keyringOf(decode(rust.seeds[name]));

test("HPKE opens RFC 9180's vector for this suite, with a key that cannot be exported", async () => {
  const vector = read("rfc9180");
  const bytes = (name) => new Uint8Array(Buffer.from(vector[name], "hex"));
  const pair = await importPair(bytes("skRm"), Buffer.from(bytes("pkRm")).toString("base64url"));
  assert.equal(pair.privateKey.extractable, false);
  assert.deepEqual(
    await suite.Open(pair, bytes("enc"), bytes("ct"), { info: bytes("info"), aad: bytes("aad") }),
    bytes("pt"),
  );
});

test("Rust's roster leads to the same fleet, head and ids", async () => {
  assert.deepEqual([roster.fleet, roster.head], [rust.fleet, rust.head]);
  for (const name of Object.keys(rust.seeds)) assert.equal((await who(name)).id, rust.ids[name]);
  assert.equal((await roster.checkPass(rust.pass)).id, rust.ids.sandbox);
});

for (const file of ["rust", "rust-v1", "people"]) {
  const vectors = read(file);
  const before = await Roster.from(vectors.entries);
  for (const { name, entry, refusal } of vectors.next_entries) {
    test(`${file}: ${name}: ${refusal ?? "accepted"}`, async () => {
      const next = before.extended(before.head.len, [entry]);
      const code = refusal
        ?.replace(/\(.*/, "")
        .replace(/\B[A-Z]/g, "_$&")
        .toLowerCase();
      if (code) await assert.rejects(next, { code });
      else assert.equal((await next).head.len, vectors.head.len + 1);
      assert.deepEqual(before.head, vectors.head);
    });
  }
}

test("a link reads only with the key that Rust put beside the chain", async () => {
  const link = await keyringOf(parseLink(rust.device_link).link.seed);
  const copy = await Roster.from(rust.entries);
  await assert.rejects(Reader.of(copy, link));
  copy.linkKeys.set(link.id, rust.link_keys[link.id]);
  const [{ name, sealed }] = rust.labels_by_host;
  assert.deepEqual(await (await Reader.of(copy, link)).open(LABEL, sealed, rust.ids.host), { name });
});

test("an owner retires a link that version 1 spent, and then reads all that came before", async () => {
  const old = read("rust-v1");
  const owner = await keyringOf(decode(old.seeds.owner));
  const { entry } = old.next_entries.find(({ name }) => name === "a device joins");
  const spent = await Roster.from([...old.entries, entry]);
  const retired = await renewKey(spent, owner, 0);
  assert.notEqual(retired.readingKey, spent.readingKey);
  assert.equal(await renewKey(retired, owner, 0), retired);
  const [{ name, sealed }] = old.labels_by_host;
  assert.deepEqual(await (await Reader.of(retired, owner)).open(LABEL, sealed, old.ids.host), { name });
});

test("a newcomer that spoils the key that it brings locks nobody out", async () => {
  const link = await keyringOf(parseLink(rust.device_link).link.seed);
  const joining = unverified(ENTRY, rust.next_entries.find(({ name }) => name === "a device joins").entry);
  const { rotation } = joining.action;
  for (const id in rotation.wraps) rotation.wraps[id] = "spoiled";
  const spoiled = await roster.extended(roster.head.len, [await sign(ENTRY, joining, link, rust.fleet)]);
  const mended = await renewKey(spoiled, await who("owner"), joining.at);
  const [{ name, sealed }] = rust.labels_by_host;
  for (const chain of [spoiled, mended]) {
    const reader = await Reader.of(chain, await who("recovery"));
    assert.deepEqual(await reader.open(LABEL, sealed, rust.ids.host), { name });
    assert.equal(reader.byEpoch.at(-1) !== undefined, chain === mended);
  }
});

test("links and recovery keys are read as chats and terminals leave them", () => {
  const pasted = read("pasted");
  const readers = {
    link(text) {
      const { relay, link } = parseLink(text);
      return linkUrl(relay, link);
    },
    recovery_key(text) {
      const { fleet, seed } = parseRecoveryKey(text);
      return recoveryKeyText(fleet, seed);
    },
  };
  for (const [kind, parse] of Object.entries(readers)) {
    for (const { name, text, refusal } of pasted[`${kind}s`]) {
      const code = refusal?.replace(/\B[A-Z]/g, "_$&").toLowerCase();
      if (code) assert.throws(() => parse(text), { code }, name);
      else assert.equal(parse(text), pasted[kind], name);
    }
  }
});

test("a relay's address has one stored form, and what is none is named", () => {
  assert.equal(relayUrl(" relay.example/beckon/#/x "), "https://relay.example/beckon");
  assert.equal(relayUrl("HTTP://localhost:8787/"), "http://localhost:8787");
  for (const typed of ["", "/", "a b", "ftp://relay.example"])
    assert.throws(() => relayUrl(typed), /relay's address/);
});

test("an owner and the recovery key read both sides of a removal, and the removed device neither", async () => {
  for (const name of ["owner", "recovery"]) {
    const reader = await Reader.of(roster, await who(name));
    for (const { name, sealed } of rust.labels_by_host) {
      assert.deepEqual(await reader.open(LABEL, sealed, rust.ids.host), { name });
      await assert.rejects(reader.open(LABEL, sealed, rust.ids.owner));
    }
  }
  await assert.rejects(Reader.of(roster, await who("removed")));
  await assert.rejects(Reader.of(roster, await who("host")));
});

test("Rust's order opens and verifies, for its own purpose and signer only", async () => {
  const { order } = await unwrap(PARCEL, rust.order_from_owner.parcel, (await who("host")).seal, rust.fleet);
  const keys = roster.keys(rust.ids.owner);
  assert.deepEqual(await verify(ORDER, order, keys, rust.fleet), rust.order_from_owner.order);
  assert.equal(await digestOf("ä"), rust.order_from_owner.order.act.digest);
  await assert.rejects(verify(PASS, order, keys, rust.fleet), /another purpose/);
  await assert.rejects(verify(ORDER, order, roster.keys(rust.ids.host), rust.fleet), /does not match/);
});

test("a link is read however it was pasted, and a damaged one says so", () => {
  const url = rust.device_link;
  for (const pasted of [url, `\ufeff "${url}"\r\n`, `<${url}>.`, `${url.slice(0, 60)}\n  ${url.slice(60)}`]) {
    const { relay, link } = parseLink(pasted);
    assert.equal(linkUrl(relay, link), url);
  }
  assert.throws(() => parseLink(url.slice(0, -3)), /cut short/);
  assert.throws(() => parseLink("https://example.com/"), /not a Beckon link/);
  assert.throws(() => parseLink("https://example.com/#beckon-init.abc"), /agent-bridge init/);
  assert.deepEqual(parseRecoveryKey(` ${rust.recovery_key}\n`), {
    fleet: rust.fleet,
    seed: decode(rust.seeds.recovery),
  });
  assert.throws(() => parseRecoveryKey(url), /not a recovery key/);
});

test("a device's own keys cannot be exported", async () => {
  const { sign, seal } = await newKeyring();
  for (const key of [sign, seal.privateKey]) await assert.rejects(crypto.subtle.exportKey("jwk", key));
});

test("a reading key whose halves differ is refused", async () => {
  await assert.rejects(importPair((await who("owner")).firstReading, roster.readingKey));
});
