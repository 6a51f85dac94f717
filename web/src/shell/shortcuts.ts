// Keyboard shortcuts. Each one presses what a finger would, so every guard on a button holds for its key.
import { go } from "./route.ts";
import { preferences, say } from "./state.ts";

export const SHORTCUTS = [
  ["j k", "Next or previous card or run"],
  ["a", "Allow the card in focus"],
  ["d", "Deny the card in focus"],
  ["Enter", "Deny with the reason typed"],
  ["/", "Search the fleet"],
  ["1 – 4", "Fleet, History, Members, Settings"],
  ["?", "This list"],
] as const;

const SCREENS = ["", "history", "members", "settings"];

const FIELD = "input:not([type=radio], [type=checkbox]), textarea, select";
/** Sooner than this after a character of text, `a` and `d` are letters of it. */
const TYPING_MS = 1500;
/** They wait this long to see whether they start a word. */
const HOLD_MS = 400;
const NEVER = Number.NEGATIVE_INFINITY;

let typedAt = NEVER;
/** A card's field goes when its request is settled, and its user, who may not be looking, types on. */
let field: Element | undefined;
let held: HTMLElement | undefined;
let holding: ReturnType<typeof setTimeout> | undefined;

const fieldHasGone = (): boolean => field?.isConnected === false;
const cardField = (target: Element): Element | undefined =>
  target.matches(FIELD) && target.closest("article") ? target : undefined;

export function listenForShortcuts(): void {
  addEventListener("pointerdown", startAfresh);
  addEventListener("focusin", ({ target }) => {
    if (target instanceof Element && !fieldHasGone()) field = cardField(target);
  });
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || !preferences.value.shortcuts) return;
    if (!(target instanceof HTMLElement) || document.querySelector("dialog[open]")) return;
    const inField = target.matches(FIELD);
    if (key === "Escape" || (key === "Enter" && inField)) {
      startAfresh();
      if (key === "Escape" && inField) (target.closest("article") ?? document.querySelector("main"))?.focus();
    } else if (inField) [field, typedAt] = [cardField(target), event.timeStamp];
    else if (key.length > 1 || (key === " " && target.matches("input, button"))) return;
    else if (fieldHasGone())
      say("The field that you were typing in has gone. Press Esc to use the shortcuts.");
    else if (obey(event, target)) event.preventDefault();
    else {
      if (held) say(`That “${held.dataset.key}” was taken for typing.`);
      hold(undefined);
      typedAt = event.timeStamp;
    }
  });
}

function startAfresh(): void {
  [field, typedAt] = [undefined, NEVER];
  hold(undefined);
}

/** False for a character of text. */
function obey({ key, repeat, timeStamp }: KeyboardEvent, target: HTMLElement): boolean {
  const screen = SCREENS[Number(key) - 1];
  if (key === "j" || key === "k") step(target, key === "j" ? 1 : -1);
  else if (key === "a" || key === "d") {
    const button = target.closest("article")?.querySelector<HTMLElement>(`[data-key=${key}]`);
    if (repeat) return true;
    if (!button || held) return false;
    if (timeStamp - typedAt < TYPING_MS) {
      say(`That “${key}” was taken for typing.`);
      return false;
    }
    press(button);
  } else if (key === "/") {
    const search = document.querySelector<HTMLInputElement>("input[type=search]");
    search?.focus();
    search?.select();
  } else if (key === "?") go("settings/keys");
  else if (screen !== undefined) go(screen);
  else return false;
  return true;
}

function step(from: HTMLElement, by: number): void {
  const stops = [...document.querySelectorAll<HTMLElement>("article, a.run")];
  const at = stops.findIndex((stop) => stop.contains(from));
  const top = document.querySelector("header.top")?.getBoundingClientRect().bottom ?? 0;
  const next = at < 0 ? stops.find((stop) => stop.getBoundingClientRect().bottom > top) : stops[at + by];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: next.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
}

/** No finger reaches a button that is out of sight, so the key first brings it there. */
function press(button: HTMLElement): void {
  const { x, y, width, height } = button.getBoundingClientRect();
  if (document.elementFromPoint(x + width / 2, y + height / 2) !== button)
    button.scrollIntoView({ block: "nearest" });
  else if (!button.hasAttribute("aria-disabled")) hold(button);
}

/** Shows a button as pressed, and clicks it unless it is let go first. A card that changes meanwhile disables it. */
function hold(button: HTMLElement | undefined): void {
  clearTimeout(holding);
  held?.removeAttribute("data-held");
  held = button;
  if (!button) return;
  button.setAttribute("data-held", "");
  holding = setTimeout(() => {
    hold(undefined);
    if (button.isConnected) button.click();
  }, HOLD_MS);
}
