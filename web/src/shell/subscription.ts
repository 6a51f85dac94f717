// This browser's push subscription, as the page and the service worker both make it.
import type { Api } from "../client/api.ts";
import { decode, encode } from "../client/bytes.ts";
import type { Info, Subscription } from "../wire/index.ts";

/** Makes sure that the relay holds a subscription under its present key. True where one was made anew. */
export async function subscribe(api: Api, manager: PushManager, { renew = false } = {}): Promise<boolean> {
  const { vapid_key } = await api.request<Info>("GET", "info");
  const old = await manager.getSubscription();
  const key = old?.options.applicationServerKey;
  const keep = old && !renew && (!key || encode(new Uint8Array(key)) === vapid_key);
  if (!keep) await old?.unsubscribe();
  const made = keep
    ? old
    : await manager.subscribe({ userVisibleOnly: true, applicationServerKey: decode(vapid_key) });
  const { p256dh = "", auth = "" } = made.toJSON().keys ?? {};
  await api.call("PUT", "push", { endpoint: made.endpoint, p256dh, auth } satisfies Subscription);
  return !keep;
}
