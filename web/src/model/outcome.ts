// How a request ended, in the one wording of every screen and export. What was answered is kept apart from what the
// agent then did, and either may be unknown.
import type { AskKind, Choice, MemberId, Outcome, Sequel } from "../wire/index.ts";

export interface Settlement {
  outcome: Outcome;
  kind?: AskKind;
  sequel?: Sequel;
  /** About when, which says whose the device was. */
  at?: number;
}

interface Words {
  yes: string;
  no: string;
  went: string;
  stayed: string;
}

const WORDS: Record<Exclude<AskKind, "notice">, Words> = {
  permission: { yes: "Allowed", no: "Denied", went: "it ran", stayed: "it did not run" },
  questions: {
    yes: "Answered",
    no: "Declined",
    went: "the agent got an answer",
    stayed: "the agent got no answer",
  },
  plan: {
    yes: "Approved",
    no: "Sent back",
    went: "the agent began on it",
    stayed: "the agent did not begin on it",
  },
};

const choiceOf = (outcome: Outcome): Choice | undefined =>
  outcome.type === "answered" ? outcome.choice : undefined;

function wordsFor({ outcome, kind }: Settlement): Words {
  if (kind && kind !== "notice") return WORDS[kind];
  // A record of the first release names no kind.
  const choice = choiceOf(outcome)?.type;
  if (choice === "approve") return WORDS.plan;
  return choice === "reply" ? WORDS.questions : WORDS.permission;
}

/** Whether the answer was a yes; null where there was none, or it is not known. */
export function consents(outcome: Outcome): boolean | null {
  if (outcome.type === "answered")
    return outcome.choice.type === "terminal" ? null : outcome.choice.type !== "deny";
  if (outcome.type === "withdrawn" || outcome.type === "started") return null;
  return outcome.type === "auto_approved" || outcome.type === "standing" || outcome.allowed;
}

function answerWords(settlement: Settlement, nameOf: (device: MemberId) => string): string {
  const { outcome, kind, sequel } = settlement;
  const { yes, no } = wordsFor(settlement);
  if (outcome.type === "withdrawn") return "Withdrawn: the run went on or ended without an answer";
  if (outcome.type === "auto_approved") return "Auto-approved as read-only";
  if (outcome.type === "standing") return `Allowed by a standing approval from ${nameOf(outcome.device)}`;
  if (outcome.type === "started") return `Started by ${nameOf(outcome.device)}`;
  if (outcome.type !== "answered") {
    const verb = outcome.allowed === null || kind === "notice" ? "Settled" : outcome.allowed ? yes : no;
    return `${verb} ${outcome.type === "terminal" ? "at the keyboard" : "on the host"}`;
  }
  const { choice } = outcome;
  const by = `by ${nameOf(outcome.device)}`;
  if (choice.type === "terminal") return `Left to the terminal ${by}`;
  // A denial that came second ended nothing.
  if (choice.type === "deny")
    return `${no}${choice.end_turn && !sequel?.went_ahead ? " and turn ended" : ""} ${by}`;
  return `${yes}${choice.type === "allow" && choice.rule !== null ? " with a rule" : ""} ${by}`;
}

/** What the agent did, where that is not what it was told. */
export function contradiction(settlement: Settlement): string | undefined {
  const { outcome, sequel, kind } = settlement;
  const consent = consents(outcome);
  if (!sequel || consent === null || kind === "notice") return undefined;
  const words = wordsFor(settlement);
  if (consent && !sequel.went_ahead) return words.stayed;
  if (!consent && sequel.went_ahead) {
    if (outcome.type !== "answered") return words.went;
    const ran = words === WORDS.permission ? " and ran" : "";
    // A sequel does not say whether that was the keyboard, another hook or a rule.
    return `it had already been ${words.yes.toLowerCase()} on the host${ran}`;
  }
  const choice = choiceOf(outcome);
  if (choice?.type !== "approve" || !choice.mode || !sequel.mode || choice.mode === sequel.mode)
    return undefined;
  return `the agent went on in ${sequel.mode} mode, not ${choice.mode}`;
}

/** One sentence. It leaves out what the agent did only where a known answer implies that, or nothing is known of it. */
export function outcomeWords(settlement: Settlement, nameOf: (device: MemberId) => string): string {
  const { outcome, sequel, kind } = settlement;
  const answer = answerWords(settlement, nameOf);
  const but = contradiction(settlement);
  if (but) return `${answer}, but ${but}`;
  if (consents(outcome) !== null || kind === "notice") return answer;
  const { went, stayed } = wordsFor(settlement);
  if (outcome.type === "withdrawn") return sequel?.went_ahead ? `${answer}, but ${went}` : answer;
  return sequel ? `${answer}, and ${sequel.went_ahead ? went : stayed}` : `${answer}, outcome unknown`;
}

/** What the agent did, on its own. A notice asks it for nothing. */
export function sequelWords(settlement: Settlement): string {
  const { sequel, kind } = settlement;
  if (kind === "notice") return "";
  if (!sequel) return "Unknown";
  const words = wordsFor(settlement)[sequel.went_ahead ? "went" : "stayed"];
  return words.charAt(0).toUpperCase() + words.slice(1) + (sequel.mode ? `, in ${sequel.mode} mode` : "");
}

/** What a person wrote or picked with their answer, whole. */
export function typedIn(outcome: Outcome): { reason: string; answer: string } {
  const choice = choiceOf(outcome);
  return {
    reason: choice?.type === "deny" ? choice.reason : "",
    answer: choice?.type === "reply" ? choice.answers.map((given) => given.join(", ")).join("; ") : "",
  };
}
