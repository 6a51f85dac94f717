// Which open requests are shown as one: twins that one tap answers, and notices with one cause.
import { parseAsk, plainCommand } from "../client/ask.ts";
import type { Ask, Limit } from "../wire/index.ts";
import type { Place } from "./queue.ts";

/** Hosts word the end of one limit a little differently. The relay's pager allows for as much. */
const SAME_END_WITHIN_MS = 3 * 60_000;

/** The host reads the command properly. This only spares it the question for every other. */
const GIT_STEP = /(?:^|[\s;&|(])git\s+(?:-[Cc]\s+\S+\s+|--\S+\s+)*(commit|push)(?![\w-])/g;

export function gitSteps(ask?: Ask): Set<string | undefined> {
  const command = ask?.type === "permission" && ask.input.type === "command" ? ask.input.command : "";
  return new Set([...command.matchAll(GIT_STEP)].map(([, step]) => step));
}

export interface Pile {
  kind: "twins" | "notices";
  /** Oldest first. A pile of one is an ordinary card. */
  places: [Place, ...Place[]];
}

export const limitOf = ({ run, request }: Place): Limit | undefined =>
  run.envelope.alerts.find(({ id }) => id === request.id)?.limit;

/** The model's description of a command and the agent's suggested rules are no part of what is allowed. */
function twinKey({ run, request, changed }: Place): string | undefined {
  const ask = parseAsk(request.ask);
  if (ask?.type !== "permission" || request.masked || request.terminal_only || changed) return undefined;
  // Each would commit or push something else, which its own card shows.
  if (gitSteps(ask).size > 0) return undefined;
  const input = ask.input.type === "command" ? ask.input.command : ask.input;
  return JSON.stringify([
    run.card.project,
    run.card.site,
    ask.tool,
    input,
    plainCommand(ask) ? null : ask.extra,
  ]);
}

/** Piles keep the order of their first cards. `canAnswer` is whether this device may answer on that card's host. */
export function piles(cards: Place[], canAnswer: (place: Place) => boolean): Pile[] {
  const found = new Map<string, Pile>();
  const ends: Limit[] = [];
  const causeOf = (place: Place): string => {
    const limit = limitOf(place);
    if (!limit?.until) return place.request.ask;
    const isSame = ({ agent, until }: Limit) =>
      agent === limit.agent && Math.abs((until ?? 0) - (limit.until ?? 0)) <= SAME_END_WITHIN_MS;
    if (!ends.some(isSame)) ends.push(limit);
    return `limit ${ends.findIndex(isSame)}`;
  };
  for (const place of cards) {
    const kind = parseAsk(place.request.ask)?.type === "notice" ? "notices" : "twins";
    const key = kind === "notices" ? causeOf(place) : (canAnswer(place) && twinKey(place)) || place.key;
    const pile = found.get(key);
    if (pile) pile.places.push(place);
    else found.set(key, { kind, places: [place] });
  }
  return [...found.values()];
}
