// Putting a notification on the screen, with what each platform allows.
import type { Notice } from "../model/notice.ts";

declare const self: ServiceWorkerGlobalScope;

const ACTIONS = [
  { action: "deny", title: "Deny" },
  { action: "allow", title: "Allow" },
];

export function show({ title, body, tag, data }: Notice, renotify = false): Promise<void> {
  const navigate = `${self.registration.scope}#/${data.route}`;
  // Where `navigate` is honoured it opens the app in place of `notificationclick`, which iOS lacks.
  const tap = hasButtons() ? { actions: data.ask ? ACTIONS : [] } : { navigate };
  const options = { body, tag, data, renotify, icon: "icons/icon-192.png", badge: "icons/badge.png", ...tap };
  return self.registration.showNotification(title, options);
}

export const hasButtons = (): boolean =>
  ((Notification as { maxActions?: number }).maxActions ?? 0) >= ACTIONS.length;
