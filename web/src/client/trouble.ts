// The one kind of error that a person is shown: a line with the cause and the fix.
import type { Head, Problem } from "../wire/index.ts";

/** The relay's own messages are one line. */
const MAX_QUOTED_CHARS = 300;

export class Trouble extends Error {
  /** `code` is a relay's `Code`, a `RosterFault`, or a word of this client's such as `unreachable`. */
  constructor(
    readonly code: string,
    message: string,
    readonly head: Head | null = null,
  ) {
    super(message);
  }
}

/** A trouble in the relay's words, which nobody has checked. */
export class Refusal extends Trouble {
  constructor({ code, message, head }: Problem) {
    super(code, message, head);
  }
}

export const codeOf = (error: unknown): string | undefined =>
  error instanceof Trouble ? error.code : undefined;

/** Any error as a sentence. The relay is quoted, so that it cannot give advice in the app's voice. */
export function explain(error: unknown): string {
  const text = error instanceof Error ? error.message : String(error);
  const sentence = text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
  if (!(error instanceof Refusal)) return sentence;
  return `The relay says: “${sentence.slice(0, MAX_QUOTED_CHARS).replace(/[“”"\n]/g, " ")}”`;
}
