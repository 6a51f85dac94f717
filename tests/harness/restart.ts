// What tests of a daemon's restarts share.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Device } from "./device.ts";
import type { Host } from "./host.ts";
import { until } from "./wait.ts";

type Request = Awaited<ReturnType<Device["request"]>>;

/** An order that reaches a dying daemon gets no verdict, and a person then taps again. */
const TAP_AGAIN_MS = 1000;

/** Repeats an order until the host's new daemon gives a verdict other than a refusal. */
export function onceBack<T extends { type: string }>(order: () => Promise<T>): Promise<T> {
  let last: T | undefined;
  const isTaken = async () => {
    last = await Promise.race([order(), sleep(TAP_AGAIN_MS, undefined)]);
    return last?.type !== "refused" && last;
  };
  return until("the new daemon takes the order", isTaken, { seen: () => JSON.stringify(last) });
}

export function answerOnceBack(device: Device, request: Request, choice: object) {
  return onceBack(() => device.answer(request, choice));
}

/** The daemon's log. Unlike `status`, reading it starts no daemon. */
export function logOf(host: Host): string {
  const path = join(host.beckonHome, "daemon.log");
  return existsSync(path) ? readFileSync(path, "utf8") : "";
}

export function logs(host: Host, pattern: RegExp): Promise<RegExpMatchArray> {
  return until(`the log has ${pattern}`, () => logOf(host).match(pattern), { seen: () => logOf(host) });
}

/** Suspends the daemon for as long as `during` takes. */
export async function whileFrozen<T>(host: Host, during: (pid: number) => Promise<T>): Promise<T> {
  const { pid } = await host.status();
  process.kill(pid, "SIGSTOP");
  try {
    return await during(pid);
  } finally {
    process.kill(pid, "SIGCONT");
  }
}
