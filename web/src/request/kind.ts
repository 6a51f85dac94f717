// What the app must know of a kind of request. Each kind has a module in `kinds/`.
import type { ComponentType } from "preact";
import type { Ask, Choice, Rule } from "../wire/index.ts";
import type { Draft } from "./draft.ts";

export type AskOf<Type extends Ask["type"]> = Extract<Ask, { type: Type }>;

export interface RequestKind<A> {
  /** What the agent wants, in a few words. */
  wants(ask: A): string;
  tool?(ask: A): string;
  /** All that it asks, but for what `Form` shows. */
  View?: ComponentType<{ ask: A }>;
  /** For a request that is filled in. It shows the answer that was given too. */
  Form?: ComponentType<FormProps<A>>;
  /** Absent where only the terminal can deal with it. */
  answering?: Answering<A>;
}

export interface FormProps<A> {
  ask: A;
  /** Absent once it is settled. */
  draft?: Draft;
  choice?: Choice;
  /** Absent where it cannot be changed. */
  onDraft?(change: Partial<Draft>): void;
}

export interface Answering<A> {
  consentLabel: string;
  denyLabel: string;
  /** What the words that go with a refusal are called, and their field's label. */
  reasonName: string;
  reasonLabel: string;
  /** That field is under More choices. */
  hidesReason?: boolean;
  consent(ask: A, draft: Draft, hasReason: boolean): Consent;
  rules?(ask: A): Rule[];
  /** What to pick before consenting, right above the buttons. */
  Options?: ComponentType<{ ask: A; draft: Draft; onDraft(change: Partial<Draft>): void }>;
}

export interface Consent {
  /** Or why it cannot be given yet. */
  consent: Choice | string;
  /** What to know first. */
  caveat?: string;
}

export const DENIAL = {
  denyLabel: "Deny",
  reasonName: "Reason",
  reasonLabel: "Reason, if you deny (optional)",
};

export const unsentReason = (hasReason: boolean): string | undefined =>
  hasReason ? "The agent gets your reason only if you deny." : undefined;
