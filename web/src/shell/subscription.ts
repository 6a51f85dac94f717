// This browser's push subscription, as the page and the service worker both make it.
import type { Api } from "../client/api.ts";
import { decode, encode } from "../client/bytes.ts";
import type { Info, Subscription } from "../wire/index.ts";

/** Edge on Android has no push service, and subscribes to this name in its place. */
const NO_SERVICE = "permanently-removed.invalid";
const PUSH_SERVICE_MS = 20_000;

/** The relay gives back only the endpoint that it holds, so each launch tells it the rest once. */
let hasTold = false;

/** A browser that cannot reach its push service may never answer at all. */
export function inTime<T>(work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const late = new Error("the browser's push service did not answer; check your connection, and try again");
    const timer = setTimeout(reject, PUSH_SERVICE_MS, late);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** In a page only. */
export async function unsubscribe(): Promise<void> {
  const registration = await navigator.serviceWorker?.getRegistration();
  const ending = registration?.pushManager?.getSubscription().then((held) => held?.unsubscribe());
  if (ending) await inTime(ending);
}

/**
 * Makes sure that the relay holds a working subscription. A browser goes on offering one that its push
 * service has retired, so one that the relay no longer holds is replaced; with `anew`, any is. True where the
 * relay has a new endpoint.
 */
export async function subscribe(
  api: Api,
  { pushManager, scope }: ServiceWorkerRegistration,
  anew = false,
): Promise<boolean> {
  const [{ vapid_key }, held, old] = await Promise.all([
    api.request<Info>("GET", "info"),
    api.call<string | null>("GET", "push"),
    inTime(pushManager.getSubscription()),
  ]);
  const key = old?.options.applicationServerKey;
  const keep = !anew && old && held !== null && (!key || encode(new Uint8Array(key)) === vapid_key);
  if (keep && old.endpoint === held && hasTold) return false;
  if (!keep) {
    if (old) await inTime(old.unsubscribe());
    // If no new one can be had, the relay must not go on counting the old.
    if (held !== null) await api.call("DELETE", "push");
  }
  const made = keep
    ? old
    : await inTime(pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: decode(vapid_key) }));
  if (new URL(made.endpoint).hostname === NO_SERVICE) {
    await made.unsubscribe();
    if (keep) await api.call("DELETE", "push");
    throw new Error("this browser has no push service; on Android, pair Beckon in Chrome or Firefox");
  }
  const { p256dh = "", auth = "" } = made.toJSON().keys ?? {};
  await api.call("PUT", "push", {
    endpoint: made.endpoint,
    p256dh,
    auth,
    app_url: scope,
  } satisfies Subscription);
  hasTold = true;
  return made.endpoint !== held;
}
