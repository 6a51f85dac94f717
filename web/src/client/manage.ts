// Writing roster entries. Each function gives a longer roster, which has judged the entry as any other
// member will; the caller then offers the new entries to the relay.
import type { Action, Grant, Keys, MemberId, PersonId, Role, Rotation } from "../wire/index.ts";
import { ENTRY, LABEL, READING_KEY } from "../wire/kinds.ts";
import { type Bytes, encode } from "./bytes.ts";
import { idOf, type Keyring } from "./keys.ts";
import type { InviteLink } from "./link.ts";
import { demand, demandAdmits, Roster } from "./roster.ts";
import { ownKey, type ReadingKey, readingSecret, seal, summarySecret, wrap } from "./seal.ts";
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
  {
    grant,
    name,
    at,
    expires,
    person,
  }: { grant: Grant; name: string; at: number; expires: number; person?: PersonId },
): Promise<{ roster: Roster; link: InviteLink; keyring: Keyring }> {
  const { seed, keyring } = await newSeed();
  const { id, keys } = keyring;
  const label = await seal(LABEL, { name }, before, id);
  const roster = await write(before, owner, at, {
    type: "invite",
    keys,
    grant,
    expires,
    label,
    wrap: null,
    person,
  });
  if (grant.type === "device") await giveToLink(roster, id, await readingSecret(roster, owner));
  const link = { fleet: roster.fleet, entry: roster.head.hash, seed, device: grant.type === "device" };
  return { roster, link, keyring };
}

/** Spends a single-use invite on a newcomer's keys. A device brings a new reading key, which its link never gets. */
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
  const id = await idOf(keys);
  const action = { type: "join", keys, label: await seal(LABEL, { name }, roster, id), wrap: null } as const;
  if (offer.grant.type !== "device") return append(roster, invite, at, action);
  const readers = roster.readersWithout().set(id, keys);
  return writeRotation(roster, invite, readers, at, (rotation) => ({ ...action, rotation }));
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
  const readers = roster.readersWithout(id);
  return writeRotation(roster, owner, readers, at, (rotation) => ({ type: "remove", id, rotation }));
}

/** Replaces the reading key if a dead link was given it, or if whoever brought it kept it from this owner. */
export async function renewKey(roster: Roster, owner: Keyring, at: number): Promise<Roster> {
  if (!roster.hasDeadLink(at) && (await ownKey(roster, owner, roster.current))) return roster;
  return writeRotation(roster, owner, roster.readersWithout(), at, (rotation) => ({
    type: "rekey",
    rotation,
  }));
}

/** From here on the old recovery key signs nothing, and reads nothing new. */
export async function replaceRecovery(
  roster: Roster,
  old: Keyring,
  recovery: Keys,
  at: number,
): Promise<Roster> {
  const readers = roster.readersWithout(old.id).set(await idOf(recovery), recovery);
  return writeRotation(roster, old, readers, at, (rotation) => ({
    type: "replace_recovery",
    recovery,
    rotation,
  }));
}

/** Appends an entry that brings a new reading key, and wraps that key for the links that stay open. */
async function writeRotation(
  before: Roster,
  signer: Keyring,
  readers: Map<MemberId, Keys>,
  at: number,
  action: (rotation: Rotation) => Action,
): Promise<Roster> {
  let old: ReadingKey | undefined;
  for (const epoch of before.epochs.toReversed()) old ??= await ownKey(before, signer, epoch);
  demand(old, "not_an_owner");
  const fresh = randomScalar();
  const reading = pointOf(fresh);
  const previous = await wrap(READING_KEY, encode(old.scalar), reading, before.fleet);
  const wraps: Rotation["wraps"] = {};
  for (const [id, keys] of readers)
    wraps[id] = await wrap(READING_KEY, encode(fresh), keys.seal, before.fleet);
  const roster = await append(before, signer, at, action({ reading, previous, wraps }), fresh);
  for (const id of roster.openLinks(at)) await giveToLink(roster, id, fresh);
  return roster;
}

async function giveToLink(roster: Roster, link: MemberId, reading: Bytes): Promise<void> {
  const keys = roster.keys(link);
  demand(keys, "unknown");
  roster.linkKeys.set(link, await wrap(READING_KEY, encode(reading), keys.seal, roster.fleet));
}

/** Appends an entry that keeps the reading key. An owner's names the summary key, if no entry has yet. */
export async function write(roster: Roster, owner: Keyring, at: number, action: Action): Promise<Roster> {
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
