// This device's answers on their way, and the queue of cards. Both outlast any one screen.
import { effect, signal } from "@preact/signals";
import type { Run } from "../client/fleet.ts";
import { explain } from "../client/trouble.ts";
import { advance, type Place, placeKey, type Queue } from "../model/queue.ts";
import { visible } from "../model/visible.ts";
import type { Choice, Outcome, Request, Verdict } from "../wire/index.ts";
import { device, paired, say } from "./state.ts";

/** A hand that has just touched or moved is likely about to tap. */
const HAND_MS = 700;
/** A mouse that never rests must not keep a new card away. */
const MAX_HOLD_MS = 3000;
const RECHECK_MS = 200;

export type Attempt =
  | { state: "sent" }
  | { state: "settled"; outcome: Outcome; late: boolean }
  | { state: "failed"; why: string };

export const attempts = signal<Record<string, Attempt | undefined>>({});
export const queue = signal<Queue>({ cards: [], lately: [] });

export async function answer(run: Run, request: Request, choice: Choice, shown: string): Promise<void> {
  const key = placeKey(run, request);
  const note = (attempt?: Attempt) => {
    attempts.value = { ...attempts.value, [key]: attempt };
  };
  if (attempts.value[key]?.state === "sent") return;
  note({ state: "sent" });
  try {
    const verdict = await device().answer(run, request, choice, shown);
    if (verdict.type === "late") {
      note({ state: "settled", outcome: verdict.outcome, late: true });
      return sayUnlessShown(key, `Your answer to “${visible(request.title)}” came too late.`);
    }
    if (verdict.type !== "done") throw refusal(verdict);
    const outcome: Outcome = { type: "answered", device: device().id, choice };
    note(choice.type === "terminal" ? undefined : { state: "settled", outcome, late: false });
  } catch (error) {
    const why = explain(error);
    note({ state: "failed", why });
    sayUnlessShown(key, `Your answer to “${visible(request.title)}” is not confirmed: ${why}`);
  }
}

/** The card tells of it, but may have left, or its reader may have moved on. A hidden app waits until it is looked at. */
function sayUnlessShown(key: string, text: string): void {
  const isOnScreen = (words: Element): boolean => {
    const { top, bottom } = words.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  requestAnimationFrame(() => {
    const words = document.getElementById(key)?.querySelectorAll("[role=alert], .verdict") ?? [];
    if (![...words].some(isOnScreen)) say(text);
  });
}

export function forgetFailure(key: string): void {
  if (attempts.value[key]?.state === "failed") attempts.value = { ...attempts.value, [key]: undefined };
}

function wasLate(key: string): boolean {
  const attempt = attempts.peek()[key];
  return attempt?.state === "settled" && attempt.late;
}

export function refusal(verdict: Verdict): Error {
  if (verdict.type === "refused") return new Error(verdict.reason);
  return new Error(
    verdict.type === "late" ? "that request is already settled" : "the host's reply made no sense",
  );
}

/** How a request ended, by its host's word alone. */
export function outcomeOf({ key, run, request }: Place): Outcome | undefined {
  const attempt = attempts.value[key];
  const settled = run.card.settled.find((one) => one.request === request.id);
  return settled?.outcome ?? (attempt?.state === "settled" ? attempt.outcome : undefined);
}

export function keepQueue(): void {
  let [handAt, freeAt, pressed] = [0, 0, false];
  let timer: ReturnType<typeof setTimeout> | undefined;
  const step = () => {
    const [now, runs] = [Date.now(), paired.peek()?.fleet.runs ?? new Map()];
    const held =
      pressed || (now - handAt < HAND_MS && now - freeAt < MAX_HOLD_MS && queue.peek().cards.length > 0);
    if (!held) freeAt = now;
    const next = advance(queue.peek(), runs, now, held, wasLate);
    if (!same(next.cards, queue.peek().cards) || !same(next.lately, queue.peek().lately)) queue.value = next;
    clearTimeout(timer);
    if (held || next.lately.length > 0 || next.cards.some(({ closed }) => closed))
      timer = setTimeout(step, RECHECK_MS);
  };
  for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"] as const) {
    addEventListener(type, ({ buttons }) => {
      if (Date.now() - handAt > HAND_MS) freeAt = Date.now();
      handAt = Date.now();
      pressed = buttons === 1 && type !== "pointercancel";
    });
  }
  addEventListener("blur", () => (pressed = false));
  effect(() => {
    if (device()) step();
  });
}

const same = (a: Place[], b: Place[]): boolean =>
  a.length === b.length &&
  a.every(
    (place, at) => place.key === b[at]?.key && place.run === b[at]?.run && place.closed === b[at]?.closed,
  );
