// Keyboard shortcuts. Each one presses what a finger would, so every guard on a button holds for its key.
import { go } from "./route.ts";
import { preferences } from "./state.ts";

export const SHORTCUTS = [
  ["j k", "Next or previous card or run"],
  ["a", "Allow the card in focus"],
  ["d", "Deny the card in focus"],
  ["/", "Search"],
  ["1 – 4", "Fleet, History, Members, Settings"],
  ["?", "This list"],
] as const;

const SCREENS = ["", "history", "members", "settings"];

export function listenForShortcuts(): void {
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || !preferences.value.shortcuts) return;
    if (!(target instanceof HTMLElement) || document.querySelector("dialog[open]")) return;
    if (target.matches("input:not([type=radio], [type=checkbox]), textarea, select")) {
      if (key === "Escape") (target.closest("article") ?? document.querySelector("main"))?.focus();
      return;
    }
    const screen = SCREENS[Number(key) - 1];
    if (key === "j" || key === "k") step(target, key === "j" ? 1 : -1);
    else if (key === "a" || key === "d") {
      if (!event.repeat) target.closest("article")?.querySelector<HTMLElement>(`[data-key=${key}]`)?.click();
    } else if (key === "/") document.querySelector<HTMLElement>("input[type=search]")?.focus();
    else if (key === "?") go("settings/keys");
    else if (screen !== undefined) go(screen);
    else return;
    event.preventDefault();
  });
}

function step(from: HTMLElement, by: number): void {
  const stops = [...document.querySelectorAll<HTMLElement>("article, a.run")];
  const at = stops.findIndex((stop) => stop.contains(from));
  stops[at < 0 ? 0 : at + by]?.focus();
}
