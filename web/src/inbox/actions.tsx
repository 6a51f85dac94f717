// Between the queue and the runs: what has happened, and what a person sets before they leave.

import type { JSX } from "preact";
import { isInForce } from "../client/people.ts";
import { maySteer } from "../client/roster.ts";
import { count } from "../model/words.ts";
import { Icon } from "../parts/icon.tsx";
import { SavedSwitch } from "../parts/saving.tsx";
import { clock, device, wishes } from "../shell/state.ts";
import { wish } from "../shell/wishes.ts";
import { SinceYouLastLooked } from "./since.tsx";
import { Covers } from "./turn.tsx";

export function FleetActions(): JSX.Element {
  return (
    <>
      <SinceYouLastLooked />
      <AwayAndStart />
      <Covers />
      <ApprovalsLink />
    </>
  );
}

function ApprovalsLink(): JSX.Element | null {
  const { roster } = device().fleet;
  const inForce = [...roster.approvals.values()].filter((approval) => isInForce(approval, clock.value));
  if (inForce.length === 0) return null;
  return (
    <a class="button quiet" href="#/approvals">
      {count(inForce.length, "standing approval")} in force
    </a>
  );
}

function AwayAndStart(): JSX.Element {
  const self = device();
  return (
    <div class="fleet-actions">
      <div class="panel">
        <SavedSwitch
          label="Away"
          hint="Page me when any turn ends"
          checked={wishes.value?.away_since !== undefined}
          onChange={(on) => wish(self, () => ({ away_since: on ? Math.round(self.now()) : undefined }))}
        />
      </div>
      {maySteer(self.grant) && (
        <a class="button plain" href="#/start">
          <Icon name="plus" /> Start
        </a>
      )}
    </div>
  );
}
