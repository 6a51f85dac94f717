// When to warn of a host link's end.
import type { Invite } from "../client/roster.ts";

const DAY_MS = 24 * 60 * 60 * 1000;
const WEEK_MS = 7 * DAY_MS;

/**
 * Whether a reusable host link is within a week of its expiry, on either side, and may be in use. Sandboxes come and
 * go while no app is open, so a link that was made to last is taken to be in use though none was seen.
 */
export function isExpiring(
  { grant, state, made, expires }: Invite,
  wasSeenInUse: boolean,
  now: number,
): boolean {
  if (grant.type !== "hosts" || state !== "open" || Math.abs(expires - now) > WEEK_MS) return false;
  return wasSeenInUse || expires - made > WEEK_MS + DAY_MS;
}
