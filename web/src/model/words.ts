// Times, counts and outcomes in the words that the app uses for them.
import type { Choice, Exit, MemberId, Outcome } from "../wire/index.ts";

export const count = (n: number, one: string, many = `${one}s`): string =>
  `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (seconds < 60) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  if (hours >= 48) return `${Math.floor(hours / 24)} days`;
  return hours < 10 && minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
}

let formats: Record<"time" | "dated", Intl.DateTimeFormat> | undefined;

/** The time of day, with the date unless it is today's. */
export function moment(at: number): string {
  const date = new Date(at);
  if (Number.isNaN(date.getTime())) return "an unknown time";
  formats ??= {
    time: new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" }),
    dated: new Intl.DateTimeFormat(undefined, {
      day: "numeric",
      month: "short",
      hour: "numeric",
      minute: "2-digit",
    }),
  };
  return formats[date.toDateString() === new Date().toDateString() ? "time" : "dated"].format(date);
}

export function bytes(n: number): string {
  if (n < 1000) return count(n, "byte");
  return n < 1e6 ? `${(n / 1e3).toFixed(1)} kB` : `${(n / 1e6).toFixed(1)} MB`;
}

function choiceWord(choice: Choice, isPlan: boolean): string {
  switch (choice.type) {
    case "allow":
      return choice.rule === null ? "Allowed" : "Allowed with a rule";
    case "deny":
      return choice.end_turn ? "Denied and turn ended" : isPlan ? "Sent back" : "Denied";
    case "reply":
      return "Answered";
    case "approve":
      return "Approved";
    case "terminal":
      return "Left to the terminal";
  }
}

export function outcomeWords(outcome: Outcome, nameOf: (device: MemberId) => string, isPlan = false): string {
  switch (outcome.type) {
    case "answered":
      return `${choiceWord(outcome.choice, isPlan)} by ${nameOf(outcome.device)}`;
    case "terminal":
      return `${outcome.allowed === null ? "Answered" : outcome.allowed ? "Allowed" : "Denied"} at the keyboard`;
    case "elsewhere":
      return `${outcome.allowed === null ? "Answered" : outcome.allowed ? "Allowed" : "Denied"} on the host`;
    case "withdrawn":
      return "Withdrawn: the run went on or ended without an answer";
    case "auto_approved":
      return "Auto-approved as read-only";
  }
}

/** Whether the agent went ahead; null where that is not known. */
export function wentAhead(outcome: Outcome): boolean | null {
  if (outcome.type === "answered") return outcome.choice.type !== "deny";
  if (outcome.type === "terminal" || outcome.type === "elsewhere") return outcome.allowed;
  return outcome.type === "auto_approved" ? true : null;
}

export function exitWords(exit: Exit): string {
  if (exit.type === "code") return `exit code ${exit.code}`;
  if (exit.type === "signal") return `killed by signal ${exit.signal}`;
  return exit.type === "closed" ? "closed" : "gone: nobody saw it exit";
}

/** The start of an agent's Markdown, for one line of a list: without fences, heading marks, bold and code marks. */
export const preview = (markdown: string): string =>
  markdown
    .slice(0, 200)
    .replace(/^ *(?:#{1,6} +|```.*)/gm, "")
    .replace(
      /`([^`\n]+)`|(?<![\w/*])\*\*([^\s/*][^*\n]*)\*\*/g,
      (_, code, bold) => code ?? bold.replaceAll("`", ""),
    );
