// What a notification says, from what a push carried and this device verified.
import { parseAsk } from "../client/ask.ts";
import type { Gist, Reason } from "../wire/index.ts";
import { visible } from "./visible.ts";
import { count, moment } from "./words.ts";

/**
 * Nothing may be allowed that was not seen whole, and Android's pop-up has one line beside its buttons, of 35 to
 * 45 ordinary characters. A worker cannot tell the size of its screen, so this holds everywhere.
 */
const MAX_COMMAND_WIDTH = 32;
/** These are drawn up to twice as wide as an ordinary character, and other capitals half as wide again. */
const WIDEST = /[mwMW@%]/;
const WIDE = /[A-Z#&~]/;

export interface Subject {
  host: string;
  run: string;
  alert: string;
}

export interface Told extends Subject {
  reason: Reason;
  failed?: boolean;
  is_note?: boolean;
  /** When the limit that holds it is lifted. */
  until?: number;
  /** Absent where the summary could not be verified and opened: only its kind is then told. */
  gist?: Gist;
  /** Absent where only the summary key could be read. */
  hostName?: string;
}

export interface NoticeData {
  /** Where a tap leads. */
  route: string;
  subjects?: Subject[];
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

const OPEN = "Open the app to see.";

function verb({ reason, failed, is_note, until }: Told, reminder: boolean): string {
  switch (reason) {
    case "blocked":
      if (until) return `is ${reminder ? "still " : ""}paused until ${moment(until)}`;
      return reminder ? "still needs you" : "needs you";
    case "stalled":
      return reminder ? "is still stalled" : "has stalled";
    case "idle":
      return "is idle";
    case "done":
      if (is_note) return "has a note for you";
      return failed ? "has failed" : "has ended";
  }
}

const nameIn = (gist: Gist): string => visible(gist.name || gist.project || "A run");

export function alertsNotice(
  told: Told[],
  total: number,
  { reminder = false, buttons = false } = {},
): Notice {
  const subjects = told.map(({ host, run, alert }) => ({ host, run, alert }));
  const [first] = told;
  if (!first || total > 1) {
    const lines = told.flatMap(({ gist }) => (gist ? `${nameIn(gist)}: ${visible(gist.text)}` : []));
    if (total > lines.length) lines.push(lines.length > 0 ? `and ${total - lines.length} more` : OPEN);
    return { title: titleOfSeveral(told, total), body: lines.join("\n"), data: { route: "", subjects } };
  }
  const { host, run, alert, gist, reason, hostName } = first;
  const route = reason === "blocked" ? `request/${host}/${run}/${alert}` : `run/${host}/${run}`;
  if (!gist) {
    const title = reason === "blocked" ? titleOfSeveral(told, 1) : `1 run ${verb(first, reminder)}`;
    return { title, body: OPEN, data: { route, subjects } };
  }
  const command = buttons && reason === "blocked" && gist.ask ? wholeCommand(gist.ask) : undefined;
  const where = [gist.project, hostName].filter(Boolean).join(" · ");
  return {
    title: first.is_note ? nameIn(gist) : `${nameIn(gist)} ${verb(first, reminder)}`,
    body: `${command ?? visible(gist.text, true)}\n${visible(where)}`,
    data: { route, subjects, ask: (command && gist.ask) || undefined },
  };
}

function titleOfSeveral(told: Told[], total: number): string {
  if (told.every(({ reason }) => reason === "blocked"))
    return `${count(total, "request needs", "requests need")} you`;
  if (told.length === total && told.every(({ failed }) => failed)) return `${total} runs have failed`;
  const isUrgent = told.some(({ reason, failed }) => failed || reason === "blocked" || reason === "stalled");
  return isUrgent ? `${total} runs need a look` : count(total, "update");
}

function wholeCommand(text: string): string | undefined {
  const ask = parseAsk(text);
  if (ask?.type !== "permission" || ask.input.type !== "command" || ask.extra) return undefined;
  const { command } = ask.input;
  // Anything but printable ASCII might be drawn wider, reordered or not at all.
  if (!/^[ -~]+$/.test(command)) return undefined;
  let width = 0;
  for (const character of command) width += WIDEST.test(character) ? 2 : WIDE.test(character) ? 1.5 : 1;
  return width <= MAX_COMMAND_WIDTH ? command : undefined;
}
