// When this device wants to be paged. The relay keeps that, and the app shows only what the relay has confirmed.
import { computed, effect, signal } from "@preact/signals";
import type { Device } from "../client/device.ts";
import { codeOf, explain } from "../client/trouble.ts";
import { WorkQueue } from "../client/work-queue.ts";
import type { NewPaging, Paging } from "../wire/index.ts";
import { device as current, wishes } from "./state.ts";
import { onWindowNews, tellWindows } from "./windows.ts";

/** Each conflict means that another window's change was saved. */
const MAX_ATTEMPTS = 8;
const READ_MS = 10_000;
const READ_AGAIN_MS = 3000;

/** Why the last read failed. */
export const unreadWishes = signal<string | undefined>(undefined);

export const timeZone = (): string => Intl.DateTimeFormat().resolvedOptions().timeZone;

/** One at a time, so that no answer overtakes a later one. */
const work = new WorkQueue();
let retry: ReturnType<typeof setTimeout> | undefined;

export const live = computed(() => current().status === "live");

export function keepWishes(device: Device): void {
  live.subscribe((isLive) => isLive && readWishes(device));
  computed(() => current().returns).subscribe((returns) => returns > 0 && readWishes(device));
  onWindowNews("wishes", () => readWishes(device));

  // Quiet hours travel with the phone. Only a change of connection looks again, so two windows cannot take turns.
  const hasHours = computed(() => Boolean(wishes.value?.quiet_hours));
  effect(() => {
    if (!live.value || !hasHours.value || wishes.peek()?.quiet_hours?.time_zone === timeZone()) return;
    wish(device, ({ quiet_hours: hours }) => ({
      quiet_hours: hours && { ...hours, time_zone: timeZone() },
    })).catch(console.warn);
  });
}

async function readWishes(device: Device): Promise<void> {
  try {
    await work.alone(async () => {
      wishes.value = await device.api.call<Paging>("GET", "paging", undefined, AbortSignal.timeout(READ_MS));
    });
    unreadWishes.value = undefined;
  } catch (error) {
    unreadWishes.value = explain(error);
    clearTimeout(retry);
    retry = setTimeout(() => device.status === "live" && readWishes(device), READ_AGAIN_MS);
  }
}

/** Makes a change to what the relay holds at that moment, and ends once the relay has stored it. */
export async function wish(device: Device, change: (kept: Paging) => Partial<Paging>): Promise<void> {
  const write = async () => {
    const replaces = await device.api.save<Paging>("GET", "paging");
    const body: NewPaging = { ...replaces, ...change(replaces), replaces };
    wishes.value = await device.api.save<Paging>("PUT", "paging", body);
  };
  try {
    await work.alone(async () => {
      for (let attempt = 1; ; attempt++) {
        try {
          return await write();
        } catch (error) {
          if (codeOf(error) !== "conflict" || attempt === MAX_ATTEMPTS) throw error;
        }
      }
    });
  } catch (error) {
    // It may have been stored all the same, with only the answer lost.
    void readWishes(device);
    throw error;
  } finally {
    tellWindows("wishes");
  }
}

export const toggled = <T>(list: T[], item: T, on: boolean): T[] => [
  ...list.filter((other) => other !== item),
  ...(on ? [item] : []),
];
