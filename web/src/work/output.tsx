// The end of what a command has written.
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { lastLines, read } from "../client/reading.ts";
import { spelled } from "../parts/text.tsx";
import { device } from "../shell/state.ts";
import { useAsked } from "./asking.ts";
import { Pending } from "./pending.tsx";

const FOLLOW_MS = 2000;
/** Whoever is this near the end is following it. */
const AT_END_PX = 24;

/** Of a wrapped command, or of one piece of background work. */
export function Output({ run, piece }: { run: Run; piece?: string }): JSX.Element {
  const ask = async () => (await read(device(), run, { type: "output", piece: piece ?? null })).text;
  const asked = useAsked(run, ask, run.envelope.state, run.envelope.state === "done" ? undefined : FOLLOW_MS);
  // A sandbox may have gone with its command.
  const carried = useLastLines(run);
  const text = asked.value ?? (piece ? undefined : carried);
  if (text === undefined) return <Pending run={run} asked={asked} />;
  return text ? <Tail text={text} /> : <p class="caption">It has written nothing yet.</p>;
}

/** Those that a failed command's card carries. */
export function LastLines({ run }: { run: Run }): JSX.Element | null {
  const text = useLastLines(run);
  return text ? <Tail text={text} isShort /> : null;
}

function useLastLines(run: Run): string | undefined {
  const [text, setText] = useState<string>();
  useEffect(() => void lastLines(device(), run).then(setText), [run.signed]);
  return text;
}

function Tail({ text, isShort }: { text: string; isShort?: boolean }): JSX.Element {
  const box = useRef<HTMLPreElement>(null);
  const isFollowing = useRef(true);
  useLayoutEffect(() => {
    if (isFollowing.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text]);
  const note = ({ scrollHeight, scrollTop, clientHeight }: HTMLElement) => {
    isFollowing.current = scrollHeight - scrollTop - clientHeight < AT_END_PX;
  };
  const scrolls = { tabIndex: 0, role: "group" as const, "aria-label": "Last lines of output" };
  return (
    <pre
      ref={box}
      class={isShort ? "exact tail short" : "exact tail"}
      {...scrolls}
      onScroll={({ currentTarget }) => note(currentTarget)}
    >
      {spelled(text, true)}
    </pre>
  );
}
