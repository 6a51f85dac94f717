// What the first screen shows of a run's work, in one piece that it loads on demand.
import type { JSX } from "preact";
import { parseAsk } from "../client/ask.ts";
import { mayAnswer, maySteer } from "../client/roster.ts";
import type { Place } from "../model/queue.ts";
import { withCode } from "../parts/controls.tsx";
import { Icon } from "../parts/icon.tsx";
import { SavedSwitch } from "../parts/saving.tsx";
import { device, wishes } from "../shell/state.ts";
import { wish } from "../shell/wishes.ts";
import { Changes } from "./changes.tsx";
import { Retry } from "./messages.tsx";

export { LastLines } from "./output.tsx";

/** The host reads the command properly. This only spares it the question for every other. */
const GIT_STEP = /(?:^|[\s;&|(])git\s+(?:-[Cc]\s+\S+\s+|--\S+\s+)*(commit|push)(?![\w-])/g;

export function OnCard({ place: { run, request } }: { place: Place }): JSX.Element | null {
  const { grant } = device();
  const { steering, has_conversation } = run.card;
  const ask = parseAsk(request.ask);
  if (ask?.type === "notice" && steering?.can_retry && maySteer(grant))
    return (
      <>
        {steering.caveat && <p class="caveat">{withCode(steering.caveat)}</p>}
        <Retry run={run} />
      </>
    );
  const command = ask?.type === "permission" && ask.input.type === "command" ? ask.input.command : "";
  const steps = new Set([...command.matchAll(GIT_STEP)].map(([, step]) => step));
  if (steps.size === 0 || !has_conversation || !mayAnswer(grant)) return null;
  return (
    <>
      <p class="caption">What it would {[...steps].join(" and ")}:</p>
      <Changes run={run} request={request.id} />
    </>
  );
}

export function FleetActions(): JSX.Element {
  const self = device();
  return (
    <>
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
    </>
  );
}
