// What stands in for a host's reply until there is one.
import type { JSX } from "preact";
import type { Run } from "../client/fleet.ts";
import { Problem } from "../parts/controls.tsx";
import { device, inContact } from "../shell/state.ts";
import type { Asked } from "./asking.ts";

export function Pending({ run, asked }: { run: Run; asked: Asked<unknown> }): JSX.Element | null {
  if (asked.error) return <Problem text={asked.error} />;
  if (asked.value !== undefined) return null;
  const canAsk = device().status === "connecting" || inContact(run);
  return (
    <p class="caption waiting" role="status">
      {canAsk ? "Asking its host…" : "Only its host has this, and it is out of reach."}
    </p>
  );
}
