// Keeps this device pageable: its subscription, and the notifications that it has shown.
import { computed, effect, signal, untracked } from "@preact/signals";
import type { Device } from "../client/device.ts";
import { explain } from "../client/trouble.ts";
import { WorkQueue } from "../client/work-queue.ts";
import { isSettled } from "../model/tag.ts";
import type { PageView } from "../wire/index.ts";
import { storage } from "./browser.ts";
import { holdsKeysOf } from "./held-keys.ts";
import { device as current } from "./state.ts";
import { inTime, subscribe, unsubscribe } from "./subscription.ts";

export type Pushing =
  | { state: "checking" | "unsupported" | "blocked" | "unasked" | "off" | "on" }
  | { state: "failed"; why: string };

/** A push service that retires each new subscription would otherwise be asked for them without end. */
const MAX_RENEWALS = 4;
const RENEWALS_WITHIN_MS = 10 * 60_000;

let renewals: number[] = [];

export const pushing = signal<Pushing>({ state: "checking" });

const supported = (): boolean =>
  "serviceWorker" in navigator && "PushManager" in window && "Notification" in window;

const work = new WorkQueue();

export function keepPaging(device: Device): void {
  const live = computed(() => current().status === "live");
  const pageable = computed(() => current().audience?.pageable);
  const isDropped = computed(() => current().deliveries.get(device.id)?.type === "off");
  const alerts = computed(() =>
    [...current().fleet.runs.values()].flatMap((run) => run.envelope.alerts.map(({ id }) => id)).join(),
  );
  effect(() => {
    pageable.value;
    isDropped.value;
    if (live.value) untracked(() => work.alone(() => repair(device)));
  });
  effect(() => {
    alerts.value;
    if (live.value && supported()) clearSettled(device).catch(() => {});
  });
}

/** Must be called inside a tap: iOS asks for permission at no other time. */
export async function turnOnPaging(device: Device): Promise<void> {
  await Notification.requestPermission();
  await work.alone(async () => {
    renewals = [];
    await storage.set("unpaged", false);
    pushing.value = { state: "checking" };
    await repair(device);
  });
}

export async function sendTestPage(device: Device): Promise<void> {
  device.notePages(await device.api.call<PageView[]>("POST", "pages/test"));
}

/** For a subscription whose pushes do not arrive. False where no new one could be had, and `pushing` says why. */
export async function resubscribeAndTest(device: Device): Promise<boolean> {
  await work.alone(() => {
    renewals = [];
    return repair(device, true);
  });
  if (pushing.value.state !== "on") return false;
  await sendTestPage(device);
  return true;
}

export function turnOffPaging(device: Device): Promise<void> {
  return work.alone(async () => {
    await storage.set("unpaged", true);
    // Either is enough to end the pages, so the one that fails does not keep the other from being tried.
    const ends = await Promise.allSettled([unsubscribe(), device.api.save("DELETE", "push")]);
    if (ends.some(({ status }) => status === "fulfilled")) pushing.value = { state: "off" };
    if (ends[1].status === "rejected") throw ends[1].reason;
  });
}

async function repair(device: Device, anew = false): Promise<void> {
  if (!supported()) {
    pushing.value = { state: "unsupported" };
    return;
  }
  try {
    if (!(await holdsKeysOf(device))) return;
    const [granted, denied] = (await storage.get("unpaged"))
      ? (["off", "off"] as const)
      : (["on", "blocked"] as const);
    const state = ({ granted, denied, default: "unasked" } as const)[Notification.permission];
    if (state === "on") await renew(device, anew);
    // The relay must not go on counting a device that would show nothing.
    else if (await device.api.call("GET", "push")) await device.api.call("DELETE", "push");
    pushing.value = { state };
  } catch (error) {
    pushing.value = { state: "failed", why: explain(error) };
  }
}

async function renew(device: Device, anew: boolean): Promise<void> {
  renewals = renewals.filter((at) => Date.now() - at < RENEWALS_WITHIN_MS);
  if (renewals.length >= MAX_RENEWALS && !(await device.api.call("GET", "push"))) {
    throw new Error("the browser's push service keeps ending this device's subscription; try again later");
  }
  // Registering again reports why there is no worker, where `ready` would only wait for ever.
  const ready = navigator.serviceWorker.register("sw.js").then(() => navigator.serviceWorker.ready);
  if (await subscribe(device.api, await inTime(ready), anew)) renewals.push(Date.now());
}

async function clearSettled(device: Device): Promise<void> {
  const tags = new Set<string>();
  for (const shown of (await (await navigator.serviceWorker.ready).getNotifications()).toReversed()) {
    const isOver = device.status === "live" && isSettled(shown.tag, device.fleet.runs.values());
    // On iOS a tag replaces nothing, and a notification cannot be closed while it is new.
    if (isOver || tags.has(shown.tag)) shown.close();
    tags.add(shown.tag);
  }
}
