// What is added to an open request's card, once that has loaded.

import type { JSX } from "preact";
import { parseAsk } from "../client/ask.ts";
import { mayAnswer, maySteer } from "../client/roster.ts";
import { gitSteps } from "../model/inbox.ts";
import type { Place } from "../model/queue.ts";
import { withCode } from "../parts/controls.tsx";
import { JobLinks } from "../parts/job.tsx";
import { staleness } from "../request/card.tsx";
import { grantOn } from "../shell/scope.ts";
import { Changes } from "../work/changes.tsx";
import { Retry } from "../work/messages.tsx";
import { OfferApproval } from "./offer.tsx";
import { Dismiss } from "./piles.tsx";
import { WhoHasIt } from "./turn.tsx";

export function OnCard({ place: { run, request } }: { place: Place }): JSX.Element | null {
  const grant = grantOn(run);
  const { steering, has_conversation } = run.card;
  const ask = parseAsk(request.ask);
  if (ask?.type === "notice" && steering?.can_retry && maySteer(grant))
    return (
      <>
        {steering.caveat && <p class="caveat">{withCode(steering.caveat)}</p>}
        <Retry run={run} />
      </>
    );
  const steps = gitSteps(ask);
  if (steps.size === 0 || !has_conversation || !mayAnswer(grant)) return null;
  return (
    <>
      <p class="caption">What it would {[...steps].join(" and ")}:</p>
      <Changes run={run} request={request.id} />
    </>
  );
}

export function UnderCard({ place }: { place: Place }): JSX.Element {
  const { run, request } = place;
  return (
    <div class="links under-card">
      {parseAsk(request.ask)?.type === "notice" && <Dismiss places={[place]} />}
      {!request.terminal_only && !staleness(run) && (
        <OfferApproval host={run.host} where={run.card} asked={request} />
      )}
      <JobLinks job={run.card.job} />
      <WhoHasIt place={place} />
    </div>
  );
}
