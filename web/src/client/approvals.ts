// Standing approvals: which requests can have one, and making one.
import type { Card, MemberId, Terms } from "../wire/index.ts";
import { NEW_PERMIT, TERMS } from "../wire/records.ts";
import { parseAsk, plainCommand } from "./ask.ts";
import { digestOf } from "./bytes.ts";
import type { Device } from "./device.ts";
import { seal, wrap } from "./seal.ts";
import { Trouble } from "./trouble.ts";

/** With a command of this length and a permit for each of so many hosts, an entry still fits. */
const MAX_COMMAND_CHARS = 2000;
const MAX_HOSTS = 200;

export type Where = Pick<Card, "project" | "site">;

/** What a standing approval of this request would allow, if this device can give one. */
export function termsFor(
  device: Device,
  host: MemberId,
  { project, site }: Where,
  asked: { ask: string; masked: boolean },
): Terms | undefined {
  const { roster } = device.fleet;
  const holder = device.fleet.holderOf(host);
  const command = plainCommand(parseAsk(asked.ask));
  const isOwnHost = device.fleet.hosts.has(host) && (!holder || holder === roster.personOf(device.id));
  if (!command || command.length > MAX_COMMAND_CHARS || asked.masked || !project || !site) return undefined;
  return isOwnHost && roster.mayAnswer(device.id) ? { project, site, command } : undefined;
}

/** The hosts that are the same person's as this one, or the team's as it is. */
export function hostsLike({ fleet }: Device, host: MemberId): MemberId[] {
  const present = [...fleet.hosts.values()].filter(({ id, view }) => id === host || !view.left);
  return present.map(({ id }) => id).filter((id) => fleet.holderOf(id) === fleet.holderOf(host));
}

export async function approve(
  device: Device,
  terms: Terms,
  hosts: MemberId[],
  lifeMs: number,
): Promise<void> {
  if (hosts.length > MAX_HOSTS)
    throw new Trouble("limit", `a standing approval is for at most ${MAX_HOSTS} hosts`);
  const [{ change }, { write }] = await Promise.all([import("./enrol.ts"), import("./manage.ts")]);
  return change(device, async (roster, at) => {
    const permit = { digest: await digestOf(`${terms.site}\n${terms.command}`) };
    const permits: { [host: MemberId]: string } = {};
    for (const id of hosts) {
      const keys = device.fleet.hosts.get(id)?.keys;
      if (keys) permits[id] = await wrap(NEW_PERMIT, permit, keys.seal, roster.fleet);
    }
    const sealed = await seal(TERMS, terms, roster, device.id);
    return write(roster, device.keyring, at, { type: "approve", until: at + lifeMs, terms: sealed, permits });
  });
}
