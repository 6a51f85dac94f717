// What the screens draw from: the paired device, as signals.
import { computed, signal } from "@preact/signals";
import type { Device } from "../client/device.ts";
import type { Run } from "../client/fleet.ts";
import { explain } from "../client/trouble.ts";
import { isCleared } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import type { Paging } from "../wire/index.ts";
import { storage } from "./browser.ts";
import { tellWindows } from "./windows.ts";

/** Past this many runs, only rows near the screen are drawn, and only a few times a second. */
export const MANY_RUNS = 100;
const TOAST_MS = 6000;

export const paired = signal<Device | undefined>(undefined);
export const revision = signal(0);
/** By the relay's clock; ticks every second. */
export const clock = signal(Date.now());
/** This device's paging settings, as the relay last confirmed them. */
export const wishes = signal<Paging | undefined>(undefined);
export const toast = signal<{ text: string } | undefined>(undefined);

/** The device, for a view that is drawn again whenever it changes. */
export function device(): Device {
  revision.value;
  return paired.value as Device;
}

export const runs = computed(() => [...device().fleet.runs.values()].filter((run) => !isCleared(run)));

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
  /** In a fleet of several people: whose runs the first screen shows. */
  view: "mine" | "team";
  /** The keys of the open notices that were dismissed. */
  hushed: string[];
  shortcuts: boolean;
  /** For each idle or failed run that was looked at, the `since` that it had. */
  seen: Record<string, number>;
  /** Advice that was waved away: `install`, or the id of a link that is about to expire. */
  dismissed: string[];
  /** The reusable host links that a sandbox was seen to use. */
  usedLinks: string[];
  /** The times that quiet hours had when they were last switched off. */
  quietTimes?: { from: number; until: number };
  /** For each tag that was muted here, the digest of its project's name. */
  mutedProjects: Record<string, string>;
}

const DEFAULTS: Preferences = {
  groupBy: "project",
  view: "mine",
  hushed: [],
  shortcuts: true,
  seen: {},
  dismissed: [],
  usedLinks: [],
  mutedProjects: {},
};

/** As they are stored. */
export const preferences = signal(DEFAULTS);

export async function loadPreferences(): Promise<void> {
  preferences.value = { ...DEFAULTS, ...(await storage.get<Preferences>("preferences")) };
}

/** Changes what is stored, which another window may have changed since this one read it. */
export async function changePreferences(change: (kept: Preferences) => Partial<Preferences>): Promise<void> {
  preferences.value = await storage.update<Preferences>("preferences", (stored) => {
    const kept = { ...DEFAULTS, ...stored };
    return { ...kept, ...change(kept) };
  });
  tellWindows("preferences");
}

export function prefer(change: Partial<Preferences>): void {
  changePreferences(() => change).catch(complain);
}

export function dismiss(advice: string): void {
  changePreferences(({ dismissed }) => ({ dismissed: [...dismissed, advice] })).catch(complain);
}

export function markSeen(looked: Run[]): void {
  const { status, fleet } = paired.peek() as Device;
  changePreferences(({ seen }) => {
    // Only a live device knows which runs have left the list.
    const kept = Object.entries(seen).filter(([key]) => status !== "live" || fleet.runs.has(key));
    return { seen: Object.fromEntries([...kept, ...looked.map((run) => [run.key, run.envelope.since])]) };
  }).catch(complain);
}
