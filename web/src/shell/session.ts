// Ties a paired device to the page's life: drawing, saving, resuming, and the counts outside the page.
import { computed, effect } from "@preact/signals";
import type { Device } from "../client/device.ts";
import { WorkQueue } from "../client/work-queue.ts";
import { doubts } from "../model/outlook.ts";
import { headline } from "../model/runs.ts";
import { followKeys } from "./held-keys.ts";
import { outlook, totals } from "./scope.ts";
import {
  clock,
  complain,
  device as current,
  loadPreferences,
  MANY_RUNS,
  paired,
  revision,
  runs,
} from "./state.ts";
import { onWindowNews } from "./windows.ts";

const SAVE_MS = 2000;
/** A timer this late means that the machine slept, and the socket may be dead without knowing it. */
const SLEPT_MS = 90_000;
/** A window left in front of an empty chair must not delay pages for ever. */
const ATTENTION_MS = 60_000;

const hasMany = (device: Device): boolean => device.fleet.runs.size > MANY_RUNS;

export function begin(device: Device): void {
  paired.value = device;
  device.subscribe(
    throttled(
      () => revision.value++,
      () => (hasMany(device) ? 250 : 10),
    ),
  );
  device.restore().catch(console.warn);
  keepSnapshot(device);
  followKeys(device);
  onWindowNews("preferences", loadPreferences);
  device.start();

  let [ticked, touched, looking] = [Date.now(), Date.now(), false];
  const tick = () => {
    const now = Date.now();
    if (now - ticked > SLEPT_MS) device.start();
    ticked = now;
    clock.value = device.now();
    const attends = !document.hidden && document.hasFocus() && now - touched < ATTENTION_MS;
    if (attends !== looking) device.look(attends);
    looking = attends;
  };
  setInterval(tick, 1000);
  tick();
  const resume = () => {
    ticked = touched = Date.now();
    device.start();
  };
  for (const event of ["pointerdown", "keydown", "wheel"]) {
    addEventListener(event, () => (touched = Date.now()), { passive: true });
  }
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden) resume();
    tick();
  });
  addEventListener("pageshow", ({ persisted }) => persisted && resume());
  // A relay on this machine is still there with no network, so going offline also only means: try again.
  for (const event of ["online", "offline"]) addEventListener(event, () => device.start());

  effect(() => showCounts(device));
  import("./paging.ts").then(({ keepPaging }) => keepPaging(device), complain);
  import("./wishes.ts").then(({ keepWishes }) => keepWishes(device), complain);
  import("./mutes.ts").then(({ keepMutes }) => keepMutes(device), complain);
  import("./links.ts").then(({ keepLinks }) => keepLinks(device), complain);
}

/** A reload with the relay down shows what was last saved, so whatever needs a person is saved at once. */
function keepSnapshot(device: Device): void {
  const work = new WorkQueue();
  let isDue = false;
  const save = () => {
    if (isDue) return;
    isDue = true;
    const write = () => {
      isDue = false;
      return device.save();
    };
    work.alone(write).catch(console.warn);
  };
  const urgent = computed(() => {
    const { stuck, failed } = outlook.value;
    const asking = runs.value.flatMap(({ card }) => card.requests.map(({ id }) => id));
    return [current().away, ...asking, ...[...stuck, ...failed].map(({ key }) => key)].join();
  });
  urgent.subscribe(save);
  device.subscribe(throttled(save, () => (hasMany(device) ? 10 * SAVE_MS : SAVE_MS)));
  document.addEventListener("visibilitychange", () => document.hidden && save());
}

function showCounts(device: Device): void {
  const { waiting, working } = totals.value;
  const { away, status } = device;
  const isAmiss = outlook.value.stuck.length > 0 || doubts(outlook.value).length > 0;
  const counts = [headline(totals.value), isAmiss && !waiting && "Needs a look"];
  const news = status === "removed" ? ["Removed"] : away ? ["Offline"] : counts;
  const title = [...news, "Beckon"].filter(Boolean).join(" · ");
  if (document.title === title) return;
  document.title = title;
  const icon = away ? "icon" : waiting || isAmiss ? "waiting" : working ? "working" : "icon";
  document.querySelector("link[rel=icon]")?.setAttribute("href", `icons/${icon}.svg`);
  if (!away) navigator.setAppBadge?.(waiting || working).catch(() => {});
}

function throttled(work: () => unknown, delay: () => number): () => void {
  let due = false;
  return () => {
    if (due) return;
    due = true;
    setTimeout(() => {
      due = false;
      work();
    }, delay());
  };
}
