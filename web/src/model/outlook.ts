// Whether silence means that all is well: what Beckon cannot see, cannot deliver, or has seen go wrong.
import type { Device } from "../client/device.ts";
import type { Host, Run } from "../client/fleet.ts";
import type { Delivery, MemberId } from "../wire/index.ts";
import { hasFailed, isStuck, pagesFor } from "./runs.ts";
import { count } from "./words.ts";

const DAY_MS = 24 * 60 * 60 * 1000;

export interface Outlook {
  /** Runs that wait on a person, and have no request to show for it. */
  stuck: Run[];
  /** Failures that nobody has looked at on this device. */
  failed: Run[];
  unreadable: Run[];
  /** Hosts that are out of contact, those with work in progress first. */
  away: { host: Host; wasBusy: boolean }[];
  /** Hosts that have joined, and have never connected. */
  unheard: MemberId[];
  /** Hosts that report trouble of their own. */
  ailing: Host[];
  /** Devices that have turned notifications on, and that pages do not reach. */
  unreached: MemberId[];
  /** No page would reach anyone who can answer, though that was set up or agents have run. */
  isUnpaged: boolean;
  isForked: boolean;
}

export const isFailing = (delivery?: Delivery): boolean =>
  delivery !== undefined && delivery.type !== "off" && delivery.type !== "working";

/** `runs` are those that are not cleared; `seen` has the `since` of each that was looked at. Only members that are `isOurs` count. */
export function outlookOf(
  device: Device,
  runs: Run[],
  seen: Record<string, number>,
  isOurs: (member: MemberId) => boolean = () => true,
): Outlook {
  const { fleet, audience, deliveries } = device;
  // A failure that paged stays until it is looked at. One that did not, as at a keyboard, is news for a day.
  const isFresh = (run: Run) =>
    seen[run.key] !== run.envelope.since &&
    (pagesFor(run, "done") || device.now() - run.envelope.since < DAY_MS);
  const busy = new Set(runs.filter(({ envelope }) => envelope.busy).map(({ host }) => host));
  const outlook: Outlook = {
    stuck: runs.filter(isStuck),
    failed: runs.filter((run) => hasFailed(run) && isFresh(run)),
    unreadable: runs.filter(({ readable }) => !readable),
    away: [],
    unheard: [],
    ailing: [],
    unreached: [...deliveries.keys()].filter(
      (id) => fleet.roster.member(id) && isOurs(id) && isFailing(deliveries.get(id)),
    ),
    isUnpaged: Boolean(audience?.trouble) || (audience?.pageable === 0 && fleet.runs.size > 0),
    isForked: device.forked,
  };
  for (const host of fleet.hosts.values()) {
    const wasBusy = busy.has(host.id);
    // A sandbox is meant to go when its work is over.
    if (host.view.left || (!host.view.online && host.invite && !wasBusy)) continue;
    if (fleet.forkedFrom(host.id)) outlook.isForked = true;
    if (!isOurs(host.id)) continue;
    if (host.warnings.length > 0) outlook.ailing.push(host);
    if (!host.view.online && host.head) outlook.away.push({ host, wasBusy });
  }
  for (const id of fleet.roster.joined.keys()) {
    if (fleet.roster.member(id)?.grant.type === "host" && isOurs(id) && !fleet.hosts.get(id)?.head)
      outlook.unheard.push(id);
  }
  outlook.away.sort((a, b) => Number(b.wasBusy) - Number(a.wasBusy));
  return outlook;
}

/** Each reason why an empty queue is not all clear, as a heading and a sentence; the gravest first. */
export function doubts(outlook: Outlook): { title: string; detail: string }[] {
  const { failed, unreadable, away, unheard, ailing, unreached, isUnpaged, isForked } = outlook;
  const [BLIND, MUTE] = ["Beckon cannot see everything", "Beckon may not reach you"];
  const all: [holds: boolean, title: string, detail: string][] = [
    [away.length > 0, BLIND, `${count(away.length, "host is", "hosts are")} out of contact.`],
    [unheard.length > 0, BLIND, `${count(unheard.length, "host has", "hosts have")} never connected.`],
    [ailing.length > 0, BLIND, `${count(ailing.length, "host has", "hosts have")} a warning.`],
    [unreadable.length > 0, BLIND, `This device cannot read ${count(unreadable.length, "run")}.`],
    [isForked, BLIND, "The roster has forked."],
    [isUnpaged, MUTE, "Pages reach nobody who can answer."],
    [!isUnpaged && unreached.length > 0, MUTE, `Pages do not reach ${count(unreached.length, "device")}.`],
    [failed.length > 0, "Something went wrong", `${count(failed.length, "run has", "runs have")} failed.`],
  ];
  return all.filter(([holds]) => holds).map(([, title, detail]) => ({ title, detail }));
}
