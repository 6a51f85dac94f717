// What a run's state means to a person: its shape, its place in a list, and whether it is finished.

import type { Run } from "../client/fleet.ts";
import type { Exit, Paging, Reason } from "../wire/index.ts";
import { consents } from "./outcome.ts";
import { placeKey } from "./queue.ts";
import { exitWords, preview } from "./words.ts";

/** Most urgent first. */
const LOOKS = ["blocked", "stalled", "working", "failed", "idle", "done"] as const;
export type Look = (typeof LOOKS)[number];

export const nameOf = (run: Run): string =>
  run.note?.name || run.card.name || run.card.agent || "Unnamed run";

/** Whether it has an alert of this kind that pages everyone, and is no program's note. */
export const pagesFor = ({ envelope: { alerts = [] } }: Run, kind: Reason): boolean =>
  alerts.some(({ reason, quiet, is_note }) => reason === kind && !quiet && !is_note);

const isClean = (exit: Exit): boolean => exit.type === "closed" || (exit.type === "code" && exit.code === 0);

/** `agent-bridge ask` exits with 1 when a person says no, which is an answer and not a failure. */
function isDeclined({ card: { agent, exit, settled } }: Run): boolean {
  const last = agent === "ask" && exit?.type === "code" ? settled.at(-1) : undefined;
  return last !== undefined && consents(last.outcome) === false;
}

/** A command that is stopped is killed well within this. Any later end of an agent has a cause of its own. */
const STOP_ENDS_WITHIN_MS = 60_000;

/** Whatever it then exits with, a run that a person stopped has not failed, unless its host says so. */
function isStopped(run: Run): boolean {
  const { steered, exit } = run.card;
  if (!steered?.stop || !steered.delivered || pagesFor(run, "done")) return false;
  const hasExited = exit?.type === "code" || exit?.type === "signal";
  return hasExited && run.envelope.since - steered.delivered < STOP_ENDS_WITHIN_MS;
}

export function lookOf(run: Run): Look {
  const { envelope, card } = run;
  if (envelope.state === "idle" && envelope.busy) return "working";
  if (envelope.state !== "done") return envelope.state;
  if (isDeclined(run) || isStopped(run)) return "done";
  // An agent may exit with 0 though it has failed, as when its approval never came.
  return (card.exit && !isClean(card.exit)) || pagesFor(run, "done") ? "failed" : "done";
}

/** A run that nobody saw exit may have ended well, unless its host says otherwise. */
export const hasFailed = (run: Run): boolean =>
  lookOf(run) === "failed" && (run.card.exit?.type !== "gone" || pagesFor(run, "done"));

const STATES = { working: "Working", blocked: "Blocked", idle: "Idle", stalled: "Stalled", done: "Done" };

function plainStateWord(run: Run): string {
  const { envelope, card } = run;
  if (envelope.state !== "done") return STATES[envelope.state];
  if (isStopped(run)) return "Stopped";
  if (isDeclined(run)) return "Declined";
  if (card.exit?.type === "signal") return "Killed";
  // Only a wrapper sees the signal that ends an agent.
  if (card.exit?.type === "gone") return "Killed or gone";
  return hasFailed(run) ? "Failed" : "Done";
}

export const stateWord = (run: Run): string => plainStateWord(run) + (run.card.guess ? " (a guess)" : "");

/** It waits on a person, and has no request to show for it. */
export const isStuck = (run: Run): boolean =>
  run.card.requests.length === 0 && (urgency(run) < 2 || pagesFor(run, "stalled"));

/** How a run's process ended. A clean exit says nothing true of a run that has failed. */
export function endWords(run: Run): string | undefined {
  const { exit } = run.card;
  return !exit || (isClean(exit) && hasFailed(run)) ? undefined : exitWords(exit);
}

export function isCleared(run: Run): boolean {
  if (run.note?.cleared !== run.envelope.since) return false;
  return run.envelope.state === "done" || (lookOf(run) === "idle" && !run.live?.background_count);
}

/** An idle run whose live part is not known may still have background work, so it is not finished. */
export function isFinished(run: Run): boolean {
  if (run.note?.locked || run.live?.background_count) return false;
  return lookOf(run) === "done" || (lookOf(run) === "idle" && run.live !== undefined);
}

export const isMuted = ({ id, envelope }: Run, paging: Paging | undefined): boolean =>
  !!paging && (paging.muted_runs.includes(id) || paging.muted_projects.includes(envelope.project));

export function doing(run: Run): string | undefined {
  const { card, live, envelope } = run;
  if (card.agent === "notify") return card.last_paragraph;
  if (envelope.state === "done") return (hasFailed(run) && card.trouble) || endWords(run);
  if (card.trouble) return card.trouble;
  if (envelope.state === "blocked") return card.requests[0]?.title;
  if (envelope.state === "idle") return card.last_paragraph ?? preview(card.last_message ?? "");
  return live?.tool ? [live.tool.name, live.tool.detail].filter(Boolean).join(": ") : undefined;
}

export function backgroundWords({ live }: Run): string | undefined {
  if (!live?.background_count) return undefined;
  const { background_count: all, unverified_count: unverified } = live;
  return `${all} in background${unverified === 0 ? "" : unverified >= all ? ", unverified" : `, ${unverified} unverified`}`;
}

export interface Tally {
  /** Open requests and stuck runs: one for each thing that a person has to deal with. */
  waiting: number;
  working: number;
}

/** Nobody knows that a run on a silent host is still working, but its block still wants a look. */
export function tally(
  runs: Iterable<Run>,
  inContact: (run: Run) => boolean,
  dismissed: string[] = [],
): Tally {
  const total = { waiting: 0, working: 0 };
  for (const run of runs) {
    const waiting = isStuck(run)
      ? 1
      : run.card.requests.filter((request) => !dismissed.includes(placeKey(run, request))).length;
    total.waiting += waiting;
    if (waiting === 0 && lookOf(run) === "working" && inContact(run)) total.working++;
  }
  return total;
}

export function headline({ waiting, working }: Tally): string | undefined {
  if (waiting) return `▲ ${waiting} waiting`;
  return working ? `● ${working} working` : undefined;
}

export type Badge = [Look | "away" | "gone", number];

/** A group's most urgent state with its count, and its failures, which no other state hides. */
export function badges(runs: Run[], inContact: (run: Run) => boolean): Badge[] {
  const { waiting, working } = tally(runs, inContact);
  const looking = (look: Look) => runs.filter((run) => lookOf(run) === look).length;
  const failed = runs.filter(hasFailed).length;
  const firstOf = (...all: Badge[]) => all.filter(([, many]) => many > 0).slice(0, 1);
  const urgent = [
    ...firstOf(["blocked", waiting], ["working", working], ["away", looking("working")]),
    ...firstOf(["failed", failed], ["gone", looking("failed")]),
  ];
  return urgent.length > 0 ? urgent : firstOf(["idle", looking("idle")], ["done", looking("done")]);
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
