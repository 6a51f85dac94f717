// Asking a host about a run's work, and for what it can start. Nothing that it replies is ever stored.
import type * as W from "../wire/index.ts";
import { NO_RUN } from "../wire/index.ts";
import { LAST_LINES, readReading } from "../wire/readings.ts";
import type { Device } from "./device.ts";
import type { Run } from "./fleet.ts";
import { unwrap } from "./seal.ts";

export type ReadingOf<Type extends W.Reading["type"]> = Extract<W.Reading, { type: Type }>;

async function ask<Type extends W.Reading["type"]>(
  device: Device,
  run: Pick<Run, "host" | "id">,
  act: W.Act,
  types: Type[],
): Promise<ReadingOf<Type>> {
  const verdict = await device.order(run, act);
  if (verdict.type === "refused") throw new Error(verdict.reason);
  const reading = verdict.type === "text" ? readReading(JSON.parse(verdict.text)) : undefined;
  if (!types.some((type) => type === reading?.type)) throw new Error("the host's reply made no sense");
  return reading as ReadingOf<Type>;
}

type ReplyTo<Type extends W.Query["type"]> =
  ReadingOf<Type> | (Type extends "conversation" ? ReadingOf<"unchanged"> : never);

export function read<Query extends W.Query>(
  device: Device,
  run: Pick<Run, "host" | "id">,
  query: Query,
): Promise<ReplyTo<Query["type"]>> {
  const types: W.Reading["type"][] = query.type === "conversation" ? [query.type, "unchanged"] : [query.type];
  return ask(device, run, { type: "read", query }, types) as Promise<ReplyTo<Query["type"]>>;
}

export const launchersOf = (device: Device, host: W.MemberId): Promise<ReadingOf<"launchers">> =>
  ask(device, { host, id: NO_RUN }, { type: "launchers" }, ["launchers"]);

/** This device's copy of a failed command's last lines, if its card has one. */
export async function lastLines(device: Device, { card }: Run): Promise<string | undefined> {
  for (const copy of card.last_lines ?? []) {
    const lines = await unwrap(LAST_LINES, copy, device.keyring.seal, device.fleet.roster.fleet).catch(
      () => {},
    );
    if (lines) return lines.text;
  }
  return undefined;
}
