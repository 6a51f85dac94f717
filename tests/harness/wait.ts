// Waiting on a condition: the only way that a test lets time pass.
import { setTimeout as sleep } from "node:timers/promises";

/** Generous, because CI machines are slow and shared. A passing test never waits this long. */
export const DEADLINE_MS = Number(process.env.BECKON_TEST_DEADLINE_MS ?? 45_000);
const POLL_MS = 50;

/**
 * Resolves with the first truthy value of `probe`. A probe may throw (an assertion, say) to mean "not yet".
 * `seen` describes the world for the failure message.
 */
export async function until(what, probe, { seen = undefined, deadline = DEADLINE_MS } = {}) {
  const giveUpAt = Date.now() + deadline;
  for (;;) {
    let cause: unknown;
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > giveUpAt) {
      throw new Error(`gave up waiting until ${what}\n${(await seen?.()) ?? ""}`, { cause });
    }
    await sleep(POLL_MS);
  }
}

/** A promise that the test resolves by hand, such as a reply that the model holds back. */
export function later() {
  let resolve = (_value) => {};
  const promise = new Promise((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** Whether a screen's text has `wanted`, a string or a pattern. */
export const has = (text, wanted) => (typeof wanted === "string" ? text.includes(wanted) : wanted.test(text));
