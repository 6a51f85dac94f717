// An answer in the making. It lasts until the app is closed, whichever screen shows the card.
import { useDraft } from "../parts/hooks.ts";

/** To one question. */
export interface Reply {
  picked: number[];
  typed: string;
}

export interface Draft {
  /** The text of the request that it answers. */
  ask: string;
  reason: string;
  replies: Reply[];
  /** For a plan, once one is picked. */
  mode?: string;
}

/** What was picked holds only for the text that it was picked from. */
export function useAnswerDraft(key: string, ask: string): [Draft, (change: Partial<Draft>) => void] {
  const [last, keep] = useDraft<Draft>(key, { ask, reason: "", replies: [] });
  const draft = last.ask === ask ? last : { ask, reason: last.reason, replies: [] };
  return [draft, (change) => keep({ ...draft, ...change })];
}
