// The order in which a connection's opening state is checked. With a thousand runs that takes seconds on a
// phone, so whoever needs a person goes first, and live parts wait until answers are possible.
import type { FromRelay, Signed, Update } from "../wire/index.ts";
import { UPDATE } from "../wire/kinds.ts";
import { unverified } from "./signed.ts";

export class Opening {
  #held?: { runs: FromRelay[]; lives: FromRelay[] };

  /** The messages to take now that this one has arrived. */
  release(message: FromRelay): FromRelay[] {
    if (message.type === "welcome") this.#held ??= { runs: [], lives: [] };
    const held = this.#held;
    if (!held) return [message];
    switch (message.type) {
      case "run":
        if (claimsUrgency(message.update)) return [message];
        held.runs.push(message);
        return [];
      case "live":
        held.lives.push(message);
        return [];
      case "synced":
        this.#held = undefined;
        return [...held.runs, message, ...held.lives];
      // What is held must not come back after the word that it has gone.
      case "run_gone":
      case "host_gone":
        this.#held = undefined;
        return [...held.runs, ...held.lives, message];
      default:
        return [message];
    }
  }
}

/** Unverified, so it decides nothing but the order. */
function claimsUrgency(update: Signed<Update>): boolean {
  try {
    return ["blocked", "stalled"].includes(unverified(UPDATE, update).envelope.state);
  } catch {
    return false;
  }
}
