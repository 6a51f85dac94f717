// A file or a change, line by line.
import type { ComponentChild, JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { count } from "../model/words.ts";
import { spelled } from "../parts/text.tsx";
import { spacingMatters } from "./spacing.ts";

/** Longer than this, it scrolls in its own box and says so, or the next card would be out of reach. */
const MAX_INLINE_LINES = 200;

const TINTS = new Map<string | undefined, string>([
  ["+", "added"],
  ["−", "removed"],
]);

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

/** A patch's lines carry their own signs. */
export function Lines({ lines, isPatch }: { lines: Line[]; isPatch?: boolean }): JSX.Element {
  const changes = isPatch
    ? lines.map(({ text }) => ({ sign: text.charAt(0).replace("-", "−"), text: text.slice(1) }))
    : lines;
  const spaced = spacingMatters(changes);
  const long = lines.length > MAX_INLINE_LINES;
  const scrolls = long && { tabIndex: 0, role: "group" as const, "aria-label": count(lines.length, "line") };
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const firstChange = box.current?.querySelector<HTMLElement>(".added, .removed");
    if (long && firstChange) box.current?.scrollTo(0, firstChange.offsetTop - 3 * firstChange.offsetHeight);
  }, [long, lines.length]);
  return (
    <>
      <div ref={box} class={long ? "exact lines long" : "exact lines"} {...scrolls}>
        {lines.map(({ sign, text }, at) => (
          <div key={at} class={TINTS.get(changes[at]?.sign)}>
            {sign && <span class="sign">{sign}</span>}
            <span>{text ? spaced[at] ? withSpacing(text) : spelled(text, true) : <br />}</span>
          </div>
        ))}
      </div>
      {spaced.includes(true) && <p class="caption">White space changes: · is a space, and → is a tab.</p>}
      {long && <p class="caption">{count(lines.length, "line")}. Scroll the box to read them all.</p>}
    </>
  );
}

function withSpacing(text: string): ComponentChild[] {
  const drawn = (run: string) => <mark class="space">{run.replaceAll(" ", "·").replaceAll("\t", "→")}</mark>;
  return text.split(/([ \t]+)/).map((part, at) => (at % 2 ? drawn(part) : spelled(part, true)));
}
