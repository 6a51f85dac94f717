// Which parts of a revealed text had been masked.

/** What a host puts in a secret's place. */
const MASK = "[redacted]";
const CONTEXT_CHARS = 40;

export interface Secret {
  /** The rest of its line, cut short. */
  before: string;
  text: string;
  after: string;
  /** Where its text has several. */
  line?: number;
}

/** The two are one request as parsed JSON, so they differ only inside strings. */
export function secretsIn(masked: unknown, exact: unknown): Secret[] {
  if (typeof exact === "string") {
    const spans = masked === exact ? [] : hiddenSpans(typeof masked === "string" ? masked : "", exact);
    return inContext(exact, spans);
  }
  if (!(exact instanceof Object)) return [];
  return Object.entries(exact).flatMap(([name, value]) =>
    secretsIn((masked as Record<string, unknown> | undefined)?.[name], value),
  );
}

type Span = [start: number, end: number];

/** Where what was shown cannot be found in the exact text, all of that counts as hidden. */
function hiddenSpans(masked: string, exact: string): Span[] {
  const [first = "", ...rest] = masked.split(MASK);
  const whole: Span[] = [[0, exact.length]];
  if (rest.length === 0 || !exact.startsWith(first)) return whole;
  const spans: Span[] = [];
  let at = first.length;
  for (const [index, shown] of rest.entries()) {
    const end = index === rest.length - 1 ? exact.length - shown.length : exact.indexOf(shown, at + 1);
    if (end < at || !exact.startsWith(shown, end)) return whole;
    if (exact.slice(at, end) !== MASK) spans.push([at, end]);
    at = end + shown.length;
  }
  return spans;
}

function inContext(text: string, spans: Span[]): Secret[] {
  const hasLines = text.trimEnd().includes("\n");
  let line = 1;
  let counted = 0;
  return spans.map(([start, end]) => {
    line += text.slice(counted, start).split("\n").length - 1;
    counted = start;
    const before = [
      ...(text
        .slice(Math.max(0, start - 4 * CONTEXT_CHARS), start)
        .split("\n")
        .at(-1) ?? ""),
    ];
    const after = [...(text.slice(end, end + 4 * CONTEXT_CHARS).split("\n")[0] ?? "")];
    return {
      before: (before.length > CONTEXT_CHARS ? "…" : "") + before.slice(-CONTEXT_CHARS).join(""),
      text: text.slice(start, end),
      after: after.slice(0, CONTEXT_CHARS).join("") + (after.length > CONTEXT_CHARS ? "…" : ""),
      line: hasLines ? line : undefined,
    };
  });
}
