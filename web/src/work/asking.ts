// Keeping what a host has replied on the screen, and current.
import { useEffect, useRef, useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { explain } from "../client/trouble.ts";
import { refusal } from "../shell/answers.ts";
import { device, inContact } from "../shell/state.ts";
import type { Act } from "../wire/index.ts";
import "../shell/later-styles.ts";

/** After a failure, so that a host which refuses is not asked without pause. */
const RETRY_MS = 5000;

export interface Asked<T> {
  value?: T;
  error?: string;
}

export async function order(run: Pick<Run, "host" | "id">, act: Act): Promise<void> {
  const verdict = await device().order(run, act);
  if (verdict.type !== "done") throw refusal(verdict);
}

export const isAtWork = ({ envelope }: Run): boolean => envelope.busy && envelope.state !== "done";

/**
 * Asks at once, again when `cause` changes, and every `everyMs` while the app is in view. One question is under way at
 * a time, and the last reply stays while the host is out of contact.
 */
export function useAsked<T>(run: Run, ask: () => Promise<T>, cause: unknown, everyMs?: number): Asked<T> {
  const [asked, setAsked] = useState<Asked<T>>({});
  const latest = useRef(ask);
  latest.current = ask;
  const turn = useRef<Promise<unknown>>(Promise.resolve());
  const canAsk = device().status === "live" && inContact(run);
  useEffect(() => {
    if (!canAsk) return;
    let isWanted = true;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const askNow = async () => {
      if (!isWanted) return;
      let pause = everyMs;
      try {
        const value = await latest.current();
        setAsked((last) => (last.value === value && !last.error ? last : { value }));
      } catch (error) {
        setAsked((last) => ({ ...last, error: explain(error) }));
        pause = RETRY_MS;
      }
      // Coming back into view reconnects, and so asks again.
      if (isWanted && pause && !document.hidden) timer = setTimeout(askInTurn, pause);
    };
    const askInTurn = () => (turn.current = turn.current.then(askNow));
    askInTurn();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [canAsk, cause, everyMs]);
  return asked;
}
