// Which choices a card offers, given what was typed. None is offered with a part that the agent would ignore.
import type { Ask, Choice, Question, Request } from "../wire/index.ts";
import type { Draft } from "./draft.ts";
import type { Reply } from "./questions.tsx";

/** Where a choice is a string, that says why it cannot be made yet. */
export interface Offer {
  consentLabel: string;
  consent: Choice | string;
  /** What to know before consenting. */
  caveat?: string;
  /** The mode that an approved plan goes on in. */
  mode?: string | null;
  takesReason: boolean;
  deny: Choice;
  endTurn?: Choice | string;
}

type Answerable = Exclude<Ask, { type: "notice" }>;

export function offerOf(ask: Answerable, { ignores = [] }: Pick<Request, "ignores">, draft: Draft): Offer {
  const takesReason = !ignores.includes("reason");
  const reason = takesReason ? draft.reason.trim() : "";
  const offer: Offer = {
    ...consentOf(ask, draft, reason !== ""),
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

function consentOf(
  ask: Answerable,
  draft: Draft,
  hasReason: boolean,
): Pick<Offer, "consentLabel" | "consent" | "caveat" | "mode"> {
  const unsent = hasReason ? "The agent gets your reason only if you deny." : undefined;
  if (ask.type === "permission")
    return { consentLabel: "Allow", consent: { type: "allow", rule: null }, caveat: unsent };
  if (ask.type === "plan") {
    const mode = draft.mode ?? ask.modes[0]?.id ?? null;
    const caveat = hasReason ? "The agent gets a note only with Send back. Clear it to approve." : undefined;
    return { consentLabel: "Approve", consent: caveat ?? { type: "approve", mode }, caveat, mode };
  }
  const answers = ask.questions.map((question, at) => answersTo(question, draft.replies[at]));
  const missing = whatIsMissing(ask.questions, answers);
  return {
    consentLabel: "Send answer",
    consent: missing ?? { type: "reply", answers },
    caveat: missing ?? unsent,
  };
}

function answersTo({ options }: Question, { picked, typed }: Reply = { picked: [], typed: "" }): string[] {
  const labels = options.filter((_, option) => picked.includes(option)).map(({ label }) => label);
  return typed.trim() ? [...labels, typed.trim()] : labels;
}

function whatIsMissing(questions: Question[], answers: string[][]): string | undefined {
  const open = questions.flatMap(({ header }, at) =>
    answers[at]?.length ? [] : header || `question ${at + 1}`,
  );
  if (open.length === 0) return undefined;
  return questions.length === 1 ? "Answer the question first." : `Still to answer: ${open.join(", ")}.`;
}
