// The order of the cards under "Needs you", which changes only when no finger is about to tap one.
import type { Run } from "../client/fleet.ts";
import type { Request } from "../wire/index.ts";

/** A settled card shows its outcome in place for this long, and then makes way for the next. */
export const IN_PLACE_MS = 1200;
/** Whoever answered too late expects another outcome, and needs time to read this one. */
export const LATE_IN_PLACE_MS = 4000;
/** After that, the outcome is a line below the queue. */
export const LATELY_MS = 40_000;

export interface Place {
  key: string;
  run: Run;
  request: Request;
  /** When this device saw it close. */
  closed?: number;
  /** What it asks has changed since this device first listed it. */
  changed?: boolean;
}

export interface Queue {
  cards: Place[];
  lately: Place[];
}

export const placeKey = (run: Run, request: Pick<Request, "id">): string => `${run.key}/${request.id}`;

/** What a device can answer comes first. */
const rank = ({ request }: Place): number => (request.terminal_only ? 1 : 0);

/** While `held`, cards change what they say, but none comes, goes or changes places. */
export function advance(
  queue: Queue,
  runs: Map<string, Run>,
  now: number,
  held: boolean,
  wasLate: (key: string) => boolean = () => false,
): Queue {
  const open = new Map<string, Place>();
  for (const run of runs.values()) {
    for (const request of run.card.requests)
      open.set(placeKey(run, request), { key: placeKey(run, request), run, request });
  }
  const refreshed = (place: Place): Place => {
    const current = open.get(place.key);
    if (current) return { ...current, changed: place.changed || current.request.ask !== place.request.ask };
    return { ...place, run: runs.get(place.run.key) ?? place.run, closed: place.closed ?? now };
  };
  const cards = queue.cards.map(refreshed);
  const lately = queue.lately.filter(({ key }) => !open.has(key)).map(refreshed);
  if (held) return { cards, lately };

  const leaves = ({ key, closed }: Place) =>
    closed !== undefined && now - closed >= (wasLate(key) ? LATE_IN_PLACE_MS : IN_PLACE_MS);
  for (const { key } of cards) open.delete(key);
  return {
    cards: [...cards.filter((place) => !leaves(place)), ...open.values()].sort(
      (a, b) => rank(a) - rank(b) || a.request.since - b.request.since,
    ),
    lately: [...cards.filter(leaves), ...lately].filter(({ closed = now }) => now - closed < LATELY_MS),
  };
}
