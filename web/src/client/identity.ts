// Who a device is, as it keeps that. Nothing here is readable without its keys, but for ids and the relay's URL.
import type { Entry, FleetId, Signed } from "../wire/index.ts";
import type { Keyring } from "./keys.ts";
import type { Storage } from "./platform.ts";
import { Roster } from "./roster.ts";
import { Trouble } from "./trouble.ts";

const FORMAT = 1;

export interface Identity {
  relay: string;
  fleet: FleetId;
  keyring: Keyring;
}

export async function loadIdentity(storage: Storage): Promise<(Identity & { roster: Roster }) | undefined> {
  const identity = (await storage.get("identity")) as (Identity & { format: number }) | null | undefined;
  if (identity === undefined) return undefined;
  // WebKit gives null for a record whose keys it cannot unlock.
  if (identity === null) {
    throw new Trouble(
      "locked",
      "this device is paired, but its keys cannot be read now; unlock it, and reload",
    );
  }
  if (identity.format !== FORMAT) {
    throw new Trouble("version", "a newer version of the app paired this device; reload to update");
  }
  const roster = await Roster.from((await storage.get("roster")) as Signed<Entry>[], { saved: true });
  if (roster.fleet !== identity.fleet)
    throw new Trouble("damaged", "this device's data is damaged; pair it again");
  // Version 0.1.0 kept a Relay field as it was typed, even empty, and its requests then went to this origin.
  if (!/^https?:/i.test(identity.relay))
    identity.relay = new URL(`${identity.relay}/`, location.href).href.slice(0, -1);
  return { ...identity, roster };
}

export async function saveIdentity(storage: Storage, identity: Identity, roster: Roster): Promise<void> {
  await storage.set("snapshot", undefined);
  await storage.set("removal", undefined);
  await storage.set("lock-screen", undefined);
  await storage.set("roster", roster.entries);
  await storage.set("identity", { ...identity, format: FORMAT });
}

/** Another window or the service worker may have got further, and a roster never gets shorter. */
export async function saveRoster(storage: Storage, roster: Roster): Promise<void> {
  const kept = (await storage.get("roster")) as Signed<Entry>[] | undefined;
  if (kept?.[0] === roster.entries[0] && roster.entries.length > (kept?.length ?? 0)) {
    await storage.set("roster", roster.entries);
  }
}
