// What a notification says, from what a push carried and this device verified.
import type { Run } from "../client/fleet.ts";
import { parseAsk } from "../client/kinds.ts";
import type { Gist, Reason } from "../wire/index.ts";
import { visible } from "./visible.ts";
import { count } from "./words.ts";

/** Platforms clip a notification's text, and nothing may be allowed that was not seen whole. */
const MAX_COMMAND_CHARS = 80;

export interface Subject {
  host: string;
  run: string;
  alert: string;
}

export interface Told extends Subject {
  hostName: string;
  reason: Reason;
  gist: Gist;
}

export interface NoticeData {
  /** Where a tap leads. */
  route: string;
  /** What it is about; `more` says that there were others, which did not fit or verify. */
  subjects?: Subject[];
  more?: boolean;
  /** The text that Allow and Deny answer. */
  ask?: string;
}

export interface Notice {
  title: string;
  body: string;
  tag?: string;
  data: NoticeData;
}

export const GENERIC: Notice = {
  title: "Beckon",
  body: "Something may need you. Open the app to see.",
  data: { route: "" },
};

const VERBS: Record<Reason, string> = {
  blocked: "needs you",
  stalled: "has stalled",
  idle: "is idle",
  done: "is done",
};

export function alertsNotice(
  told: Told[],
  total: number,
  { reminder = false, buttons = false } = {},
): Notice {
  const subjects = told.map(({ host, run, alert }) => ({ host, run, alert }));
  const name = ({ gist }: Told) => visible(gist.name || gist.project || "A run");
  const [first] = told;
  if (!first || total > 1) {
    const lines = told.map((one) => `${name(one)}: ${visible(one.gist.text)}`);
    if (total > told.length) lines.push(first ? `and ${total - told.length} more` : "Open the app to see.");
    const urgent = told.every(({ reason }) => reason === "blocked" || reason === "stalled");
    return {
      title: urgent ? `${count(total, "request needs", "requests need")} you` : count(total, "update"),
      body: lines.join("\n"),
      data: { route: "", subjects, more: total > told.length },
    };
  }
  const { host, run, alert, gist, reason, hostName } = first;
  const command = buttons && reason === "blocked" && gist.ask ? wholeCommand(gist.ask) : undefined;
  return {
    title: `${name(first)} ${reminder ? "still " : ""}${VERBS[reason]}`,
    body: `${command ?? visible(gist.text, true)}\n${visible(`${gist.project} · ${hostName}`)}`,
    tag: alert,
    data: {
      route: reason === "blocked" ? `request/${host}/${run}/${alert}` : `run/${host}/${run}`,
      subjects,
      ask: (command && gist.ask) || undefined,
    },
  };
}

function wholeCommand(text: string): string | undefined {
  const ask = parseAsk(text);
  if (ask?.type !== "permission" || ask.input.type !== "command" || ask.extra) return undefined;
  const { command } = ask.input;
  // Anything but printable ASCII might be drawn wider, reordered or not at all.
  return command.length <= MAX_COMMAND_CHARS && /^[ -~]+$/.test(command) ? command : undefined;
}

/** Whether nothing that a notification is about is still open. */
export function isSettled(data: NoticeData | null, runs: Map<string, Run>): boolean {
  if (!data?.subjects) return false;
  if (data.more)
    return [...runs.values()].every(({ envelope }) => envelope.alerts.every(({ quiet }) => quiet));
  return data.subjects.every(
    ({ host, run, alert }) => !runs.get(`${host}/${run}`)?.envelope.alerts.some(({ id }) => id === alert),
  );
}
