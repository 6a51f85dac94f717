// Keeps this device pageable: its subscription, its wishes, and the notifications that it has shown.
import { computed, effect, signal, untracked } from "@preact/signals";
import type { Device } from "../client/device.ts";
import { explain } from "../client/trouble.ts";
import { isSettled } from "../model/notice.ts";
import type { PageView, Paging } from "../wire/index.ts";
import { storage } from "./browser.ts";
import { device as current } from "./state.ts";
import { subscribe } from "./subscription.ts";

export type Pushing =
  | { state: "checking" | "unsupported" | "blocked" | "unasked" | "off" | "on" }
  | { state: "failed"; why: string };

interface Kept {
  off?: boolean;
  /** Pages that went undelivered up to this time were an earlier subscription's. */
  lostUntil?: number;
}

export const pushing = signal<Pushing>({ state: "checking" });
export const wishes = signal<Paging | undefined>(undefined);

const supported = (): boolean =>
  "serviceWorker" in navigator && "PushManager" in window && "Notification" in window;
export const timeZone = (): string => Intl.DateTimeFormat().resolvedOptions().timeZone;

let turn: Promise<unknown> = Promise.resolve();
function inTurn<T>(work: () => Promise<T>): Promise<T> {
  const done = turn.then(work);
  turn = done.catch(() => {});
  return done;
}

export function keepPaging(device: Device): void {
  const live = computed(() => current().status === "live");
  const lost = computed(() => lastLoss(current().pages.values()));
  const alerts = computed(() =>
    [...current().fleet.runs.values()].flatMap((run) => run.envelope.alerts.map(({ id }) => id)).join(),
  );
  effect(() => {
    if (live.value) loadWishes(device).catch(() => {});
  });
  effect(() => {
    lost.value;
    if (live.value) untracked(() => inTurn(() => repair(device)));
  });
  effect(() => {
    alerts.value;
    if (live.value && supported()) clearSettled(device).catch(() => {});
  });
}

/** Must be called inside a tap: iOS asks for permission at no other time. */
export async function turnOnPaging(device: Device): Promise<void> {
  await Notification.requestPermission();
  await inTurn(async () => {
    await storage.set("paging", {} satisfies Kept);
    await repair(device);
  });
}

export function turnOffPaging(device: Device): Promise<void> {
  return inTurn(async () => {
    await storage.set("paging", { off: true } satisfies Kept);
    pushing.value = { state: "off" };
    const registration = await navigator.serviceWorker.getRegistration();
    await (await registration?.pushManager.getSubscription())?.unsubscribe();
    await device.api.call("DELETE", "push");
  });
}

/** Shows the change at once, and takes it back if the relay refuses. */
export async function wish(device: Device, change: Partial<Paging>): Promise<void> {
  const before = wishes.value ?? (await device.api.call<Paging>("GET", "paging"));
  const after = { ...before, ...change };
  wishes.value = after;
  await inTurn(() => device.api.call("PUT", "paging", after)).catch((error) => {
    wishes.value = before;
    throw error;
  });
}

export const toggled = <T>(list: T[], item: T, on: boolean): T[] => [
  ...list.filter((other) => other !== item),
  ...(on ? [item] : []),
];

async function loadWishes(device: Device): Promise<void> {
  const before = wishes.peek();
  const kept = await device.api.call<Paging>("GET", "paging");
  if (wishes.peek() !== before) return;
  wishes.value = kept;
  // Quiet hours travel with the phone.
  const hours = kept.quiet_hours;
  if (hours && hours.time_zone !== timeZone())
    await wish(device, { quiet_hours: { ...hours, time_zone: timeZone() } });
}

function lastLoss(pages: Iterable<PageView>): number {
  const lost = ({ fate }: PageView) =>
    fate.type === "failed" || (fate.type === "held" && fate.why === "unsubscribed");
  return Math.max(0, ...[...pages].filter(lost).map(({ updated }) => updated));
}

/** A browser goes on offering a subscription that its push service has retired, so a lost page renews it. */
async function repair(device: Device): Promise<void> {
  try {
    const kept = (await storage.get<Kept>("paging")) ?? {};
    const state = !supported()
      ? "unsupported"
      : ({ denied: "blocked", default: "unasked", granted: kept.off ? "off" : "on" } as const)[
          Notification.permission
        ];
    if (state === "on") {
      const loss = async () => lastLoss(await device.api.call<PageView[]>("GET", "pages"));
      const { pushManager } = await navigator.serviceWorker.ready;
      if (await subscribe(device.api, pushManager, { renew: (await loss()) > (kept.lostUntil ?? 0) })) {
        await storage.set("paging", { lostUntil: await loss() } satisfies Kept);
      }
    } else if (state !== "unsupported") {
      // The relay must not go on counting a device that would show nothing.
      await device.api.call("DELETE", "push");
    }
    pushing.value = { state };
  } catch (error) {
    pushing.value = { state: "failed", why: explain(error) };
  }
}

async function clearSettled(device: Device): Promise<void> {
  for (const shown of await (await navigator.serviceWorker.ready).getNotifications()) {
    if (device.status === "live" && isSettled(shown.data, device.fleet.runs)) shown.close();
  }
}
