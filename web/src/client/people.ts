// Whose each device and host is, and who may act on whose hosts: the roster's rules of the protocol crate's people.rs.
import type * as W from "../wire/index.ts";
import { CLOCK_TOLERANCE } from "../wire/index.ts";

/** What these rules ask of a roster. */
interface Roster {
  people: Map<W.PersonId, Person>;
  assignments: Map<W.MemberId, unknown>;
  invites: Map<W.MemberId, { by: W.MemberId; grant: W.Grant }>;
  member(id: W.MemberId): { grant: W.Grant } | undefined;
  isOwner(id: W.MemberId): boolean;
  mayAnswer(id: W.MemberId): boolean;
  personOf(id: W.MemberId): W.PersonId | undefined;
}

export interface Person {
  profile: W.Profile;
  namedBy: W.MemberId;
  cover?: W.Cover & { askedBy: W.MemberId; at: number };
}

/** A standing approval. */
export interface Approval {
  by: W.MemberId;
  made: number;
  until: number;
  terms: W.Sealed<W.Terms>;
  hosts: W.MemberId[];
  /** When it was revoked, or its device lost the right to give it. */
  revoked?: number;
}

export const isInForce = ({ until, revoked }: Approval, now: number): boolean =>
  now < until && revoked === undefined;

export function coverOf(roster: Roster, person: W.PersonId, now: number): W.Cover | undefined {
  const cover = roster.people.get(person)?.cover;
  return cover && cover.at <= now + CLOCK_TOLERANCE && now < cover.until ? cover : undefined;
}

export const isReachable = (roster: Roster, person: W.PersonId): boolean =>
  [...roster.assignments.keys()].some((id) => roster.personOf(id) === person && roster.mayAnswer(id));

/** Whether the hosts of `holder`, or with none the team's, are within a device's scope. */
export function reaches(
  roster: Roster,
  device: W.MemberId,
  holder: W.PersonId | undefined,
  now: number,
): boolean {
  const person = roster.personOf(device);
  if (!holder || person === holder || (roster.isOwner(device) && !isReachable(roster, holder))) return true;
  const profile = person && roster.people.get(person)?.profile;
  if (!profile) return false;
  return (
    profile.reaches_all || profile.reaches.includes(holder) || coverOf(roster, holder, now)?.by === person
  );
}

/** When a block that began at `since` pages its person's cover, if there is one, and when everyone who may answer. */
export function turns(
  roster: Roster,
  holder: W.PersonId,
  since: number,
  now: number,
): { cover?: W.PersonId; next: number; last: number } {
  const patience = roster.people.get(holder)?.profile.patience ?? 0;
  const next = isReachable(roster, holder) ? since + patience : since;
  const cover = coverOf(roster, holder, Math.max(now, next))?.by;
  return { cover, next, last: cover ? next + patience : next };
}

/** What a device may sign with no owner: nothing that gives anyone more than it has itself. */
export function isOwnBusiness(roster: Roster, device: W.MemberId, action: W.Action): boolean {
  const grant = roster.member(device)?.grant;
  if (grant?.type !== "device") return false;
  const own = roster.personOf(device);
  if (action.type === "invite") {
    const given = action.grant;
    const isNoWider =
      given.type === "device"
        ? (given.role === grant.role || given.role === "viewer") && (grant.steer || !given.steer)
        : given.type === "host" && grant.role !== "viewer";
    return own !== undefined && action.person === own && action.wrap === null && isNoWider;
  }
  if (action.type === "remove") {
    const invite = roster.invites.get(action.id);
    return (
      own !== undefined &&
      roster.personOf(action.id) === own &&
      invite?.by === device &&
      invite.grant.type !== "hosts"
    );
  }
  return ["cover", "approve", "revoke"].includes(action.type) && grant.role !== "viewer";
}
