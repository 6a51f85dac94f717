// Times, counts and exits in the words that the app uses for them.
import type { Exit } from "../wire/index.ts";

export const count = (n: number, one: string, many = `${one}s`): string =>
  `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

/** Screens and exports both round to the nearest. */
export const secondsIn = (ms: number): number => Math.max(0, Math.round(ms / 1000));

/** Short, for an age: to the nearest of the last unit that it names. */
export function duration(ms: number): string {
  const seconds = secondsIn(ms);
  const [minutes, hours] = [Math.round(seconds / 60), Math.round(seconds / 3600)];
  if (seconds < 60) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  if (hours >= 48) return `${Math.round(seconds / 86_400)} days`;
  if (minutes >= 600 || minutes % 60 === 0) return `${hours} h`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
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

export function exitWords(exit: Exit): string {
  if (exit.type === "code") return `exit code ${exit.code}`;
  if (exit.type === "signal") return `killed by signal ${exit.signal}`;
  return exit.type === "closed" ? "closed" : "nobody saw it exit";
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
