// Showing a page. Every push shows something, with keys or without: iOS ends a subscription that does not.
import { Device } from "../client/device.ts";
import { loadLockScreen } from "../client/lock-screen.ts";
import { GENERIC, type Notice } from "../model/notice.ts";
import { isAboutAlerts, isRepeatedBy, isSettled, pageTag } from "../model/tag.ts";
import { platform, storage } from "../shell/browser.ts";
import { subscribe } from "../shell/subscription.ts";
import { PUSH_VERSION, type Push } from "../wire/index.ts";
import { type Readers, readPush, withDevice, withSummaryKey } from "./read-push.ts";
import { hasButtons, show } from "./show.ts";
import { connected, within } from "./waits.ts";

declare const self: ServiceWorkerGlobalScope;

/** iOS ends a worker 10 s after its push. */
const LIFE_MS = 9000;
/** A page must not wait long on storage or the relay: a plainer one on time is better. */
const KEYS_MS = 4000;
const STEP_MS = 1500;
/** A declarative push's notification appears only when the worker is done, so it waits this long at most. */
const AFTER_DECLARATIVE_MS = 1000;

/** A browser that understands declarative pushes gives the notification that it would show, and no data. */
type AnyPushEvent = PushEvent & { notification?: Notification | null };

function pushOf(event: AnyPushEvent): Push | undefined {
  try {
    const push: Push = event.notification?.data ?? event.data?.json().notification.data;
    return push.version === PUSH_VERSION && /^[\w-]+$/.test(push.id) ? push : undefined;
  } catch {
    return undefined;
  }
}

export async function onPush(event: AnyPushEvent): Promise<void> {
  const ends = Date.now() + LIFE_MS;
  const isDeclarative = Boolean(event.notification);
  const push = pushOf(event);
  // With a declarative push, the relay's own words show.
  if (!push) return isDeclarative ? undefined : show(GENERIC);

  const readers = await findReaders();
  const notice = await word(push, readers).catch(() => GENERIC);
  const tag = notice.tag ?? pageTag(push.id);
  const showing = show({ ...notice, tag }, push.news?.type === "alerts" && push.news.reminder);
  // During a declarative push, WebKit may never settle the promise of a notification or of a badge.
  if (isDeclarative) showing.catch(console.warn);
  else await showing;
  self.navigator.setAppBadge?.(push.waiting).catch(console.warn);

  const rest = Promise.allSettled([confirm(push, readers.device), tidy(tag, isDeclarative, readers.device)]);
  await within(isDeclarative ? AFTER_DECLARATIVE_MS : ends - Date.now(), rest).catch(console.warn);
}

async function findReaders(): Promise<Readers> {
  const device = await within(KEYS_MS, Device.load(platform)).catch(() => undefined);
  if (device) return withDevice(device);
  return within(STEP_MS, withSummaryKey()).catch(() => ({}));
}

async function word(push: Push, readers: Readers): Promise<Notice> {
  const { notice, isWhole } = await readPush(push, readers, hasButtons());
  if (isWhole || !readers.device) return notice;
  // A host, a device or a key may be newer than this device's roster.
  await within(2 * STEP_MS, readers.device.catchUp()).catch(console.warn);
  return (await readPush(push, readers, hasButtons())).notice;
}

/** One request, with no keys and no preflight, which may outlive the worker. */
async function confirm({ id, receipt }: Push, device?: Device): Promise<unknown> {
  if (!receipt) return device?.api.call("POST", `pages/${id}/received`);
  const kept = device?.api ?? (await loadLockScreen(storage).catch(() => undefined));
  const relay = kept ? `${kept.relay}/` : self.registration.scope;
  return fetch(`${relay}v1/receipts`, { method: "POST", body: JSON.stringify(receipt), keepalive: true });
}

/** No push may be silent, so each one that is shown also tidies away those before it. */
async function tidy(tag: string, isDeclarative: boolean, device?: Device): Promise<void> {
  const shown = await self.registration.getNotifications();
  // On iOS a tag replaces nothing. A declarative push's own notification is not yet among these.
  const own = isDeclarative ? undefined : shown.findLast((one) => one.tag === tag);
  const others: Notification[] = [];
  for (const one of shown) {
    if (one === own) continue;
    if (isRepeatedBy(one.tag, tag)) one.close();
    else if (isAboutAlerts(one.tag)) others.push(one);
  }
  if (!device || others.length === 0) return;
  await connected(device, async () => {
    for (const other of others) if (isSettled(other.tag, device.fleet.runs.values())) other.close();
  });
}

export async function onSubscriptionChange(): Promise<void> {
  const device = await Device.load(platform);
  if (device) await subscribe(device.api, self.registration);
}
