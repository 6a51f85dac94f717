// Writes protocol/vectors/web.json: this client's output, for the protocol crate's tests to check.
import { writeFileSync } from "node:fs";
import { digestOf, encode } from "../src/client/bytes.ts";
import { type Keyring, newKeyring } from "../src/client/keys.ts";
import { linkUrl, recoveryKeyText } from "../src/client/link.ts";
import { expel, found, invite, join, renewKey, replaceRecovery, setRole } from "../src/client/manage.ts";
import { seal, wrap } from "../src/client/seal.ts";
import { newSeed } from "../src/client/seed.ts";
import { sign, signedDigest } from "../src/client/signed.ts";
import type { Grant, Order } from "../src/wire/index.ts";
import { LABEL, MARK, PARCEL, SIGN_IN } from "../src/wire/kinds.ts";
import { ORDER } from "../src/wire/records.ts";

const at = 1_800_000_000_000;
const OWNER: Grant = { type: "device", role: "owner", steer: false };

const [replaced, recovery, host] = [await newSeed(), await newSeed(), await newSeed()];
const [phone, lost] = [await newKeyring(), await newKeyring()];
let roster = await found(replaced.keyring, at);
const { fleet } = roster;

async function admit(by: Keyring, grant: Grant, newcomer: Keyring, name: string): Promise<void> {
  const made = await invite(roster, by, { grant, name: "invite", at, expires: at + 1 });
  roster = await join(made.roster, made.keyring, newcomer.keys, name, at);
}

await admit(replaced.keyring, OWNER, phone, "Zoë’s phone 📱");
await admit(phone, { type: "host" }, host.keyring, "laptop");
await admit(phone, OWNER, lost, "lost");
const unused = await invite(roster, phone, { grant: OWNER, name: "unused", at: at - 2, expires: at - 1 });
roster = await renewKey(unused.roster, phone, at);
roster = await replaceRecovery(roster, replaced.keyring, recovery.keyring.keys, at);
const open = await invite(roster, phone, { grant: OWNER, name: "open", at, expires: at + 1 });
roster = await expel(open.roster, phone, lost.id, at);
roster = await setRole(roster, phone, { device: phone.id, role: "owner", steer: true }, at);

const ask = '{"type":"notice","text":"ä \u202e 📱"}';
const choice = { type: "deny", reason: "half a pair: \ud83d", end_turn: true } as const;
const act = { type: "answer", request: "request", digest: await digestOf(ask), choice } as const;
const answer: Order = { host: host.keyring.id, run: "run", head: roster.head, act };
const order = await sign(ORDER, answer, phone, fleet);
const name = await seal(LABEL, { name: "renamed" }, roster, phone.id);

const vectors = {
  fleet,
  head: roster.head,
  entries: roster.entries,
  host_seed: encode(host.seed),
  phone: phone.id,
  lost: lost.id,
  recovery_key: recoveryKeyText(fleet, recovery.seed),
  link_keys: Object.fromEntries(roster.linkKeys),
  device_link: linkUrl("https://example.com/beckon", open.link),
  sign_in: await sign(SIGN_IN, { challenge: "challenge" }, phone, fleet),
  ask,
  order_digest: await signedDigest(order),
  parcel: await wrap(PARCEL, { order }, host.keyring.keys.seal, fleet),
  mark: await sign(
    MARK,
    { host: host.keyring.id, run: "run", counter: 1, name, locked: true, cleared: null },
    phone,
    fleet,
  ),
};
writeFileSync(
  new URL("../../protocol/vectors/web.json", import.meta.url),
  `${JSON.stringify(vectors, null, 2)}\n`,
);
