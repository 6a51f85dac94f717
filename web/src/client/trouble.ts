// The one kind of error that a person is shown: a line with the cause and the fix.
import type { Head } from "../wire/index.ts";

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

export const codeOf = (error: unknown): string | undefined =>
  error instanceof Trouble ? error.code : undefined;

/** Any error as a sentence. */
export function explain(error: unknown): string {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}
