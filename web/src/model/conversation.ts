// A conversation, put together from the pages that its host sends.
import type { ReadingOf } from "../client/reading.ts";
import type { Passage, Said, SubagentId } from "../wire/index.ts";

export type Page = ReadingOf<"conversation">;

type SaidOf<Type extends Said["type"]> = Extract<Said, { type: Type }>;

export interface Call extends SaidOf<"call"> {
  /** Absent until it has ended. */
  failed?: boolean;
  subagent?: SubagentId;
}

export interface Line extends Omit<Passage, "said"> {
  said: SaidOf<"prompt" | "reply" | "note"> | Call;
}

export interface Tokens {
  /** What the model read for its latest reply. */
  context: number;
  input: number;
  output: number;
}

/** Whether a newer page goes on from what is held, with nothing between them. */
export const follows = (held: Page, newer: Page): boolean =>
  held.source === newer.source && newer.from <= held.to && newer.to >= held.to;

/** One page that covers both. Where they overlap, the newer one holds. */
export function joined(older: Page, newer: Page): Page {
  if (newer.from <= older.from) return newer;
  const passages = [...older.passages.filter(({ position }) => position < newer.from), ...newer.passages];
  return { ...newer, passages, from: older.from, has_older: older.has_older };
}

/** A passage that was written again stands where it first did. */
const latest = (passages: Passage[]): Passage[] => [
  ...new Map(passages.map((one) => [one.id, one])).values(),
];

/** What there is to read, with each call's end and subagent on the call itself. */
export function linesOf(passages: Passage[]): Line[] {
  const lines: Line[] = [];
  const calls = new Map<string, Call>();
  for (const { said, ...place } of latest(passages)) {
    if (said.type === "tokens") continue;
    if (said.type === "result" || said.type === "subagent") {
      const call = calls.get(said.call);
      if (call && said.type === "result") call.failed = said.failed;
      if (call && said.type === "subagent") call.subagent = said.subagent;
      continue;
    }
    const copy = { ...said };
    if (copy.type === "call") calls.set(copy.call, copy);
    lines.push({ ...place, said: copy });
  }
  return lines;
}

export function tokensOf(passages: Passage[]): Tokens | undefined {
  const requests = latest(passages).flatMap(({ said }) => (said.type === "tokens" ? [said] : []));
  const last = requests.at(-1);
  if (!last) return undefined;
  const sum = (part: "input" | "output") => requests.reduce((total, request) => total + request[part], 0);
  return { context: last.input, input: sum("input"), output: sum("output") };
}
