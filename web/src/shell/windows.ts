// The app's windows in one browser are one device. Each tells the others what it has changed, and they read it anew.
import { NAME } from "./browser.ts";

type Topic = "keys" | "preferences" | "wishes";

const channel = new BroadcastChannel(NAME);

export const tellWindows = (topic: Topic): void => channel.postMessage(topic);

/** A window that was put to sleep may have missed the news, so it also reads when it is shown again. */
export function onWindowNews(topic: Topic, read: () => Promise<unknown>): void {
  const reread = () => read().catch(console.warn);
  channel.addEventListener("message", ({ data }) => data === topic && reread());
  document.addEventListener("visibilitychange", () => document.hidden || reread());
}
