// Writing roster entries. Each function gives a longer roster, which has judged the entry as any other
// member will; the caller then offers the new entries to the relay.
import type { Action, Grant, Keys, MemberId, Role, Rotation } from "../wire/index.ts";
import { type Bytes, encode } from "./bytes.ts";
import { idOf, type Keyring } from "./keys.ts";
import { ENTRY, LABEL, READING_KEY } from "./kinds.ts";
import type { InviteLink } from "./link.ts";
import { demand, demandAdmits, Roster } from "./roster.ts";
import { readingSecret, seal, summarySecret, wrap } from "./seal.ts";
import { newSeed, pointOf, randomScalar, type SeededKeyring } from "./seed.ts";
import { sign } from "./signed.ts";

/** A new fleet, whose only authority is the recovery key. */
export async function found(recovery: SeededKeyring, at: number): Promise<Roster> {
  const action: Action = { type: "found", recovery: recovery.keys, reading: pointOf(recovery.firstReading) };
  return Roster.from([await sign(ENTRY, { previous: null, at, action }, recovery, null)]);
}

export async function invite(
  before: Roster,
  owner: Keyring,
  { grant, name, at, expires }: { grant: Grant; name: string; at: number; expires: number },
): Promise<{ roster: Roster; link: InviteLink; keyring: Keyring }> {
  const { seed, keyring } = await newSeed();
  const introduction = await introduce(before, owner, keyring.keys, grant, name);
  const roster = await write(before, owner, at, { type: "invite", grant, expires, ...introduction });
  const link = { fleet: roster.fleet, entry: roster.head.hash, seed, device: grant.type === "device" };
  return { roster, link, keyring };
}

/** Spends a single-use invite on a newcomer's keys. */
export async function join(
  roster: Roster,
  invite: Keyring,
  keys: Keys,
  name: string,
  at: number,
): Promise<Roster> {
  const offer = roster.invites.get(invite.id);
  demand(offer, "unknown");
  demandAdmits(offer, at);
  const introduction = await introduce(roster, invite, keys, offer.grant, name);
  return append(roster, invite, at, { type: "join", ...introduction });
}

export function setRole(
  roster: Roster,
  owner: Keyring,
  change: { device: MemberId; role: Role; steer: boolean },
  at: number,
): Promise<Roster> {
  return write(roster, owner, at, { type: "set_role", ...change });
}

/** Removes a member or revokes an invite, and replaces the reading key if it could read. */
export async function expel(roster: Roster, owner: Keyring, id: MemberId, at: number): Promise<Roster> {
  if (!roster.removalRotates(id)) return write(roster, owner, at, { type: "remove", id, rotation: null });
  const fresh = randomScalar();
  const rotation = await rotate(roster, owner, fresh, id, at);
  return append(roster, owner, at, { type: "remove", id, rotation }, fresh);
}

async function rotate(
  roster: Roster,
  owner: Keyring,
  fresh: Bytes,
  gone: MemberId,
  at: number,
): Promise<Rotation> {
  const old = await readingSecret(roster, owner);
  const reading = pointOf(fresh);
  const wraps: Rotation["wraps"] = {};
  for (const [id, keys] of roster.readersWithout(gone, at)) {
    wraps[id] = await wrap(READING_KEY, encode(fresh), keys.seal, roster.fleet);
  }
  return { reading, previous: await wrap(READING_KEY, encode(old), reading, roster.fleet), wraps };
}

async function introduce(roster: Roster, from: Keyring, keys: Keys, grant: Grant, name: string) {
  const label = await seal(LABEL, { name }, roster, await idOf(keys));
  if (grant.type !== "device") return { keys, label, wrap: null };
  const secret = encode(await readingSecret(roster, from));
  return { keys, label, wrap: await wrap(READING_KEY, secret, keys.seal, roster.fleet) };
}

/** Appends an owner's entry that keeps the reading key. It names the summary key, if no entry has yet. */
async function write(roster: Roster, owner: Keyring, at: number, action: Action): Promise<Roster> {
  // A signer with no reading key is no owner, which the roster then says.
  const reading = roster.summaryKey ? undefined : await readingSecret(roster, owner).catch(() => undefined);
  return append(roster, owner, at, action, reading);
}

/** With a reading key's scalar, the entry names the summary key that goes with it. */
async function append(
  roster: Roster,
  signer: Keyring,
  at: number,
  action: Action,
  reading?: Bytes,
): Promise<Roster> {
  const summary_key = reading && pointOf(await summarySecret(reading));
  const entry = await sign(
    ENTRY,
    { previous: roster.head.hash, at, action, summary_key },
    signer,
    roster.fleet,
  );
  return roster.extended(roster.head.len, [entry]);
}
