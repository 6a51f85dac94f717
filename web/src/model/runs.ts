// What a run's state means to a person: its shape, its place in a list, and whether it is finished.
import type { Run } from "../client/fleet.ts";
import type { Exit, Paging, Reason } from "../wire/index.ts";
import { exitWords, preview } from "./words.ts";

/** Most urgent first. */
const LOOKS = ["blocked", "stalled", "working", "failed", "idle", "done"] as const;
export type Look = (typeof LOOKS)[number];

export const nameOf = (run: Run): string =>
  run.note?.name || run.card.name || run.card.agent || "Unnamed run";

/** Whether it has an alert of this kind that pages everyone. */
export const pagesFor = ({ envelope: { alerts = [] } }: Run, kind: Reason): boolean =>
  alerts.some(({ reason, quiet }) => reason === kind && !quiet);

const isClean = (exit: Exit): boolean => exit.type === "closed" || (exit.type === "code" && exit.code === 0);

export function lookOf(run: Run): Look {
  const { envelope, card } = run;
  if (envelope.state === "idle" && envelope.busy) return "working";
  if (envelope.state !== "done") return envelope.state;
  // An agent may exit with 0 though it has failed, as when its approval never came.
  return (card.exit && !isClean(card.exit)) || pagesFor(run, "done") ? "failed" : "done";
}

/** A run that nobody saw exit may have ended well, unless its host says otherwise. */
export const hasFailed = (run: Run): boolean =>
  lookOf(run) === "failed" && (run.card.exit?.type !== "gone" || pagesFor(run, "done"));

/** How a run's process ended. A clean exit says nothing true of a run that has failed. */
export function endWords(run: Run): string | undefined {
  const { exit } = run.card;
  return !exit || (isClean(exit) && hasFailed(run)) ? undefined : exitWords(exit);
}

export const isCleared = (run: Run): boolean =>
  run.note?.cleared === run.envelope.since && (lookOf(run) === "idle" || run.envelope.state === "done");

/** An idle run whose live part is not known may still have background work, so it is not finished. */
export function isFinished(run: Run): boolean {
  if (run.note?.locked || run.live?.background_count) return false;
  return lookOf(run) === "done" || (lookOf(run) === "idle" && run.live !== undefined);
}

export const isMuted = ({ id, envelope }: Run, paging: Paging | undefined): boolean =>
  !!paging && (paging.muted_runs.includes(id) || paging.muted_projects.includes(envelope.project));

export function doing(run: Run): string | undefined {
  const { card, live, envelope } = run;
  if (envelope.state === "done") return (hasFailed(run) && card.trouble) || endWords(run);
  if (card.trouble) return card.trouble;
  if (envelope.state === "blocked") return card.requests[0]?.title;
  if (envelope.state === "idle") return preview(card.last_message ?? "");
  return live?.tool ? [live.tool.name, live.tool.detail].filter(Boolean).join(": ") : undefined;
}

export function backgroundWords({ live }: Run): string | undefined {
  if (!live?.background_count) return undefined;
  const { background_count: all, unverified_count: unverified } = live;
  return `${all} in background${unverified === 0 ? "" : unverified >= all ? ", unverified" : `, ${unverified} unverified`}`;
}

export interface Tally {
  waiting: number;
  working: number;
}

/** Nobody knows that a run on a silent host is still working, but its block still wants a look. */
export function tally(runs: Iterable<Run>, inContact: (run: Run) => boolean): Tally {
  const total = { waiting: 0, working: 0 };
  for (const run of runs) {
    const look = lookOf(run);
    if (look === "blocked" || look === "stalled") total.waiting++;
    else if (look === "working" && inContact(run)) total.working++;
  }
  return total;
}

export function headline({ waiting, working }: Tally): string | undefined {
  if (waiting) return `▲ ${waiting} waiting`;
  return working ? `● ${working} working` : undefined;
}

/** A group's most urgent state, and how many of its runs are in it. */
export function mostUrgent(runs: Run[], inContact: (run: Run) => boolean): [Look | "away", number] {
  const { waiting, working } = tally(runs, inContact);
  if (waiting) return ["blocked", waiting];
  if (working) return ["working", working];
  const look = LOOKS.find((look) => runs.some((run) => lookOf(run) === look)) ?? "done";
  return [look === "working" ? "away" : look, runs.filter((run) => lookOf(run) === look).length];
}

export function matches(run: Run, host: string, query: string): boolean {
  const { project, branch, agent, mode, requests } = run.card;
  const about = [
    nameOf(run),
    project,
    branch,
    agent,
    host,
    mode === "default" ? "" : mode,
    backgroundWords(run),
    lookOf(run),
    urgency(run) < 2 ? "waiting" : "",
    doing(run),
    ...requests.map(({ title }) => title),
  ];
  const text = about.join("\n").toLowerCase();
  return query
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

export interface Group {
  name: string;
  runs: Run[];
}

const urgency = (run: Run): number => LOOKS.indexOf(lookOf(run));
const order = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);

/** Blocked runs come first; the rest hold their places as they go between working and idle. */
export function grouped(runs: Run[], by: (run: Run) => string): Group[] {
  const rank = (run: Run) => (urgency(run) < 2 ? 0 : run.envelope.state === "done" ? 2 : 1);
  const groups = new Map<string, Group>();
  for (const run of runs) {
    const name = by(run);
    const group = groups.get(name) ?? { name, runs: [] };
    groups.set(name, group);
    group.runs.push(run);
  }
  for (const group of groups.values())
    group.runs.sort((a, b) => rank(a) - rank(b) || b.card.started - a.card.started || order(a.key, b.key));
  const first = ({ runs: [run] }: Group) => (run ? rank(run) : 0);
  return [...groups.values()].sort(
    (a, b) => first(a) - first(b) || order(a.name.toLowerCase(), b.name.toLowerCase()),
  );
}
