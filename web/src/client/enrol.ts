// Changing who is in the fleet: pairing, recovery, and what owners do. Loaded only when needed.
import type { Grant, MemberId, Role } from "../wire/index.ts";
import { Api } from "./api.ts";
import { Device } from "./device.ts";
import { saveIdentity } from "./identity.ts";
import { type Keyring, newKeyring } from "./keys.ts";
import { LABEL } from "./kinds.ts";
import { damaged, linkUrl, parseLink, parseRecoveryKey, withoutSlash } from "./link.ts";
import * as manage from "./manage.ts";
import type { Platform, Storage } from "./platform.ts";
import type { Roster } from "./roster.ts";
import { unwrap, wrap } from "./seal.ts";
import { keyringOf } from "./seed.ts";
import { sign, verify } from "./signed.ts";
import { codeOf, Trouble } from "./trouble.ts";

/** Entries are rare, so losing this many races in a row means that something else is wrong. */
const MAX_ATTEMPTS = 5;
/** The invite that recovery makes is spent in the same breath. */
const RECOVERY_INVITE_MS = 10 * 60_000;

const unknownLink = (): Trouble =>
  new Trouble("damaged", "the relay does not know this link; copy it again, or ask an owner for a new one");

/** Spends a device link, and keeps the new device in `platform.storage`. */
export async function pair(platform: Platform, url: string, name: string): Promise<Device> {
  const { relay, link } = parseLink(url);
  if (!link.device)
    throw new Trouble("not_a_link", "that link is for a host; run `agent-bridge join` with it there");
  const invite = await keyringOf(link.seed);
  if (!invite) throw damaged();
  const { fleet } = link;
  const keyring = await durableKeys(platform.storage, invite.id);
  const api = new Api(platform, relay, fleet, invite);
  const checked = (roster: Roster) => {
    if (roster.digests.includes(link.entry) && roster.invites.has(invite.id)) return roster;
    throw unknownLink();
  };
  const roster = await append(api, undefined, (before) =>
    manage.join(checked(before), invite, keyring.keys, name, Date.now()),
  ).catch(async (error) => {
    if (codeOf(error) === "unknown_member" || codeOf(error) === "unknown_fleet") {
      throw unknownLink();
    }
    if (codeOf(error) !== "invite_spent") throw error;
    // An earlier try may have spent it on these very keys, and lost the relay's answer.
    const ours = await new Api(platform, relay, fleet, keyring).roster().catch(() => undefined);
    if (!ours?.member(keyring.id)) throw error;
    return checked(ours);
  });
  return settle(platform, relay, keyring, roster);
}

/** Makes this device an owner with the recovery key, which is not kept. */
export async function recover(
  platform: Platform,
  relayUrl: string,
  key: string,
  name: string,
): Promise<Device> {
  const { fleet, seed } = parseRecoveryKey(key);
  const recovery = await keyringOf(seed);
  if (!recovery) throw damaged();
  const relay = withoutSlash(relayUrl.trim());
  const keyring = await durableKeys(platform.storage, crypto.randomUUID());
  const roster = await append(new Api(platform, relay, fleet, recovery), undefined, async (before) => {
    const [at, grant] = [Date.now(), { type: "device", role: "owner", steer: true } as const];
    const made = await manage.invite(before, recovery, { grant, name, at, expires: at + RECOVERY_INVITE_MS });
    return manage.join(made.roster, made.keyring, keyring.keys, name, at);
  });
  return settle(platform, relay, keyring, roster);
}

/** Gives the new invite's id and its link. */
export async function invite(owner: Device, grant: Grant, name: string, lifeMs: number) {
  let made = { id: "", url: "" };
  await change(owner, async (before, at) => {
    const { roster, link, keyring } = await manage.invite(before, owner.keyring, {
      grant,
      name,
      at,
      expires: at + lifeMs,
    });
    made = { id: keyring.id, url: linkUrl(owner.api.relay, link) };
    return roster;
  });
  return made;
}

export const setRole = (owner: Device, device: MemberId, role: Role, steer: boolean): Promise<void> =>
  change(owner, (roster, at) => manage.setRole(roster, owner.keyring, { device, role, steer }, at));

/** Any entry of an owner's names the summary key where none has, so this writes one that changes nothing else. */
export function nameSummaryKey(owner: Device): Promise<void> {
  return change(owner, async (roster, at) => {
    const grant = roster.member(owner.id)?.grant;
    if (roster.summaryKey || grant?.type !== "device") return roster;
    return manage.setRole(
      roster,
      owner.keyring,
      { device: owner.id, role: grant.role, steer: grant.steer },
      at,
    );
  });
}

/** Removes a member, or revokes an invite. */
export const remove = (owner: Device, id: MemberId): Promise<void> =>
  change(owner, (roster, at) => manage.expel(roster, owner.keyring, id, at));

async function change(owner: Device, write: (roster: Roster, at: number) => Promise<Roster>): Promise<void> {
  if (owner.forked)
    throw new Trouble("forked", "the fleet's roster has forked, so it cannot be changed from here");
  const roster = await append(owner.api, owner.fleet.roster, (before) => write(before, Date.now()));
  await owner.learn(roster);
}

/** Writes on the relay's latest roster, again if someone else got in first. */
async function append(api: Api, known: Roster | undefined, write: (roster: Roster) => Promise<Roster>) {
  for (let attempt = 1; ; attempt++) {
    const before = await api.roster(known);
    const after = await write(before);
    try {
      await api.offer(after, before.head.len, { signedIn: known !== undefined });
      return after;
    } catch (error) {
      if (codeOf(error) !== "conflict" || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}

/** Keys that this browser has proved it can store, read back and use, before anything is spent on them. */
async function durableKeys(storage: Storage, invite: string): Promise<Keyring> {
  const read = async () =>
    (await storage.get("candidate")) as { invite: string; keyring: Keyring } | undefined;
  try {
    if ((await read())?.invite !== invite)
      await storage.set("candidate", { invite, keyring: await newKeyring() });
    const { keyring } = (await read()) as { keyring: Keyring };
    const probe = { name: "probe" };
    await verify(LABEL, await sign(LABEL, probe, keyring, null), keyring.keys, null);
    await unwrap(LABEL, await wrap(LABEL, probe, keyring.keys.seal, ""), keyring.seal, "");
    return keyring;
  } catch {
    throw new Trouble(
      "storage",
      "this browser cannot keep keys, so the link was not used; leave private or lockdown mode",
    );
  }
}

async function settle(platform: Platform, relay: string, keyring: Keyring, roster: Roster): Promise<Device> {
  await saveIdentity(platform.storage, { relay, fleet: roster.fleet, keyring }, roster);
  await platform.storage.set("candidate", undefined);
  return (await Device.load(platform)) as Device;
}
