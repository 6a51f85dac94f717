// An answer in the making. It lasts while its request is open, whichever screen shows the card.
import { useState } from "preact/hooks";
import { queue } from "../shell/answers.ts";
import type { Reply } from "./questions.tsx";

export interface Draft {
  /** The text of the request that it answers. */
  ask: string;
  reason: string;
  replies: Reply[];
  /** For a plan, once one is picked. */
  mode?: string;
}

const drafts = new Map<string, Draft>();

export function useDraft(key: string, ask: string): [Draft, (change: Partial<Draft>) => void] {
  const [last, setDraft] = useState(drafts.get(key));
  const draft = last?.ask === ask ? last : { ask, reason: last?.reason ?? "", replies: [] };
  const change = (part: Partial<Draft>) => {
    for (const kept of drafts.keys())
      if (!queue.peek().cards.some((place) => place.key === kept)) drafts.delete(kept);
    const changed = { ...draft, ...part };
    drafts.set(key, changed);
    setDraft(changed);
  };
  return [draft, change];
}
