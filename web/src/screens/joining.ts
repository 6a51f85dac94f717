// What pairing and recovering share: naming this device, and starting with its new keys.
import type { Device } from "../client/device.ts";
import { home, openedLink } from "../shell/route.ts";
import { begin } from "../shell/session.ts";
import { paired } from "../shell/state.ts";

export const MAX_NAME_CHARS = 60;

const agent = navigator.userAgent;
const isIpad = /iPad/.test(agent) || (/Macintosh/.test(agent) && navigator.maxTouchPoints > 1);
export const isIos = isIpad || /iPhone|iPod/.test(agent);

export function defaultName(): string {
  if (isIpad) return "iPad";
  if (/iPhone/.test(agent)) return "iPhone";
  if (/Android/.test(agent)) return "Android phone";
  const browser = ["Firefox", "Edg", "Chrome", "Safari"]
    .find((name) => agent.includes(name))
    ?.replace("Edg", "Edge");
  return [browser ?? "Browser", ["Windows", "Mac", "Linux"].find((name) => agent.includes(name))]
    .filter(Boolean)
    .join(" on ");
}

export function enter(device: Device): void {
  navigator.storage?.persist?.().catch(() => {});
  const old = paired.value;
  if (old) {
    old.stop();
    old.api
      .call("DELETE", "push")
      .catch(() => {})
      .finally(() => location.replace(home()));
    return;
  }
  openedLink.value = undefined;
  begin(device);
}
