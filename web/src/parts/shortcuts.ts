// Keyboard shortcuts. Each one presses a button, so every guard on the button holds for its key. What a key does
// depends on the keys before it, and not on their pace.

import { noteFocus, step } from "../shell/focus.ts";
import { go } from "../shell/route.ts";
import { preferences, say } from "../shell/state.ts";
import { isInSight, pressByKey, refuse } from "./steady.ts";

const CHORD = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘ Enter" : "Ctrl+Enter";

export const SHORTCUTS = [
  ["j k", "Next or previous card or run"],
  [CHORD, "Allow the card in focus"],
  ["d", "Deny the card in focus"],
  ["Enter", "Deny with the reason typed"],
  ["Esc", "Leave a field, or end stray typing"],
  ["/", "Search the fleet"],
  ["1 – 4", "Fleet, History, Members, Settings"],
  ["?", "This list"],
] as const;

const SCREENS = ["", "history", "members", "settings"];

const FIELD = "input:not([type=radio], [type=checkbox]), textarea, select";
/** `d` waits this long to see whether it starts a word. Any other shortcut ends the wait. */
const HOLD_MS = 400;
/** These go by themselves, so they must not decide what a key does. */
const PASSING_WORDS = ".toast p, .refusal";
const TYPING = "Not taken: that looked like typing. Press Esc, then try again.";

/** After text, no key answers until Esc or a click. A lone `a` asks how to allow, so the chord may follow it. */
let typed: "nothing" | "a" | "text" = "nothing";
/** A card's field goes when it is settled, and a message box when its run blocks. Its user may type on, not looking. */
let field: Element | undefined;
let held: { button: HTMLElement; at: number; timer: ReturnType<typeof setTimeout> } | undefined;

const fieldHasGone = (): boolean => field?.isConnected === false;

export function listenForShortcuts(): void {
  addEventListener("pointerdown", () => {
    endHold();
    startAfresh();
  });
  addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLElement)) return;
    noteFocus(target);
    if (!fieldHasGone()) field = target.matches("textarea") ? target : undefined;
  });
  addEventListener("keydown", onKey);
}

function onKey(event: KeyboardEvent): void {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  if (!(target instanceof HTMLElement) || document.querySelector("dialog[open]")) return;
  const isChord = key === "Enter" && (ctrlKey || metaKey);
  const isCharacter = key.length === 1 && !ctrlKey && !metaKey && !altKey;
  // The next space of a sentence would press the button in focus.
  if (isCharacter && key !== " " && target.matches("button")) focusCardOf(target);
  if (!preferences.value.shortcuts) return;

  if (key === "Escape") {
    endHold("Not taken: you pressed Esc.");
    startAfresh();
    if (target.matches(FIELD)) (target.closest("article") ?? document.querySelector("main"))?.focus();
  } else if (target.matches(FIELD)) {
    typed = "nothing";
    // Elsewhere the chord sends what was typed, which here may be a reason to deny.
    if (isChord && target.closest("article")) say("Not taken: press Esc to leave the field first.");
  } else if (key === "Backspace" || key === "Delete") endHold(TYPING);
  else if (!isChord && !isCharacter) return;
  else if (fieldHasGone()) say("The field that you were typing in has gone. Press Esc to use the shortcuts.");
  else if (obey(event, target)) event.preventDefault();
  else if (key !== " " || held) {
    endHold(TYPING);
    typed = "text";
  }
}

function startAfresh(): void {
  field = undefined;
  typed = "nothing";
}

function focusCardOf(element: Element): void {
  element.closest("article")?.focus({ preventScroll: true });
}

/** False for a character of text. */
function obey(event: KeyboardEvent, target: HTMLElement): boolean {
  const { key } = event;
  const screen = SCREENS[Number(key) - 1];
  if (key === "a" && held) return false;
  if (!["j", "k", "a", "d", "Enter", "/", "?"].includes(key) && screen === undefined) return false;
  endHold();
  if (key === "j" || key === "k") {
    if (typed === "a") typed = "nothing";
    step(target, key === "j" ? 1 : -1);
  } else if (key === "/") {
    const search = document.querySelector<HTMLInputElement>("input[type=search]");
    search?.focus();
    search?.select();
  } else if (key === "?") go("settings/keys");
  else if (screen !== undefined) go(screen);
  else if (!event.repeat) answer(event, target.closest("article"));
  return true;
}

function answer({ key, timeStamp }: KeyboardEvent, card: HTMLElement | null): void {
  const before = typed;
  if (key === "a" && before === "nothing") typed = "a";
  if (key === "Enter" && before === "a") typed = "nothing";
  const button = card?.querySelector<HTMLElement>(`[data-key=${key === "d" ? "d" : "a"}]`);
  if (!button) {
    if (card) say("Not taken: the card in focus has no such button.");
    else if (document.querySelector("article")) say("Not taken: no card is in focus. Press j to go to one.");
  } else if (before === "text" || (before === "a" && key === "d")) refuse(button, TYPING);
  else if (key === "a") {
    button.scrollIntoView({ block: "nearest" });
    refuse(button, `Press ${CHORD} for “${button.textContent}”.`);
  } else if (!isInSight(button, PASSING_WORDS)) {
    // No finger reaches a button that is out of sight, so the key first brings it there.
    button.scrollIntoView({ block: "nearest" });
    refuse(button, "Not taken: this was out of sight. Press again.");
  } else if (key === "Enter") pressByKey(button, timeStamp);
  else {
    button.setAttribute("data-held", "");
    held = { button, at: timeStamp, timer: setTimeout(endHold, HOLD_MS) };
  }
}

/** Presses the button that is held, unless there is a reason not to. */
function endHold(whyNot?: string): void {
  if (!held) return;
  const { button, at, timer } = held;
  held = undefined;
  clearTimeout(timer);
  button.removeAttribute("data-held");
  if (!button.isConnected) say("Not taken: that card can no longer be answered.");
  else if (whyNot) refuse(button, whyNot);
  else pressByKey(button, at);
}
