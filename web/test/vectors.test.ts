// The protocol crate's output, and RFC 9180's, as this client reads them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { decode, digestOf } from "../src/client/bytes.ts";
import { importPair, newKeyring } from "../src/client/keys.ts";
import { LABEL, ORDER, PARCEL, PASS } from "../src/client/kinds.ts";
import { linkUrl, parseLink, parseRecoveryKey } from "../src/client/link.ts";
import { Roster } from "../src/client/roster.ts";
import { Reader, suite, unwrap } from "../src/client/seal.ts";
import { keyringOf } from "../src/client/seed.ts";
import { verify } from "../src/client/signed.ts";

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

for (const { name, entry, refusal } of rust.next_entries) {
  test(`${name}: ${refusal ?? "accepted"}`, async () => {
    const next = roster.extended(roster.head.len, [entry]);
    const code = refusal
      ?.replace(/\(.*/, "")
      .replace(/\B[A-Z]/g, "_$&")
      .toLowerCase();
    if (code) await assert.rejects(next, { code });
    else assert.equal((await next).head.len, rust.head.len + 1);
    assert.deepEqual(roster.head, rust.head);
  });
}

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
