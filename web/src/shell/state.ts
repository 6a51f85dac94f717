// What the screens draw from: the paired device, as signals.
import { computed, signal } from "@preact/signals";
import type { Device } from "../client/device.ts";
import type { Run } from "../client/fleet.ts";
import { explain } from "../client/trouble.ts";
import { outlookOf } from "../model/outlook.ts";
import { isCleared, tally } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { storage } from "./browser.ts";

/** Past this many runs, only rows near the screen are drawn, and only a few times a second. */
export const MANY_RUNS = 100;
const TOAST_MS = 6000;

export const paired = signal<Device | undefined>(undefined);
export const revision = signal(0);
/** By the relay's clock; ticks every second. */
export const clock = signal(Date.now());
export const toast = signal<{ text: string } | undefined>(undefined);

/** The device, for a view that is drawn again whenever it changes. */
export function device(): Device {
  revision.value;
  return paired.value as Device;
}

export const runs = computed(() => [...device().fleet.runs.values()].filter((run) => !isCleared(run)));
export const totals = computed(() => tally(runs.value, inContact));
export const outlook = computed(() => outlookOf(device(), runs.value, preferences.value.seen));

export function inContact(run: Run): boolean {
  const { away, fleet } = device();
  return !away && fleet.hosts.get(run.host)?.view.online === true;
}

export const memberName = (id: string): string =>
  visible(device().fleet.nameOf(id)) + (id === device().id ? " (this device)" : "");

export function say(text: string): void {
  const said = { text };
  toast.value = said;
  setTimeout(() => {
    if (toast.value === said) toast.value = undefined;
  }, TOAST_MS);
}

export const complain = (error: unknown): void => say(explain(error));

interface Preferences {
  groupBy: "project" | "host";
  shortcuts: boolean;
  /** For each idle or failed run that was looked at, the `since` that it had. */
  seen: Record<string, number>;
  /** Advice that was waved away: `install`, or the id of a link that is about to expire. */
  dismissed: string[];
  /** The reusable host links that a sandbox was seen to use. */
  usedLinks: string[];
}

export const preferences = signal<Preferences>({
  groupBy: "project",
  shortcuts: true,
  seen: {},
  dismissed: [],
  usedLinks: [],
});

export async function loadPreferences(): Promise<void> {
  preferences.value = { ...preferences.value, ...(await storage.get<Preferences>("preferences")) };
}

export function prefer(change: Partial<Preferences>): void {
  preferences.value = { ...preferences.value, ...change };
  storage.set("preferences", preferences.value).catch(complain);
}

export const dismiss = (advice: string): void =>
  prefer({ dismissed: [...preferences.value.dismissed, advice] });

export function markSeen(looked: Run[]): void {
  const kept = Object.entries(preferences.peek().seen).filter(([key]) => paired.peek()?.fleet.runs.has(key));
  prefer({ seen: Object.fromEntries([...kept, ...looked.map((run) => [run.key, run.envelope.since])]) });
}
