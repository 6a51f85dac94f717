// Which runs are this person's concern, and on which hosts this device may act. Alone, that is all of them.
import { computed } from "@preact/signals";
import type { Run } from "../client/fleet.ts";
import { coverOf, reaches, turns } from "../client/people.ts";
import { outlookOf } from "../model/outlook.ts";
import { isStuck, tally } from "../model/runs.ts";
import type { Grant, MemberId } from "../wire/index.ts";
import { clock, device, inContact, preferences, runs } from "./state.ts";

export const me = computed(() => device().fleet.roster.personOf(device().id));
export const isTeam = computed(() => [...device().fleet.roster.people.keys()].some((id) => id !== me.value));

/** It changes when a cover ends or a block moves on to this person, which no message tells of. */
const epoch = computed(() => {
  if (!isTeam.value) return "";
  const { roster } = device().fleet;
  const now = clock.value;
  const covers = [...roster.people.keys()].map((id) => coverOf(roster, id, now)?.by);
  return [covers, runs.value.filter((run) => hasComeToMe(run, now)).map(({ key }) => key)].join();
});

function now(): number {
  epoch.value;
  return clock.peek();
}

/** Whether a host or a device is this person's or the team's, or of somebody whom this person covers. */
export function isOurs(member: MemberId): boolean {
  const { fleet } = device();
  const holder = fleet.holderOf(member);
  return (
    !holder || holder === me.value || (!!me.value && coverOf(fleet.roster, holder, now())?.by === me.value)
  );
}

function hasComeToMe(run: Run, now: number): boolean {
  const { fleet, id } = device();
  const holder = fleet.holderOf(run.host);
  const waits = run.card.requests[0]?.since ?? (isStuck(run) ? run.envelope.since : undefined);
  if (!holder || waits === undefined || run.envelope.alerts.some(({ limit }) => limit)) return false;
  return (
    fleet.roster.mayAnswer(id) &&
    reaches(fleet.roster, id, holder, now) &&
    turns(fleet.roster, holder, waits, now).last <= now
  );
}

export const isMine = (run: Run): boolean => !isTeam.value || isOurs(run.host) || hasComeToMe(run, now());
export const showsTeam = computed(() => isTeam.value && preferences.value.view === "team");
export const isShown = (run: Run): boolean => showsTeam.value || isMine(run);

/** This device's grant, where that host is within its scope. */
export function grantOn({ host }: Pick<Run, "host">): Grant | undefined {
  const { fleet, id, grant } = device();
  return reaches(fleet.roster, id, fleet.holderOf(host), now()) ? grant : undefined;
}

const mine = computed(() => runs.value.filter(isMine));
export const totals = computed(() => tally(mine.value, inContact, preferences.value.hushed));
export const outlook = computed(() => outlookOf(device(), mine.value, preferences.value.seen, isOurs));
