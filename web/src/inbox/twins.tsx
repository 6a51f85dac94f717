// Requests with the same tool and input, as one card. Each gets an answer of its own, bound to its own text.
import type { JSX } from "preact";
import { useId, useState } from "preact/hooks";
import { termsFor } from "../client/approvals.ts";
import { parseAsk } from "../client/ask.ts";
import type { Pile } from "../model/inbox.ts";
import type { Place } from "../model/queue.ts";
import { nameOf } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { Button, Problem } from "../parts/controls.tsx";
import { Shape } from "../parts/icon.tsx";
import { Age, spelled } from "../parts/text.tsx";
import { Ending, staleness } from "../request/card.tsx";
import { kindOf } from "../request/kinds.ts";
import { answer, attempts } from "../shell/answers.ts";
import { device } from "../shell/state.ts";
import type { Choice } from "../wire/index.ts";
import { OfferApproval } from "./offer.tsx";
import { WhoHasIt } from "./turn.tsx";

const isOver = ({ key, closed }: Place): boolean =>
  closed !== undefined || attempts.value[key]?.state === "settled";

export function Twins({ places, onSplit }: Pick<Pile, "places"> & { onSplit(): void }): JSX.Element | null {
  const [first] = places;
  const heading = useId();
  const [pressed, setPressed] = useState<Place[]>([]);
  const ask = parseAsk(first.request.ask);
  if (!ask) return null;
  const kind = kindOf(ask);
  const open = places.filter((place) => !isOver(place) && !staleness(place.run));
  const waiting =
    (device().status === "connecting" && "Checking that these are still open…") ||
    (pressed.some(({ key }) => attempts.value[key]?.state === "sent") &&
      "Sent, unconfirmed: waiting for the hosts…");
  // The buttons are about this very list: one that a twin has just joined takes no press until it has been steady.
  const button = (choice: Choice) => ({
    about: open.map(({ key }) => key).join(),
    disabled: waiting || (open.length === 0 && "None of these can be answered now."),
    onClick() {
      setPressed(open);
      for (const { run, request } of open) void answer(run, request, choice, request.ask);
    },
  });
  const own = places.find(({ run, request }) => termsFor(device(), run.host, run.card, request));
  const howMany = open.length > 1 ? ` all ${open.length}` : "";
  const areOver = places.every(isOver);
  return (
    <article id={first.key} class={areOver ? "card over" : "card"} tabIndex={-1} aria-labelledby={heading}>
      <div class="card-head">
        <Shape look={areOver ? "done" : "blocked"} />
        <h3 id={heading}>{places.length} runs ask the same</h3>
        <Age since={first.request.since} />
        <span class="faint">{visible(first.run.card.project)}</span>
      </div>
      <p class="wants">
        {kind.wants(ask)}
        {kind.tool && <span class="tag">{spelled(kind.tool(ask), true)}</span>}
      </p>
      {kind.View && <kind.View ask={ask} />}
      <ul class="twins" aria-label="Where">
        {places.map((place) => (
          <Where key={place.key} place={place} id={place === first ? undefined : place.key} />
        ))}
      </ul>
      <div class="answering stack">
        <div class="choices">
          <Button shortcut="d" {...button({ type: "deny", reason: "", end_turn: false })}>
            Deny{howMany}
          </Button>
          <Button kind="primary" shortcut="a" {...button({ type: "allow", rule: null })}>
            Allow{howMany}
          </Button>
        </div>
        <div role="status" class="progress">
          {waiting}
        </div>
      </div>
      <div class="links">
        <Button kind="quiet" harmless onClick={onSplit}>
          Answer one by one
        </Button>
        {own && <OfferApproval host={own.run.host} where={own.run.card} asked={own.request} />}
      </div>
    </article>
  );
}

function Where({ place, id }: { place: Place; id?: string }): JSX.Element {
  const { run, request, key } = place;
  const attempt = attempts.value[key];
  const where = [
    device().fleet.whoIs(run.host),
    run.card.branch,
    request.subagent && `subagent ${request.subagent}`,
  ];
  return (
    <li id={id}>
      <a href={`#/run/${run.key}`}>
        <b>{visible(nameOf(run))}</b>
        <span class="faint">
          {isOver(place) ? (
            <Ending place={place} />
          ) : (
            (staleness(run) ?? visible(where.filter(Boolean).join(" · ")))
          )}
        </span>
      </a>
      {!isOver(place) && <WhoHasIt place={place} unlessMine />}
      <Problem text={attempt?.state === "failed" ? attempt.why : undefined} />
    </li>
  );
}
