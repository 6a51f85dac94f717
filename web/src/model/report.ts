// The audit record summed up, and written out.

import { parseAsk } from "../client/ask.ts";
import type { Checked } from "../client/audit.ts";
import { outcomeWords, type Settlement, sequelWords, typedIn } from "./outcome.ts";
import { visible } from "./visible.ts";
import { secondsIn } from "./words.ts";

export const REPORT_DAYS = 14;

export interface Report {
  /** Oldest first, with the start of each day in local time. */
  days: { start: number; ms: number }[];
  /** All of them, the largest first. */
  projects: [string, number][];
  prompts: [string, number][];
  /** The time lost on each person's hosts, and how many requests each has answered. Empty where nobody is named. */
  holders: [string, number][];
  answerers: [string, number][];
  asked: number;
  totalMs: number;
  medianMs: number;
}

export function dayStart(now: number, daysAgo: number): number {
  const date = new Date(now);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() - daysAgo).getTime();
}

/** Requests of one run that were open together cost that time once, and a wait past midnight counts on both days. */
export function report(all: Checked[], now: number): Report {
  const days = Array.from({ length: REPORT_DAYS }, (_, at) => ({
    start: dayStart(now, REPORT_DAYS - 1 - at),
    ms: 0,
  }));
  const records = all.filter(
    ({ at, audit }) =>
      !["auto_approved", "standing", "started"].includes(audit.outcome.type) &&
      at >= dayStart(now, REPORT_DAYS - 1),
  );
  const [projects, prompts, countedUntil] = [
    new Map<string, number>(),
    new Map<string, number>(),
    new Map<string, number>(),
  ];
  const holders = new Map<string, number>();
  const answerers = new Map<string, number>();
  const namesPeople = records.some(({ person, hostPerson }) => person ?? hostPerson);
  for (const { host, run, at, audit, person, hostPerson = "The team" } of records.toSorted(
    (a, b) => a.audit.since - b.audit.since,
  )) {
    const from = Math.max(audit.since, countedUntil.get(`${host}/${run}`) ?? 0);
    countedUntil.set(`${host}/${run}`, Math.max(from, at));
    days.forEach((day, index) => {
      const ms = Math.max(0, Math.min(at, days[index + 1]?.start ?? at) - Math.max(from, day.start));
      day.ms += ms;
      projects.set(audit.project, (projects.get(audit.project) ?? 0) + ms);
      if (namesPeople) holders.set(hostPerson, (holders.get(hostPerson) ?? 0) + ms);
    });
    if (person) answerers.set(person, (answerers.get(person) ?? 0) + 1);
    prompts.set(audit.title, (prompts.get(audit.title) ?? 0) + 1);
  }
  const ranked = (totals: Map<string, number>) => [...totals].sort((a, b) => b[1] - a[1]);
  const waits = records.map(({ at, audit }) => Math.max(0, at - audit.since)).sort((a, b) => a - b);
  const middle = (waits.length - 1) / 2;
  return {
    days,
    projects: ranked(projects),
    prompts: ranked(prompts),
    holders: ranked(holders),
    answerers: ranked(answerers),
    asked: records.length,
    totalMs: days.reduce((sum, { ms }) => sum + ms, 0),
    medianMs: ((waits[Math.floor(middle)] ?? 0) + (waits[Math.ceil(middle)] ?? 0)) / 2,
  };
}

/** To the second, so that it agrees with an export. */
export function exactDuration(ms: number): string {
  const seconds = secondsIn(ms);
  const units = { h: Math.floor(seconds / 3600), min: Math.floor(seconds / 60) % 60, s: seconds % 60 };
  const named = Object.entries(units).filter(([, amount]) => amount > 0);
  return named.map(([unit, amount]) => `${amount} ${unit}`).join(" ") || "0 s";
}

export function settlementOf({ outcome, sequel, ask, since }: Checked["audit"]): Settlement {
  return { outcome, sequel, at: since, kind: parseAsk(ask)?.type };
}

export const PROOFS: Record<Checked["proof"], string> = {
  both: "Signed by the host and the device",
  host: "Signed by the host",
  disputed: "The device's signature does not bear this out",
};

/** What a device's answer said, beyond yes or no, in the words that its card had. */
export function particulars(audit: Checked["audit"]): Record<"reason" | "answer" | "rule" | "mode", string> {
  const ask = parseAsk(audit.ask);
  const choice = audit.outcome.type === "answered" ? audit.outcome.choice : undefined;
  const rule = choice?.type === "allow" && ask?.type === "permission" && ask.rules[choice.rule ?? -1];
  const mode = (choice?.type === "approve" && choice.mode) || "";
  return {
    ...typedIn(audit.outcome),
    rule: rule ? `${rule.text} (${rule.saved_in})` : "",
    mode: (ask?.type === "plan" && ask.modes.find(({ id }) => id === mode)?.label) || mode,
  };
}

type Namer = (device: string) => string;

function row({ at, host, hostName, request, audit, proof, person, hostPerson }: Checked, nameOf: Namer) {
  const answered = "device" in audit.outcome ? audit.outcome : undefined;
  const { reason, ...consent } = particulars(audit);
  const settlement = settlementOf(audit);
  return {
    time: new Date(at).toJSON() ?? "",
    waited_seconds: secondsIn(at - audit.since),
    outcome: outcomeWords(settlement, (id) => (person ? `${person} (${nameOf(id)})` : nameOf(id))),
    reason,
    device: answered ? nameOf(answered.device) : "",
    device_id: answered?.device ?? "",
    host: hostName,
    host_id: host,
    project: audit.project,
    run: audit.name,
    request_id: request,
    title: audit.title,
    ask: audit.ask,
    masked: audit.masked,
    signatures: PROOFS[proof],
    ...consent,
    agent_then: sequelWords(settlement),
    went_ahead: audit.sequel?.went_ahead ?? null,
    agent_mode: audit.sequel?.mode ?? "",
    person: person ?? "",
    host_person: hostPerson ?? "",
    approval_id: audit.outcome.type === "standing" ? audit.outcome.approval : "",
  };
}

/**
 * A file in pieces, since a long history is more than one string can hold. Each record comes with what the host
 * signed, so that it can be checked again. `rejected` records failed that check here.
 */
export function toJson(
  records: Checked[],
  nameOf: Namer,
  rejected: number,
  roster: readonly string[],
): string[] {
  const entries = records.map((record, at) => {
    const signed_sequels = record.sequels?.map(({ signed }) => signed) ?? [];
    const text = JSON.stringify({ ...row(record, nameOf), signed: record.signed, signed_sequels }, null, 2);
    return `${at === 0 ? "" : ","}\n${text}`.replaceAll("\n", "\n    ");
  });
  const start = `{\n  "version": 1,\n  "left_out": ${rejected},\n  "records": [`;
  return [start, ...entries, `\n  ],\n  "roster": ${JSON.stringify(roster)}\n}\n`];
}

/**
 * A spreadsheet runs a cell that starts like a formula, so such a cell gets an apostrophe. So does
 * what follows a semicolon, a tab or a line break, where an import with other settings starts a cell.
 */
export function csvCell(value: unknown): string {
  const text = visible(String(value ?? "")).replace(/(^|[;\t\n])(?=[ "]*[=+\-@＝＋－＠])/g, "$1'");
  return `"${text.replaceAll('"', '""')}"`;
}

/** In pieces, as `toJson`. */
export function toCsv(records: Checked[], nameOf: Namer): string[] {
  const rows = records.map((record) => row(record, nameOf));
  const lines = [Object.keys(rows[0] ?? {}), ...rows.map((one) => Object.values(one))];
  // The mark tells a spreadsheet that this is UTF-8.
  return ["\ufeff", ...lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`)];
}
