// A notification's tag says what it is about, since iOS drops the data of one that the worker has replaced.
// It is the ids of its alerts, joined by commas, and `+PUSH` last where it is about more than those. A page about
// anything else has `page:PUSH`. The relay's own words for a push carry the same form.
import type { Run } from "../client/fleet.ts";

export const pageTag = (push: string): string => `page:${push}`;

export function alertsTag(alerts: string[], total: number, push: string): string {
  return (alerts.length < total ? [...alerts, `+${push}`] : alerts).join(",");
}

/** Whether nothing that a notification is about is still open. */
export function isSettled(tag: string, runs: Iterable<Run>): boolean {
  if (!isAboutAlerts(tag)) return false;
  const named = tag.split(",");
  const hasMore = tag.includes("+");
  for (const { envelope } of runs) {
    if (envelope.alerts.some(({ id, quiet }) => named.includes(id) || (hasMore && !quiet))) return false;
  }
  return true;
}

export const isAboutAlerts = (tag: string): boolean => tag !== "" && !tag.includes(":");

/** Whether a notification says nothing that a newer one does not. */
export function isRepeatedBy(tag: string, newer: string): boolean {
  const parts = newer.split(",");
  return tag.split(",").every((part) => parts.includes(part));
}
