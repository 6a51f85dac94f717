// Moving the focus among cards and runs. It moves only on a key, and never around the end of the list.
import { attempts } from "./answers.ts";

/** What last had the focus, among the stops as they then stood: a card may leave, and its place still counts. */
let last: { stop: HTMLElement; among: HTMLElement[] } | undefined;

const allStops = (): HTMLElement[] => [...document.querySelectorAll<HTMLElement>("article, a.run")];

/** Such a card is about to leave, so stopping at it would make a key's effect depend on its pace. */
function isAnswered({ id }: HTMLElement): boolean {
  const state = attempts.peek()[id]?.state;
  return state === "sent" || state === "settled";
}

export function noteFocus(target: HTMLElement): void {
  const stop = target.closest<HTMLElement>("article, a.run");
  last = stop ? { stop, among: allStops() } : undefined;
}

export function step(from: HTMLElement, by: 1 | -1): void {
  const next = stopsAhead(from, by).find((stop) => !isAnswered(stop));
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: next.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
}

function stopsAhead(from: HTMLElement, by: 1 | -1): HTMLElement[] {
  const after = (stop: HTMLElement, stops: HTMLElement[]) => {
    const ordered = by > 0 ? stops : stops.toReversed();
    return ordered.slice(ordered.indexOf(stop) + 1);
  };
  const stops = allStops();
  const current = stops.find((stop) => stop.contains(from));
  if (current) return after(current, stops);
  const top = document.querySelector("header.top")?.getBoundingClientRect().bottom ?? 0;
  const fromSight = stops.filter((stop) => stop.getBoundingClientRect().bottom > top);
  if (!last || last.stop.isConnected) return fromSight;

  const neighbours = after(last.stop, last.among).filter((stop) => stop.isConnected);
  // Past the end of the list that was, only what has come since lies ahead.
  const known = new Set(last.among);
  const newCards = by > 0 ? stops.filter((stop) => stop.matches("article") && !known.has(stop)) : [];
  const cards = neighbours.filter((stop) => stop.matches("article"));
  return by > 0 ? [...cards, ...newCards, ...neighbours] : neighbours;
}
