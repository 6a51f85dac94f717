// Showing a page, and acting on a tap. Every push shows something: iOS ends a subscription that does not.
import { digestOf } from "../client/bytes.ts";
import { Device } from "../client/device.ts";
import { explain } from "../client/trouble.ts";
import { GENERIC, isSettled, type Notice, type NoticeData } from "../model/notice.ts";
import { visible } from "../model/visible.ts";
import { outcomeWords } from "../model/words.ts";
import { platform } from "../shell/browser.ts";
import { subscribe } from "../shell/subscription.ts";
import { type Choice, type Push, VERSION } from "../wire/index.ts";
import { readNews } from "./read-push.ts";

declare const self: ServiceWorkerGlobalScope;

/** A page must not wait long on storage or the relay: a plainer one on time is better. */
const STEP_MS = 4000;
const CONNECT_MS = 12_000;

const ACTIONS = [
  { action: "deny", title: "Deny" },
  { action: "allow", title: "Allow" },
];

function within<T>(ms: number, work: Promise<T>): Promise<T> {
  const late = new Promise<never>((_, reject) =>
    setTimeout(reject, ms, new Error("the relay did not answer in time")),
  );
  return Promise.race([work, late]);
}

function show({ title, body, tag, data }: Notice, renotify = false): Promise<void> {
  const navigate = `${self.registration.scope}#/${data.route}`;
  // Where `navigate` is honoured it opens the app in place of `notificationclick`, which iOS lacks.
  const tap = hasButtons() ? { actions: data.ask ? ACTIONS : [] } : { navigate };
  const options = { body, tag, data, renotify, icon: "icons/icon-192.png", badge: "icons/badge.png", ...tap };
  return self.registration.showNotification(title, options);
}

const hasButtons = (): boolean =>
  ((Notification as { maxActions?: number }).maxActions ?? 0) >= ACTIONS.length;

function pushOf(event: PushEvent & { notification?: Notification }): Push | undefined {
  try {
    const push: Push = event.notification?.data ?? event.data?.json().notification.data;
    return push.version === VERSION && /^[\w-]+$/.test(push.id) ? push : undefined;
  } catch {
    return undefined;
  }
}

export async function onPush(event: PushEvent): Promise<void> {
  const push = pushOf(event);
  const device = await within(STEP_MS, Device.load(platform)).catch(() => undefined);
  if (!push || !device) return show(GENERIC);
  const read = () => readNews(device, push.news, hasButtons()).catch(() => GENERIC);
  let notice = await read();
  // A host, a device or a key may be newer than this device's roster.
  if (notice.data.more || push.news?.type === "new_device") {
    notice = await within(STEP_MS, device.catchUp()).then(read, () => notice);
  }
  const tag = notice.tag ?? push.id;
  await show({ ...notice, tag }, push.news?.type === "alerts" && push.news.reminder);
  await Promise.allSettled([
    device.api.call("POST", `pages/${push.id}/received`),
    self.navigator.setAppBadge?.(push.waiting),
    clearSettled(device, tag),
  ]);
}

/** No push may be silent, so each one that is shown also tidies away those before it. */
async function clearSettled(device: Device, but: string): Promise<void> {
  const others = (await self.registration.getNotifications()).filter(
    ({ tag, data }) => tag !== but && data?.subjects,
  );
  if (others.length === 0) return;
  await connected(device, async () => {
    for (const other of others) if (isSettled(other.data, device.fleet.runs)) other.close();
  });
}

async function connected<T>(device: Device, work: () => Promise<T>): Promise<T> {
  const live = new Promise<void>((resolve, reject) =>
    device.subscribe(() => {
      if (device.status === "live") resolve();
      else if (device.status !== "connecting") reject(device.trouble ?? new Error("cannot reach the relay"));
    }),
  );
  device.start();
  try {
    await within(CONNECT_MS, live);
    return await work();
  } finally {
    device.stop();
  }
}

export async function onClick(notification: Notification, action: string): Promise<void> {
  const data: NoticeData = { route: "", ...notification.data };
  notification.close();
  if (action !== "allow" && action !== "deny") return open(data.route);
  const choice: Choice =
    action === "allow" ? { type: "allow", rule: null } : { type: "deny", reason: "", end_turn: false };
  const problem = await answer(data, choice).catch((error) => ({
    title: "Your answer is unconfirmed",
    body: explain(error),
  }));
  if (problem) {
    const body = `${visible(problem.body)}\n${notification.body}`;
    await show({
      title: problem.title,
      body,
      tag: notification.tag,
      data: { route: data.route, subjects: data.subjects },
    });
  }
}

/** Gives what to tell the person, unless the host took the answer. */
async function answer({ subjects: [subject] = [], ask }: NoticeData, choice: Choice) {
  const device = await Device.load(platform);
  if (!device || !subject || !ask) throw new Error("open the app to answer");
  const act = { type: "answer", request: subject.alert, digest: await digestOf(ask), choice } as const;
  const verdict = await connected(device, () => device.order({ host: subject.host, id: subject.run }, act));
  if (verdict.type === "done") return undefined;
  if (verdict.type === "late") {
    return {
      title: "Your answer came too late",
      body: outcomeWords(verdict.outcome, (id) => device.fleet.nameOf(id)),
    };
  }
  return { title: "Your answer was refused", body: verdict.type === "refused" ? verdict.reason : "" };
}

async function open(route: string): Promise<void> {
  const { scope } = self.registration;
  const windows = await self.clients.matchAll({ type: "window", includeUncontrolled: true });
  const window = windows.find(({ url }) => new URL(".", url).href === scope);
  if (!window) return void (await self.clients.openWindow(`${scope}#/${route}`));
  window.postMessage({ route });
  await window.focus();
}

export async function onSubscriptionChange(): Promise<void> {
  const device = await Device.load(platform);
  if (device) await subscribe(device.api, self.registration.pushManager);
}
