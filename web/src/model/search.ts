// Which runs a search finds.
import type { Run } from "../client/fleet.ts";
import {
  backgroundWords,
  doing,
  endWords,
  hasFailed,
  isCleared,
  isFinished,
  isStuck,
  lookOf,
  nameOf,
  stateWord,
} from "./runs.ts";

/** What a row says of a run that the run itself does not know. */
export interface Setting {
  host: string;
  isAway: boolean;
  isMuted: boolean;
  isYourTurn: boolean;
}

/** The app's own words are matched from their start, or else "locked" would find every blocked run. */
export function matches(run: Run, setting: Setting, query: string): boolean {
  const { name, project, branch, agent, mode, requests } = run.card;
  const texts = [nameOf(run), name, project, branch, agent, setting.host, mode === "default" ? "" : mode];
  const text = [...texts, doing(run), ...requests.map(({ title }) => title)].join("\n").toLowerCase();
  const labels = [
    stateWord(run),
    hasFailed(run) ? "failed failure" : lookOf(run) !== "failed" && lookOf(run),
    backgroundWords(run),
    endWords(run),
    (requests.length > 0 || isStuck(run)) && "waiting needs you",
    (run.envelope.state === "done" || isFinished(run)) && "finished",
    run.envelope.parent && "child run",
    run.note?.locked && "locked",
    isCleared(run) && "cleared",
    setting.isAway && "out of contact",
    setting.isMuted && "muted",
    setting.isYourTurn && "your turn",
  ];
  const own = ` ${labels.filter(Boolean).join(" ").replaceAll("(", "").toLowerCase()}`;
  const words = query.toLowerCase().split(/\s+/);
  return words.every((word) => text.includes(word) || own.includes(` ${word}`));
}
