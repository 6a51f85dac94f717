// The text of a request, as its host wrote it.
import type { Ask } from "../wire/index.ts";
import { readAsk } from "../wire/kinds.ts";

/** What a request's `ask` text says; undefined where this version could not show all of it. */
export function parseAsk(json: string): Ask | undefined {
  try {
    // A revealed text is salted, so that its digest gives nothing away. The salt is no part of the input.
    const { salt: _, ...shown } = JSON.parse(json);
    return readAsk(shown);
  } catch {
    return undefined;
  }
}
