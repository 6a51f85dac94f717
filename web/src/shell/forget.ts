// Giving up this device's keys, in every window at once.
import type { Device } from "../client/device.ts";
import { erase } from "./held-keys.ts";
import { home } from "./route.ts";
import { unsubscribe } from "./subscription.ts";

/** The keys are gone by then, and a relay that cannot be told learns it from its next push. */
const FAREWELL_MS = 3000;

/** Forgets this device's keys, and starts over. Nothing that could hang comes before they are erased. */
export async function forget(device: Device): Promise<void> {
  await erase();
  device.retire();
  const farewells = [
    unsubscribe(),
    device.api.call("DELETE", "push"),
    navigator.clearAppBadge?.(),
    closeNotifications(),
  ];
  await Promise.race([Promise.allSettled(farewells), new Promise((late) => setTimeout(late, FAREWELL_MS))]);
  location.replace(home());
}

async function closeNotifications(): Promise<void> {
  const registration = await navigator.serviceWorker.getRegistration();
  for (const shown of (await registration?.getNotifications()) ?? []) shown.close();
}
