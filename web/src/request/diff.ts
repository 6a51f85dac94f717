// Which lines of an edit stay. Loaded on demand.
import { diffLines } from "diff";
import { type Line, linesOf } from "./lines.tsx";

/** The search is quadratic in this; past it, the old text is shown whole and then the new. */
const MAX_CHANGED_LINES = 1000;

export function changedLines(before: string, after: string): Line[] | undefined {
  // An edit is usually a fragment, and its last line is the same line with or without more after it.
  const end = before.endsWith("\n") || after.endsWith("\n") || !before || !after ? "" : "\n";
  const changes = diffLines(before + end, after + end, { maxEditLength: MAX_CHANGED_LINES });
  return changes?.flatMap(({ value, added, removed }) => linesOf(value, added ? "+" : removed ? "−" : " "));
}
