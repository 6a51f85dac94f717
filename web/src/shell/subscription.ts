// This browser's push subscription, as the page and the service worker both make it.
import type { Api } from "../client/api.ts";
import { decode, encode } from "../client/bytes.ts";
import type { Info, Subscription } from "../wire/index.ts";

/**
 * Makes sure that the relay holds a working subscription. A browser goes on offering one that its push
 * service has retired, so one that the relay no longer holds is replaced. True where anything was.
 */
export async function subscribe(api: Api, manager: PushManager): Promise<boolean> {
  const [{ vapid_key }, held, old] = await Promise.all([
    api.request<Info>("GET", "info"),
    api.call<string | null>("GET", "push"),
    manager.getSubscription(),
  ]);
  const key = old?.options.applicationServerKey;
  const keep = old && held !== null && (!key || encode(new Uint8Array(key)) === vapid_key);
  if (keep && old.endpoint === held) return false;
  if (!keep) await old?.unsubscribe();
  const made = keep
    ? old
    : await manager.subscribe({ userVisibleOnly: true, applicationServerKey: decode(vapid_key) });
  const { p256dh = "", auth = "" } = made.toJSON().keys ?? {};
  await api.call("PUT", "push", { endpoint: made.endpoint, p256dh, auth } satisfies Subscription);
  return true;
}
