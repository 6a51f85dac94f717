// What is added to an open request's card, once that has loaded.

import type { JSX } from "preact";
import { parseAsk } from "../client/ask.ts";
import { mayAnswer, maySteer } from "../client/roster.ts";
import type { Place } from "../model/queue.ts";
import { withCode } from "../parts/controls.tsx";
import { JobLinks } from "../parts/job.tsx";
import { grantOn } from "../shell/scope.ts";
import { Changes } from "../work/changes.tsx";
import { Retry } from "../work/messages.tsx";
import { OfferApproval } from "./offer.tsx";
import { Dismiss } from "./piles.tsx";
import { WhoHasIt } from "./turn.tsx";

/** The host reads the command properly. This only spares it the question for every other. */
const GIT_STEP = /(?:^|[\s;&|(])git\s+(?:-[Cc]\s+\S+\s+|--\S+\s+)*(commit|push)(?![\w-])/g;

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

export function UnderCard({ place }: { place: Place }): JSX.Element {
  const { run, request } = place;
  return (
    <div class="links under-card">
      {parseAsk(request.ask)?.type === "notice" && <Dismiss places={[place]} />}
      {!request.terminal_only && <OfferApproval host={run.host} project={run.card.project} asked={request} />}
      <JobLinks job={run.card.job} />
      <WhoHasIt place={place} />
    </div>
  );
}
