// What a service worker needs when it cannot read the device's keys, as on a locked iPhone or before iOS 18:
// the relay's address, and the summary key as plain bytes. That key opens summaries, and nothing else.
import type * as W from "../wire/index.ts";
import { decode, encode } from "./bytes.ts";
import { importPair, type Keyring } from "./keys.ts";
import type { Storage } from "./platform.ts";
import { Roster } from "./roster.ts";
import { readingSecret, summarySecret } from "./seal.ts";

/** It holds no `CryptoKey`: WebKit reads a whole record as null where it cannot unlock one. */
export interface LockScreen {
  relay: string;
  summaryKey?: { point: W.PublicKey; scalar: string };
}

export async function loadLockScreen(storage: Storage): Promise<LockScreen | undefined> {
  return ((await storage.get("lock-screen")) as LockScreen | null) ?? undefined;
}

/** Brings the record level with the roster. */
export async function keepLockScreen(
  storage: Storage,
  relay: string,
  roster: Roster,
  keyring: Keyring,
): Promise<void> {
  const point = roster.summaryKey;
  const kept = await loadLockScreen(storage);
  if (kept && kept.summaryKey?.point === point) return;
  // Another window may have got further, paired anew, or seen this device's removal.
  const entries = (await storage.get("roster")) as string[] | undefined;
  if (entries?.at(-1) !== roster.entries.at(-1) || (await storage.get("removal"))) return;
  const record: LockScreen = { relay };
  if (point) {
    record.summaryKey = { point, scalar: encode(await summarySecret(await readingSecret(roster, keyring))) };
  }
  await storage.set("lock-screen", record);
}

/** The summary key, with the roster that says whose summaries count. */
export async function summaryReader(
  storage: Storage,
): Promise<{ roster: Roster; pair: CryptoKeyPair } | undefined> {
  const key = (await loadLockScreen(storage))?.summaryKey;
  if (!key) return undefined;
  const roster = await Roster.from((await storage.get("roster")) as W.Signed<W.Entry>[], { saved: true });
  return { roster, pair: await importPair(decode(key.scalar), key.point) };
}
