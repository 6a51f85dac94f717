// Whether this browser still holds the keys that a window was opened with.
import type { Device } from "../client/device.ts";
import type { Identity } from "../client/identity.ts";
import { storage } from "./browser.ts";
import { home } from "./route.ts";
import { onWindowNews, tellWindows } from "./windows.ts";

export async function holdsKeysOf(device: Device): Promise<boolean> {
  const identity = await storage.get<Identity | null>("identity");
  // Null is a record that is only locked.
  return identity === null || identity?.keyring.id === device.id;
}

/** Starts over once another window has forgotten this device, or has paired anew. */
export function followKeys(device: Device): void {
  onWindowNews("keys", async () => {
    if (await holdsKeysOf(device)) return;
    device.retire();
    location.replace(home());
  });
  tellWindows("keys");
}

export async function erase(): Promise<void> {
  await storage.clear();
  tellWindows("keys");
}
