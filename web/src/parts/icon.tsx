// Line icons, and the shape of each state: no state is told by its colour alone.
import type { JSX } from "preact";
import type { Look } from "../model/runs.ts";

const ICONS = {
  fleet: "M4 6h16M4 12h16M4 18h10",
  history: "M12 7v5l3 2M3.5 9A9 9 0 1 1 3 12M3 4v5h5",
  members: "M3 5h13v9H3zM2 18h11M16 10h6v10h-6z",
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M15 4.5v5M9 14.5v5",
  back: "M15 5l-7 7 7 7",
  check: "M5 12.5l4.5 4.5L19 7",
  cross: "M6 6l12 12M18 6L6 18",
  dash: "M6 12h12",
  bell: "M6 16V10a6 6 0 0 1 12 0v6l2 2H4zM10 21h4",
  muted: "M3 3l18 18M6 10v6l-2 2h10M9 4.8A6 6 0 0 1 18 10v4M10 21h4",
  away: "M3 3l18 18M8.5 15.5a5 5 0 0 1 5-1.2M5 12a10 10 0 0 1 4.5-2.6M19 12a10 10 0 0 0-4-2.5M12 19v.01",
  alert: "M12 8v5M12 16.5v.01M12 3a9 9 0 1 0 .01 0",
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  search: "M11 4a7 7 0 1 0 .01 0M16 16l5 5",
  terminal: "M3 5h18v14H3zM7 10l3 2-3 2M12 15h4",
  plus: "M12 5v14M5 12h14",
  share: "M12 15V3M8 7l4-4 4 4M8 11H5v10h14V11h-3",
  scan: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5M8 12h8",
};

export type IconName = keyof typeof ICONS;

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

/** Drawn by the style sheet, since a thousand of them must be cheap. */
export const Shape = ({ look }: { look: Look | "away" | "online" }): JSX.Element => (
  <i class={`shape ${look}`} aria-hidden="true" />
);
