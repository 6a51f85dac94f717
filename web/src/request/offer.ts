// Which choices a card offers, given what was typed. None is offered with a part that the agent would ignore.
import type { Ask, Choice, Request } from "../wire/index.ts";
import type { Draft } from "./draft.ts";
import type { Answering, Consent } from "./kind.ts";

/** Where a choice is a string, that says why it cannot be made yet. */
export interface Offer extends Consent {
  takesReason: boolean;
  deny: Choice;
  endTurn?: Choice | string;
}

export function offerOf(
  answering: Answering<Ask>,
  ask: Ask,
  { ignores = [] }: Pick<Request, "ignores">,
  draft: Draft,
): Offer {
  const takesReason = !ignores.includes("reason");
  const reason = takesReason ? draft.reason.trim() : "";
  const offer: Offer = {
    ...answering.consent(ask, draft, reason !== ""),
    takesReason,
    deny: { type: "deny", reason, end_turn: false },
  };
  if (ignores.includes("end_turn")) return offer;
  if (reason && ignores.includes("reason_at_end_turn"))
    return {
      ...offer,
      endTurn: "The agent reads nothing once its turn is ended. Clear what you typed to end it.",
    };
  return { ...offer, endTurn: { type: "deny", reason, end_turn: true } };
}
