// What Reveal uncovered, marked and next to the buttons, however far up a long input it stands. Loaded on demand.
import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { parseAsk } from "../client/ask.ts";
import { count } from "../model/words.ts";
import { spelled } from "../parts/text.tsx";
import { secretsIn } from "./secrets.ts";
import "../shell/later-styles.ts";

export function Revealed({ masked, exact }: { masked: string; exact: string }): JSX.Element {
  const secrets = useMemo(() => secretsIn(parseAsk(masked), parseAsk(exact)), [masked, exact]);
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => box.current?.scrollIntoView({ block: "nearest" }), []);
  return (
    <div ref={box} class="revealed">
      <p class="caption">Revealed: {count(secrets.length, "hidden part")}</p>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it may scroll, which the keyboard must be able to do */}
      <section class="exact" tabIndex={0} aria-label="What was hidden">
        {secrets.map(({ before, text, after, line }, at) => (
          <div key={at}>
            {line && <small>Line {line}</small>}
            {spelled(before, true)}
            <mark class="secret">{spelled(text, true)}</mark>
            {spelled(after, true)}
          </div>
        ))}
      </section>
    </div>
  );
}
