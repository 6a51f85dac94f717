// Waiting for the run that a device has asked for.
import type { Run } from "../client/fleet.ts";
import { device } from "../shell/state.ts";
import type { MemberId, Nonce } from "../wire/index.ts";

/** Its host has already seen it start, so only its first report is yet to come. */
const REPORTS_WITHIN_MS = 20_000;

export function launched(host: MemberId, launch: Nonce): Promise<Run> {
  const self = device();
  return new Promise((resolve, reject) => {
    const look = () => {
      const run = [...self.fleet.runs.values()].find(
        (run) => run.host === host && run.card.launch?.id === launch,
      );
      if (!run) return;
      stop();
      resolve(run);
    };
    const giveUp = () => {
      stop();
      reject(new Error("it was started, and has not reported yet; look for it under Fleet"));
    };
    const timer = setTimeout(giveUp, REPORTS_WITHIN_MS);
    const unsubscribe = self.subscribe(look);
    const stop = () => {
      clearTimeout(timer);
      unsubscribe();
    };
    look();
  });
}
