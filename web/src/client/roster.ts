// The roster: a hash chain of signed entries that says who is in a fleet. This judges entries by the
// same rules as the protocol crate's roster.rs, and shared cases keep the two equal.

import type * as W from "../wire/index.ts";
import {
  CLOCK_TOLERANCE,
  MAX_APPROVAL_MS,
  MAX_APPROVALS,
  MAX_COVER_MS,
  MAX_ENTRIES,
  MAX_ENTRY_BYTES,
  MAX_EVERYDAY_ENTRIES,
  MAX_PEOPLE,
  MAX_READERS,
} from "../wire/index.ts";
import { ENTRY, PASS } from "../wire/kinds.ts";
import { idOf, onCurve } from "./keys.ts";
import { type Approval, isInForce, isOwnBusiness, type Person } from "./people.ts";
import { headerOf, signedDigest, unverified, verify } from "./signed.ts";
import { Trouble } from "./trouble.ts";

const FAULTS = {
  out_of_order: "a roster entry does not follow the one before",
  not_an_owner: "only an owner or the recovery key can change the fleet",
  unknown: "that id is not in this fleet",
  removed: "that member was removed from the fleet",
  invite_spent: "this link was already used; ask an owner for a new one",
  invite_expired:
    "this link has expired; ask an owner for a new one, or run `agent-bridge invite device` on your computer",
  invite_revoked: "this link was revoked; ask an owner for a new one",
  bad_keys: "a roster entry brings keys that are not valid, or not new",
  bad_wraps: "a roster entry does not hand the reading key to exactly those who may read",
  too_long: "a cover lasts at most 31 days, and a standing approval one day",
  full: "the roster is past one of its limits: on entries, devices, people or standing approvals",
};
export type RosterFault = keyof typeof FAULTS;

export function demand(holds: unknown, otherwise: RosterFault): asserts holds {
  if (!holds) throw new Trouble(otherwise, FAULTS[otherwise]);
}

export interface Member {
  keys: W.Keys;
  grant: W.Grant;
  label: W.Sealed<W.Label>;
  invite: W.MemberId;
  joined: number;
}

export interface Invite {
  keys: W.Keys;
  grant: W.Grant;
  label: W.Sealed<W.Label>;
  made: number;
  expires: number;
  by: W.MemberId;
  /** `lapsed`: it had expired when the reading key changed. */
  state: "open" | "spent" | "revoked" | "lapsed";
}

export interface Epoch {
  reading: W.PublicKey;
  previous: Wrap | null;
  /** Its secret half, for each reader. */
  wraps: Map<W.MemberId, Wrap>;
}

export type Standing = "level" | "behind" | "ahead" | "forked";
type Wrap = W.Wrapped<W.ReadingSecret>;
type Action<Type> = Extract<W.Action, { type: Type }>;

export const isOwner = (grant?: W.Grant): boolean => grant?.type === "device" && grant.role === "owner";
export const mayAnswer = (grant?: W.Grant): boolean => grant?.type === "device" && grant.role !== "viewer";
export const maySteer = (grant?: W.Grant): boolean => grant?.type === "device" && grant.steer;
export const admits = (invite: Invite, at: number): boolean =>
  invite.state === "open" && at <= invite.expires;

export function demandAdmits(invite: Invite, at: number): void {
  demand(invite.state !== "spent", "invite_spent");
  demand(invite.state !== "revoked", "invite_revoked");
  demand(admits(invite, at), "invite_expired");
}

/** A verified chain, and the state that it leads to. It never changes: `extended` gives a longer one. */
export class Roster {
  entries: W.Signed<W.Entry>[] = [];
  digests: W.Digest[] = [];
  /** Removed ones too; `member` leaves those out. */
  joined = new Map<W.MemberId, Member>();
  invites = new Map<W.MemberId, Invite>();
  removed = new Set<W.MemberId>();
  /** For a device that was removed or given another role, the last such time at which it could answer. */
  answeredUntil = new Map<W.MemberId, number>();
  epochs: Epoch[] = [];
  /** The device invites that were given the current reading key, open or not. */
  keyedLinks = new Set<W.MemberId>();
  /** That key for open links, as far as this copy wrote or fetched them. They are no part of the chain. */
  linkKeys = new Map<W.MemberId, Wrap>();
  replacedRecoveries = new Map<W.MemberId, W.Keys>();
  /** How long the chain was once a reader was last removed; 0 if none has been. */
  removedAt = 0;
  /** The key that opens summaries and nothing else, once an owner has named it for the current reading key. */
  summaryKey?: W.PublicKey;
  people = new Map<W.PersonId, Person>();
  /** Whose each member and invite has been, oldest first. */
  assignments = new Map<W.MemberId, { at: number; person?: W.PersonId }[]>();
  /** By their entries' digests. */
  approvals = new Map<W.Digest, Approval>();

  private constructor(
    readonly fleet: W.FleetId,
    public recovery: W.Keys,
    public recoveryId: W.MemberId,
  ) {}

  /**
   * Verifies a whole chain. The caller checks that `fleet` is the fleet that it meant. A `saved` one had its signatures
   * checked before it was stored beside the keys, and is read at each start and each push.
   */
  static async from(entries: W.Signed<W.Entry>[], { saved = false } = {}): Promise<Roster> {
    const [first] = entries;
    demand(first !== undefined, "out_of_order");
    demand(first.length <= MAX_ENTRY_BYTES, "full");
    const { previous, action } = unverified(ENTRY, first);
    demand(previous === null && action.type === "found", "out_of_order");
    const { recovery, reading } = action;
    await verify(ENTRY, first, recovery, null);
    demand(await onCurve(recovery.sign, recovery.seal, reading), "bad_keys");
    const roster = new Roster(await signedDigest(first), recovery, await idOf(recovery));
    roster.entries.push(first);
    roster.digests.push(roster.fleet);
    roster.epochs.push({ reading, previous: null, wraps: new Map() });
    for (const entry of entries.slice(1)) await roster.append(entry, saved);
    return roster;
  }

  /** With the entries from index `from` on, passing over those that it has. */
  async extended(from: number, entries: W.Signed<W.Entry>[]): Promise<Roster> {
    let roster: Roster = this;
    for (const [offset, entry] of entries.entries()) {
      const known = roster.digests[from + offset];
      if (known) {
        demand(known === (await signedDigest(entry)), "out_of_order");
        continue;
      }
      if (roster === this) roster = this.copy();
      await roster.append(entry);
    }
    return roster;
  }

  get head(): W.Head {
    return { len: this.digests.length, hash: this.digests.at(-1) ?? this.fleet };
  }

  get current(): Epoch {
    return this.epochs.at(-1) as Epoch;
  }

  get readingKey(): W.PublicKey {
    return this.current.reading;
  }

  /** A host or device that has joined and is not removed. */
  member(id: W.MemberId): Member | undefined {
    return this.removed.has(id) ? undefined : this.joined.get(id);
  }

  /** The keys of anything that was ever in the chain, removed or not. */
  keys(id: W.MemberId): W.Keys | undefined {
    if (id === this.recoveryId) return this.recovery;
    return (this.joined.get(id) ?? this.invites.get(id))?.keys ?? this.replacedRecoveries.get(id);
  }

  /** Whether `id` is an owner's device or the recovery key. */
  isOwner(id: W.MemberId): boolean {
    return id === this.recoveryId || isOwner(this.member(id)?.grant);
  }

  mayAnswer(id: W.MemberId): boolean {
    return mayAnswer(this.member(id)?.grant);
  }

  /** Whose a member or an invite is, or was at a time. Before it was first anyone's, it counts as that person's. */
  personOf(id: W.MemberId, at = Infinity): W.PersonId | undefined {
    const all = this.assignments.get(id);
    return (all?.findLast((one) => one.at <= at) ?? all?.[0])?.person;
  }

  standing(other: W.Head): Standing {
    if (other.len > this.digests.length) return "behind";
    if (this.digests[other.len - 1] !== other.hash) return "forked";
    return other.len === this.digests.length ? "level" : "ahead";
  }

  /** Whether `id` is a device or a device invite, and so may hold the reading key. */
  removalRotates(id: W.MemberId): boolean {
    return (this.joined.get(id) ?? this.invites.get(id))?.grant.type === "device";
  }

  /** The recovery key and the devices, once `gone` has left. */
  readersWithout(gone?: W.MemberId): Map<W.MemberId, W.Keys> {
    const readers = new Map([[this.recoveryId, this.recovery]]);
    for (const [id, { grant, keys }] of this.joined)
      if (grant.type === "device" && !this.removed.has(id)) readers.set(id, keys);
    if (gone) readers.delete(gone);
    return readers;
  }

  /** The device invites that admit a newcomer at this time. */
  openLinks(at: number): W.MemberId[] {
    return [...this.keyedLinks].filter((id) => admits(this.invites.get(id) as Invite, at));
  }

  /** Whether the current reading key was given to a link that is spent, expired or revoked. */
  hasDeadLink(at: number): boolean {
    return this.openLinks(at).length < this.keyedLinks.size;
  }

  /** Whom a pass vouches for. Only history may take one whose host or invite has since been removed. */
  async checkPass(pass: W.Signed<W.Pass>, { evenRemoved = false } = {}) {
    const inviteId = headerOf(pass).kid;
    const invite = this.invites.get(inviteId);
    demand(invite?.grant.type === "hosts", "unknown");
    const { keys } = await verify(PASS, pass, invite.keys, this.fleet);
    const id = await idOf(keys).catch(() => "");
    demand(evenRemoved || (invite.state === "open" && !this.removed.has(id)), "removed");
    demand((await onCurve(keys.sign, keys.seal)) && !this.keys(id), "bad_keys");
    return { id, keys, invite: inviteId, label: invite.label };
  }

  /** A host's keys, from the chain or else from its pass, whose invite is then given too. */
  async host(
    id: W.MemberId,
    pass: W.Signed<W.Pass> | null,
    { evenRemoved = false } = {},
  ): Promise<{ keys: W.Keys; invite?: W.MemberId }> {
    const member = evenRemoved ? this.joined.get(id) : this.member(id);
    if (member?.grant.type === "host") return { keys: member.keys };
    demand(pass, "unknown");
    const vouched = await this.checkPass(pass, { evenRemoved });
    demand(vouched.id === id, "bad_keys");
    return vouched;
  }

  private copy(): Roster {
    return Object.assign(new Roster(this.fleet, this.recovery, this.recoveryId), {
      entries: [...this.entries],
      digests: [...this.digests],
      joined: new Map(this.joined),
      invites: new Map(this.invites),
      removed: new Set(this.removed),
      answeredUntil: new Map(this.answeredUntil),
      epochs: this.epochs.with(-1, { ...this.current, wraps: new Map(this.current.wraps) }),
      keyedLinks: new Set(this.keyedLinks),
      linkKeys: new Map(this.linkKeys),
      replacedRecoveries: new Map(this.replacedRecoveries),
      removedAt: this.removedAt,
      summaryKey: this.summaryKey,
      people: new Map(this.people),
      assignments: new Map(this.assignments),
      approvals: new Map(this.approvals),
    });
  }

  private async append(signed: W.Signed<W.Entry>, saved = false): Promise<void> {
    demand(this.entries.length < MAX_ENTRIES && signed.length <= MAX_ENTRY_BYTES, "full");
    const signer = headerOf(signed).kid;
    const keys = this.keys(signer);
    demand(keys, "unknown");
    const { previous, at, action, summary_key } = saved
      ? unverified(ENTRY, signed)
      : await verify(ENTRY, signed, keys, this.fleet);
    demand(previous === this.head.hash && action.type !== "found", "out_of_order");
    const digest = await signedDigest(signed);
    const namesKeys = this.isOwner(signer) || ("rotation" in action && action.rotation);
    if (action.type === "join") await this.join(signer, at, action);
    else {
      this.checkAuthority(signer, action);
      if (action.type === "invite") await this.invite(signer, at, action);
      else if (action.type === "set_role") this.setRole(at, action);
      else if (action.type === "remove") await this.remove(at, action);
      else if (action.type === "rekey") await this.rotate(action.rotation, at);
      else if (action.type === "replace_recovery") await this.replaceRecovery(signer, at, action);
      else if (action.type === "name") this.name(signer, action);
      else if (action.type === "assign") this.assign(at, action);
      else if (action.type === "cover") this.cover(signer, at, action);
      else if (action.type === "approve") this.approve(digest, signer, at, action);
      else if (action.type !== "publish") this.revoke(at, action);
    }
    if (namesKeys && summary_key && (await onCurve(summary_key))) this.summaryKey = summary_key;
    this.digests.push(digest);
    this.entries.push(signed);
  }

  private checkAuthority(signer: W.MemberId, action: W.Action): void {
    demand(this.isOwner(signer) || isOwnBusiness(this, signer, action), "not_an_owner");
    const isEveryday =
      action.type === "approve" ||
      (action.type === "cover" && action.cover) ||
      (action.type !== "revoke" && !this.isOwner(signer));
    demand(!isEveryday || this.entries.length < MAX_EVERYDAY_ENTRIES, "full");
  }

  private demandNamed(person?: W.PersonId | null): void {
    demand(!person || this.people.has(person), "unknown");
  }

  private giveTo(id: W.MemberId, at: number, person?: W.PersonId): void {
    const before = this.assignments.get(id) ?? [];
    if (person || before.length > 0) this.assignments.set(id, [...before, { at, person }]);
  }

  private name(namedBy: W.MemberId, { person, profile }: Action<"name">): void {
    for (const other of profile.reaches) this.demandNamed(other);
    demand(this.people.size < MAX_PEOPLE || this.people.has(person), "full");
    this.people.set(person, { ...this.people.get(person), profile, namedBy });
  }

  private assign(at: number, { id, person }: Action<"assign">): void {
    this.demandNamed(person);
    demand(this.member(id) || this.invites.has(id), "unknown");
    if (!this.isOwner(id)) this.revokeDeviceInvitesBy(id);
    this.endGrantsBy(id, at);
    this.giveTo(id, at, person ?? undefined);
  }

  private endGrantsBy(device: W.MemberId, at: number): void {
    for (const [id, one] of this.approvals)
      if (one.by === device) this.approvals.set(id, { revoked: at, ...one });
    for (const [id, one] of this.people)
      if (one.cover?.askedBy === device) this.people.set(id, { ...one, cover: undefined });
  }

  private cover(askedBy: W.MemberId, at: number, { cover }: Action<"cover">): void {
    const id = this.personOf(askedBy);
    const person = id && this.people.get(id);
    demand(person, "unknown");
    this.demandNamed(cover?.by);
    demand(!cover || cover.until <= at + MAX_COVER_MS, "too_long");
    this.people.set(id, { ...person, cover: cover ? { ...cover, askedBy, at } : undefined });
  }

  private approve(
    id: W.Digest,
    by: W.MemberId,
    made: number,
    { until, terms, permits }: Action<"approve">,
  ): void {
    demand(this.mayAnswer(by), "unknown");
    demand(until <= made + MAX_APPROVAL_MS, "too_long");
    const inForce = [...this.approvals.values()].filter(
      (one) => one.made <= made + CLOCK_TOLERANCE && isInForce(one, made),
    );
    demand(inForce.length < MAX_APPROVALS, "full");
    this.approvals.set(id, { by, made, until, terms, hosts: Object.keys(permits) });
  }

  private revoke(at: number, { approval: id }: Action<"revoke">): void {
    const approval = this.approvals.get(id);
    demand(approval && approval.revoked === undefined, "unknown");
    this.approvals.set(id, { ...approval, revoked: at });
  }

  private async newcomer(keys: W.Keys): Promise<W.MemberId> {
    demand(await onCurve(keys.sign, keys.seal), "bad_keys");
    const id = await idOf(keys);
    demand(!this.keys(id) && !this.removed.has(id), "bad_keys");
    return id;
  }

  private async invite(
    by: W.MemberId,
    at: number,
    { keys, grant, expires, label, wrap, person }: Action<"invite">,
  ) {
    const id = await this.newcomer(keys);
    this.demandNamed(person);
    demand(wrap === null || grant.type === "device", "bad_wraps");
    if (grant.type === "device") {
      demand(this.readersWithout().size + this.openLinks(at).length <= MAX_READERS, "full");
      this.keyedLinks.add(id);
      if (wrap !== null) this.current.wraps.set(id, wrap);
    }
    this.giveTo(id, at, person);
    this.invites.set(id, { keys, grant, label, made: at, expires, by, state: "open" });
  }

  private async join(invite: W.MemberId, joined: number, { keys, label, wrap, rotation }: Action<"join">) {
    const offer = this.invites.get(invite);
    demand(offer && offer.grant.type !== "hosts", "not_an_owner");
    demandAdmits(offer, joined);
    const id = await this.newcomer(keys);
    if (wrap === null) demand(Boolean(rotation) === (offer.grant.type === "device"), "bad_wraps");
    else {
      // Only an invite of version 1 can be spent as that version did.
      demand(!rotation && this.current.wraps.has(invite), "bad_wraps");
      this.current.wraps.set(id, wrap);
    }
    this.close(invite, "spent");
    this.giveTo(id, joined, this.personOf(invite));
    this.joined.set(id, { keys, grant: offer.grant, label, invite, joined });
    if (rotation) await this.rotate(rotation, joined);
  }

  private setRole(at: number, { device, role, steer }: Action<"set_role">): void {
    demand(!this.removed.has(device), "removed");
    const member = this.joined.get(device);
    demand(member?.grant.type === "device", "unknown");
    if (mayAnswer(member.grant)) this.answeredUntil.set(device, at);
    this.joined.set(device, { ...member, grant: { type: "device", role, steer } });
    if (role === "viewer") this.endGrantsBy(device, at);
    if (role !== "owner") this.revokeDeviceInvitesBy(device);
  }

  private async remove(at: number, { id, rotation }: Action<"remove">): Promise<void> {
    demand(!this.removed.has(id), "removed");
    demand(id !== this.recoveryId, "unknown");
    demand((rotation !== null) === this.removalRotates(id), "bad_wraps");
    this.close(id, "revoked");
    this.revokeDeviceInvitesBy(id);
    this.endGrantsBy(id, at);
    if (this.mayAnswer(id)) this.answeredUntil.set(id, at);
    this.removed.add(id);
    if (!rotation) return;
    await this.rotate(rotation, at);
    this.removedAt = this.entries.length + 1;
  }

  private async replaceRecovery(old: W.MemberId, at: number, action: Action<"replace_recovery">) {
    demand(old === this.recoveryId, "not_an_owner");
    this.recoveryId = await this.newcomer(action.recovery);
    this.replacedRecoveries.set(old, this.recovery);
    this.recovery = action.recovery;
    this.revokeDeviceInvitesBy(old);
    this.removed.add(old);
    await this.rotate(action.rotation, at);
    this.removedAt = this.entries.length + 1;
  }

  /** The new key must go to every reader, and to nobody else but invites of version 1 that stay open. */
  private async rotate({ reading, previous, wraps: listed }: W.Rotation, at: number): Promise<void> {
    demand(await onCurve(reading), "bad_keys");
    const wraps = new Map(Object.entries(listed));
    const readers = this.readersWithout();
    const open = new Set(this.openLinks(at));
    for (const id of readers.keys()) demand(wraps.has(id), "bad_wraps");
    for (const id of wraps.keys())
      demand(readers.has(id) || (open.has(id) && this.current.wraps.has(id)), "bad_wraps");
    for (const id of this.keyedLinks) if (!open.has(id)) this.close(id, "lapsed");
    this.keyedLinks = open;
    this.linkKeys.clear();
    this.epochs.push({ reading, previous, wraps });
    this.summaryKey = undefined;
  }

  /** A former owner knows the secrets of the invites that it made, and could come back through one. */
  private revokeDeviceInvitesBy(owner: W.MemberId): void {
    for (const id of this.keyedLinks) if (this.invites.get(id)?.by === owner) this.close(id, "revoked");
  }

  private close(id: W.MemberId, state: Invite["state"]): void {
    const invite = this.invites.get(id);
    if (invite?.state !== "open") return;
    this.invites.set(id, { ...invite, state });
    this.current.wraps.delete(id);
    this.linkKeys.delete(id);
  }
}
