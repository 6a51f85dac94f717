// The audit record summed up, and written out.
import type { Checked } from "../client/audit.ts";
import { parseAsk } from "../client/kinds.ts";
import { visible } from "./visible.ts";
import { outcomeWords } from "./words.ts";

export const REPORT_DAYS = 14;
const TOP = 6;

export interface Report {
  /** Oldest first, with the start of each day in local time. */
  days: { start: number; ms: number }[];
  projects: [string, number][];
  prompts: [string, number][];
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
    ({ at, audit }) => audit.outcome.type !== "auto_approved" && at >= dayStart(now, REPORT_DAYS - 1),
  );
  const [projects, prompts, countedUntil] = [
    new Map<string, number>(),
    new Map<string, number>(),
    new Map<string, number>(),
  ];
  for (const { host, run, at, audit } of records.toSorted((a, b) => a.audit.since - b.audit.since)) {
    const from = Math.max(audit.since, countedUntil.get(`${host}/${run}`) ?? 0);
    countedUntil.set(`${host}/${run}`, Math.max(from, at));
    days.forEach((day, index) => {
      const ms = Math.max(0, Math.min(at, days[index + 1]?.start ?? at) - Math.max(from, day.start));
      day.ms += ms;
      projects.set(audit.project, (projects.get(audit.project) ?? 0) + ms);
    });
    prompts.set(audit.title, (prompts.get(audit.title) ?? 0) + 1);
  }
  const top = (totals: Map<string, number>) => [...totals].sort((a, b) => b[1] - a[1]).slice(0, TOP);
  const waits = records.map(({ at, audit }) => Math.max(0, at - audit.since)).sort((a, b) => a - b);
  const middle = (waits.length - 1) / 2;
  return {
    days,
    projects: top(projects),
    prompts: top(prompts),
    asked: records.length,
    totalMs: days.reduce((sum, { ms }) => sum + ms, 0),
    medianMs: ((waits[Math.floor(middle)] ?? 0) + (waits[Math.ceil(middle)] ?? 0)) / 2,
  };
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
    reason: choice?.type === "deny" ? choice.reason : "",
    answer: choice?.type === "reply" ? choice.answers.map((given) => given.join(", ")).join("; ") : "",
    rule: rule ? `${rule.text} (${rule.saved_in})` : "",
    mode: (ask?.type === "plan" && ask.modes.find(({ id }) => id === mode)?.label) || mode,
  };
}

type Namer = (device: string) => string;

function row({ at, host, hostName, request, audit, proof }: Checked, nameOf: Namer) {
  const answered = audit.outcome.type === "answered" ? audit.outcome : undefined;
  const { reason, ...consent } = particulars(audit);
  return {
    time: new Date(at).toJSON() ?? "",
    waited_seconds: Math.max(0, Math.round((at - audit.since) / 1000)),
    outcome: outcomeWords(audit.outcome, nameOf),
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
  };
}

/** Each record comes with what the host signed, so that it can be checked again. */
export const toJson = (records: Checked[], nameOf: Namer): string =>
  JSON.stringify(
    { version: 1, records: records.map((record) => ({ ...row(record, nameOf), signed: record.signed })) },
    null,
    2,
  );

/**
 * A spreadsheet runs a cell that starts like a formula, so such a cell gets an apostrophe. So does
 * what follows a semicolon, a tab or a line break, where an import with other settings starts a cell.
 */
export function csvCell(value: unknown): string {
  const text = visible(String(value)).replace(/(^|[;\t\n])(?=[ "]*[=+\-@＝＋－＠])/g, "$1'");
  return `"${text.replaceAll('"', '""')}"`;
}

export function toCsv(records: Checked[], nameOf: Namer): string {
  const rows = records.map((record) => row(record, nameOf));
  const lines = [Object.keys(rows[0] ?? {}), ...rows.map((one) => Object.values(one))];
  // The mark tells a spreadsheet that this is UTF-8.
  return `\ufeff${lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("")}`;
}
