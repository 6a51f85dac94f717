// The text of a request, as its host wrote it.

import type { Ask } from "../wire/index.ts";
import { TIMING_FIELDS } from "../wire/index.ts";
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

/** The command that it asks to run, if its input says nothing else of where, or with what rights. */
export function plainCommand(ask: Ask | undefined): string | undefined {
  if (ask?.type !== "permission" || ask.input.type !== "command") return undefined;
  try {
    const fields = Object.keys(JSON.parse(ask.extra ?? "{}"));
    return fields.every((name) => TIMING_FIELDS.includes(name)) ? ask.input.command : undefined;
  } catch {
    return undefined;
  }
}
