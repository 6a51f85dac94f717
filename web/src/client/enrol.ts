// Changing who is in the fleet: pairing, recovery, and what owners do. Loaded only when needed.
import type {
  Action,
  FleetId,
  Grant,
  Info,
  MemberId,
  PersonId,
  Profile,
  ReadingSecret,
  Role,
  Wrapped,
} from "../wire/index.ts";
import { VERSION } from "../wire/index.ts";
import { LABEL } from "../wire/kinds.ts";
import { Api } from "./api.ts";
import { Device } from "./device.ts";
import { saveIdentity } from "./identity.ts";
import { type Keyring, newKeyring } from "./keys.ts";
import { damaged, damagedRecoveryKey, linkUrl, parseLink, parseRecoveryKey, relayUrl } from "./link.ts";
import * as manage from "./manage.ts";
import type { Platform, Storage } from "./platform.ts";
import { demand, demandAdmits, type Invite, type Roster } from "./roster.ts";
import { ownKey, seal, unwrap, wrap } from "./seal.ts";
import { keyringOf } from "./seed.ts";
import { sign, verify } from "./signed.ts";
import { codeOf, Trouble } from "./trouble.ts";

/** Entries are rare, so losing this many races in a row means that something else is wrong. */
const MAX_ATTEMPTS = 5;
/** The invite that recovery makes is spent in the same breath. */
const RECOVERY_INVITE_MS = 10 * 60_000;

/** `at` is the time by the relay's clock. */
type Write = (roster: Roster, at: number) => Promise<Roster>;

const unknownLink = (): Trouble =>
  new Trouble("damaged", "the relay does not know this link; copy it again, or ask an owner for a new one");

/** A device link, and the way to its relay. */
async function openLink(platform: Platform, url: string) {
  const { relay, link } = parseLink(url);
  if (!link.device)
    throw new Trouble("not_a_link", "that link is for a host; run `agent-bridge join` with it there");
  const invite = await keyringOf(link.seed);
  if (!invite) throw damaged();
  const api = new Api(platform, relay, link.fleet, invite);
  const offerIn = (roster: Roster): Invite => {
    const offer = roster.invites.get(invite.id);
    if (offer && roster.digests.includes(link.entry)) return offer;
    throw unknownLink();
  };
  /** Gives the roster its copy of the link's reading key, which the relay keeps beside the chain. */
  const fetchKey = async (roster: Roster, at: number): Promise<void> => {
    demandAdmits(offerIn(roster), at);
    const wrapped = await api.call<Wrapped<ReadingSecret> | null>("GET", "link-key");
    if (wrapped) roster.linkKeys.set(invite.id, wrapped);
    if (await ownKey(roster, invite, roster.current)) return;
    if ((await api.roster(roster)) !== roster)
      throw new Trouble("conflict", "the fleet kept changing; try again");
    throw new Trouble(
      "link_key_lost",
      "the relay has lost this link's key, as it does after a restore or a jump of its clock; ask an owner for a new link",
    );
  };
  return { api, invite, fleet: link.fleet, offerIn, fetchKey };
}

/** Throws the relay's refusal of a link in the app's own words, which name the way on. */
function refuseLink(error: unknown): never {
  const code = codeOf(error);
  if (code === "unknown_member" || code === "unknown_fleet") throw unknownLink();
  if (code === "invite_spent" || code === "invite_expired" || code === "invite_revoked") demand(false, code);
  throw error;
}

/** What a device link would grant now, or else why it cannot pair. It spends nothing. */
export async function lookUp(platform: Platform, url: string): Promise<Grant> {
  const { api, offerIn, fetchKey } = await openLink(platform, url);
  try {
    const at = await relayTime(api);
    const roster = await api.roster();
    await fetchKey(roster, at);
    return offerIn(roster).grant;
  } catch (error) {
    refuseLink(error);
  }
}

/** Spends a device link, and keeps the new device in `platform.storage`. */
export async function pair(platform: Platform, url: string, name: string): Promise<Device> {
  const { api, invite, fleet, offerIn, fetchKey } = await openLink(platform, url);
  const keyring = await durableKeys(platform.storage, invite.id);
  const join: Write = async (before, at) => {
    await fetchKey(before, at);
    return manage.join(before, invite, keyring.keys, name, at);
  };
  const roster = await append(api, undefined, join).catch(async (error) => {
    if (codeOf(error) !== "invite_spent") refuseLink(error);
    // An earlier try may have spent it on these very keys, and lost the relay's answer.
    const ours = await new Api(platform, api.relay, fleet, keyring).roster().catch(() => undefined);
    if (!ours?.member(keyring.id)) refuseLink(error);
    offerIn(ours);
    return ours;
  });
  return settle(platform, api.relay, keyring, roster);
}

async function openRecoveryKey(key: string): Promise<{ fleet: FleetId; recovery: Keyring }> {
  const { fleet, seed } = parseRecoveryKey(key);
  const recovery = await keyringOf(seed);
  if (!recovery) throw damagedRecoveryKey();
  return { fleet, recovery };
}

const wrongRecoveryKey = (): Trouble =>
  new Trouble("wrong_key", "that recovery key is mistyped, or is not this fleet's; copy it again, whole");
const replacedRecoveryKey = (): Trouble =>
  new Trouble("wrong_key", "that recovery key was replaced; use the newer one");

/** Makes this device an owner with the recovery key, which is not kept. */
export async function recover(
  platform: Platform,
  address: string,
  key: string,
  name: string,
): Promise<Device> {
  const { fleet, recovery } = await openRecoveryKey(key);
  const relay = relayUrl(address);
  const keyring = await durableKeys(platform.storage, crypto.randomUUID());
  const enter: Write = async (before, at) => {
    const grant = { type: "device", role: "owner", steer: true } as const;
    const renewed = await manage.renewKey(before, recovery, at);
    const made = await manage.invite(renewed, recovery, {
      grant,
      name,
      at,
      expires: at + RECOVERY_INVITE_MS,
      // Among several, an owner says under Members whose it is.
      person: before.people.size === 1 ? [...before.people.keys()][0] : undefined,
    });
    return manage.join(made.roster, made.keyring, keyring.keys, name, at);
  };
  const roster = await append(new Api(platform, relay, fleet, recovery), undefined, enter).catch((error) => {
    if (codeOf(error) === "unknown_member") throw wrongRecoveryKey();
    if (codeOf(error) === "removed") throw replacedRecoveryKey();
    if (codeOf(error) !== "unknown_fleet") throw error;
    const cause = `that recovery key is mistyped, or its fleet is not at ${relay}`;
    throw new Trouble("wrong_key", `${cause}; copy it again, whole, and check the address`);
  });
  return settle(platform, relay, keyring, roster);
}

/** The recovery key of this device's fleet, from its text. */
export async function currentRecoveryKey(device: Device, key: string): Promise<Keyring> {
  const { fleet, recovery } = await openRecoveryKey(key);
  const { roster } = device.fleet;
  if (roster.replacedRecoveries.has(recovery.id)) throw replacedRecoveryKey();
  if (fleet !== roster.fleet || recovery.id !== roster.recoveryId) throw wrongRecoveryKey();
  return recovery;
}

/** It can be tried again after an answer was lost. */
export const replaceRecoveryKey = (device: Device, old: Keyring, fresh: Keyring): Promise<void> =>
  change(device, async (roster, at) =>
    roster.recoveryId === fresh.id ? roster : manage.replaceRecovery(roster, old, fresh.keys, at),
  );

/** Gives the new invite's id and its link. */
export async function invite(owner: Device, grant: Grant, name: string, lifeMs: number, person?: PersonId) {
  let made = { id: "", url: "" };
  await change(owner, async (before, at) => {
    const { roster, link, keyring } = await manage.invite(before, owner.keyring, {
      grant,
      name,
      at,
      expires: at + lifeMs,
      person,
    });
    made = { id: keyring.id, url: linkUrl(owner.api.relay, link) };
    return roster;
  });
  return made;
}

export const setRole = (owner: Device, device: MemberId, role: Role, steer: boolean): Promise<void> =>
  change(owner, (roster, at) => manage.setRole(roster, owner.keyring, { device, role, steer }, at));

/**
 * Replaces a reading key that is due for it, as every change does. Any entry of an owner's names the summary key
 * where none has, so for that this writes one that changes nothing else.
 */
export function tendKeys(owner: Device): Promise<void> {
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

export const writeEntry = (device: Device, action: Action): Promise<void> =>
  change(device, (roster, at) => manage.write(roster, device.keyring, at, action));

export interface PersonForm extends Omit<Profile, "label"> {
  name: string;
  /** Their devices, hosts and reusable invites. */
  owns: MemberId[];
}

/** Names a person or changes one, and gives their id. What they `owned` and own no more becomes the team's. */
export async function savePerson(
  owner: Device,
  known: PersonId | undefined,
  { name, owns, ...rest }: PersonForm,
  owned: MemberId[] = [],
): Promise<PersonId> {
  const person = known ?? crypto.randomUUID();
  await change(owner, async (before, at) => {
    const profile = { ...rest, label: await seal(LABEL, { name }, before, owner.id) };
    let roster = await manage.write(before, owner.keyring, at, { type: "name", person, profile });
    for (const id of new Set([...owns, ...owned])) {
      const isTheirs = owns.includes(id);
      if (isTheirs !== (roster.personOf(id) === person))
        roster = await manage.write(roster, owner.keyring, at, {
          type: "assign",
          id,
          person: isTheirs ? person : null,
        });
    }
    return roster;
  });
  return person;
}

export async function change(owner: Device, write: Write): Promise<void> {
  if (owner.forked)
    throw new Trouble("forked", "the fleet's roster has forked, so it cannot be changed from here");
  const renew: Write = async (roster, at) =>
    roster.isOwner(owner.id) ? manage.renewKey(roster, owner.keyring, at) : roster;
  // Before, so that a new link gets a sound key, and after, since a change of role may revoke links.
  const all: Write = async (roster, at) => renew(await write(await renew(roster, at), at), at);
  await owner.learn(await append(owner.api, owner.fleet.roster, all));
}

/** Writes on the relay's latest roster, again if someone else got in first. */
async function append(api: Api, known: Roster | undefined, write: Write): Promise<Roster> {
  for (let attempt = 1; ; attempt++) {
    const at = await relayTime(api);
    const before = await api.roster(known);
    try {
      const after = await write(before, at);
      await api.offer(after, before.head.len, { signedIn: known !== undefined });
      return after;
    } catch (error) {
      if (codeOf(error) !== "conflict" || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}

/** The relay's clock decides when links expire, so entries are dated by it. */
async function relayTime(api: Api): Promise<number> {
  const { version, now } = await api.request<Info>("GET", "info");
  if (version < VERSION || now === undefined)
    throw new Trouble("version", "the relay is older than this app; upgrade beckon-relay");
  return now;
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
