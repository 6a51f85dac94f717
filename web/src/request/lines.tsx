// A file or a change, line by line.
import type { JSX } from "preact";
import { count } from "../model/words.ts";
import { spelled } from "../parts/text.tsx";

/** Longer than this, it scrolls in its own box and says so, or the next card would be out of reach. */
const MAX_INLINE_LINES = 200;

export interface Line {
  sign: "+" | "−" | " " | "";
  text: string;
}

export const linesOf = (text: string, sign: Line["sign"]): Line[] =>
  text === ""
    ? []
    : text
        .replace(/\n$/, "")
        .split("\n")
        .map((line) => ({ sign, text: line }));

export function Lines({
  lines,
  tints = lines.map(({ sign }) => sign),
}: {
  lines: Line[];
  tints?: string[];
}): JSX.Element {
  const long = lines.length > MAX_INLINE_LINES;
  const scrolls = long && { tabIndex: 0, role: "group" as const, "aria-label": count(lines.length, "line") };
  return (
    <>
      <div class={long ? "exact lines long" : "exact lines"} {...scrolls}>
        {lines.map(({ sign, text }, at) => (
          <div key={at} class={tints[at] === "+" ? "added" : tints[at] === "−" ? "removed" : undefined}>
            {sign && <span class="sign">{sign}</span>}
            <span>{text ? spelled(text, true) : <br />}</span>
          </div>
        ))}
      </div>
      {long && <p class="caption">{count(lines.length, "line")}. Scroll the box to read them all.</p>}
    </>
  );
}
