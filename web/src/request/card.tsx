// One request: who asks, all that it asks for, and either its buttons or why it has none.

import type { ComponentType, JSX } from "preact";
import { useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { parseAsk } from "../client/ask.ts";
import type { Run } from "../client/fleet.ts";
import { mayAnswer, maySteer } from "../client/roster.ts";
import type { Place } from "../model/queue.ts";
import { nameOf } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { moment } from "../model/words.ts";
import { Note, Problem } from "../parts/controls.tsx";
import { useTask } from "../parts/hooks.ts";
import { Icon, Shape } from "../parts/icon.tsx";
import { OutcomeLine } from "../parts/outcome.tsx";
import { Age, Exact, spelled } from "../parts/text.tsx";
import { answer, attempts, forgetFailure, outcomeOf } from "../shell/answers.ts";
import { grantOn } from "../shell/scope.ts";
import { device, memberName } from "../shell/state.ts";
import type { Alert, Choice } from "../wire/index.ts";
import { Actions } from "./actions.tsx";
import { fetchText } from "./context.tsx";
import { useAnswerDraft } from "./draft.ts";
import { kindOf } from "./kinds.ts";
import type { Revealed } from "./revealed.tsx";

interface Revelation {
  /** The masked text that it is the exact form of. */
  of: string;
  text: string;
  View: typeof Revealed;
}

interface Props {
  place: Place;
  /** What is added to an open request, above its buttons and below them. */
  extras?: Record<"OnCard" | "UnderCard", ComponentType<{ place: Place }>> | null;
}

export function RequestCard({ place, extras }: Props): JSX.Element {
  const { run, request, key } = place;
  const { status, fleet } = device();
  const grant = grantOn(run);
  const [revealed, setRevealed] = useState<Revelation>();
  const [draft, onDraft] = useAnswerDraft(key, request.ask);
  const revealing = useTask();
  // The one text that is both parsed for display and hashed for the answer.
  const shown = revealed?.of === request.ask ? revealed.text : request.ask;
  const masked = request.masked && revealed?.of !== request.ask;
  const ask = useMemo(() => parseAsk(shown), [shown]);
  const kind = ask && kindOf(ask);
  const body = useMemo(
    () => (ask ? kind?.View && <kind.View ask={ask} /> : <Exact text={shown} />),
    [ask, shown],
  );
  const [article, id] = [useRef<HTMLElement>(null), useId()];

  const attempt = attempts.value[key];
  const over = place.closed !== undefined || attempt?.state === "settled";
  const outcome = outcomeOf(place);
  useKeptHeight(article, over);
  const stale = staleness(run);
  const terminalOnly =
    request.terminal_only ??
    (ask ? undefined : "This version of the app cannot show this request. Answer it at the terminal.");
  const answering = kind?.answering;
  const isOurs = ask && answering && !over && !terminalOnly && mayAnswer(grant);
  const answerable = isOurs && !stale;
  const canRetry = !answering && run.card.steering?.can_retry && maySteer(grant);
  const reveal = () =>
    revealing.run(async () => {
      forgetFailure(key);
      const exact = fetchText(run, { type: "reveal", request: request.id });
      const [text, { Revealed }] = await Promise.all([exact, import("./revealed.tsx")]);
      setRevealed({ of: request.ask, text, View: Revealed });
    });
  // A change inside a secret leaves the masked text as it was, so only the host's refusal tells of it.
  const [hasNewSecret, setHasNewSecret] = useState(false);
  const choose = async (choice: Choice) => {
    await answer(run, request, choice, shown);
    if (shown === request.ask || attempts.peek()[key]?.state !== "failed") return;
    const exact = await fetchText(run, { type: "reveal", request: request.id }).catch(() => shown);
    if (exact === shown) return;
    setRevealed(undefined);
    setHasNewSecret(true);
  };
  const { project, branch, mode } = run.card;
  const where = [project, branch, fleet.whoIs(run.host), mode !== "default" && mode];
  const problem = revealing.error ?? (attempt?.state === "failed" ? attempt.why : undefined);
  const waiting =
    (attempt?.state === "sent" && "Sent, unconfirmed: waiting for the host…") ||
    (status === "connecting" && "Checking that this is still open…") ||
    (revealing.busy && "Fetching the exact text…") ||
    undefined;

  return (
    <article
      ref={article}
      id={key}
      class={`card ${over ? "over" : stale ? "stale" : ""}`}
      tabIndex={-1}
      aria-labelledby={id}
    >
      <a class="card-head" href={`#/run/${run.key}`}>
        <Shape look={over ? "done" : stale ? "away" : "blocked"} />
        <h3 id={id}>{visible(nameOf(run))}</h3>
        <Age since={request.since} />
        <span class="faint">{visible(where.filter(Boolean).join(" · "))}</span>
      </a>
      <p class="wants">
        {(ask && kind?.wants(ask)) ?? "Needs a look"}
        {ask && kind?.tool && <span class="tag">{spelled(kind.tool(ask), true)}</span>}
        {request.subagent !== null && <span class="tag info">Subagent: {spelled(request.subagent)}</span>}
        {run.card.guess && <span class="tag">A guess from its terminal</span>}
      </p>
      {body}
      {!over && <LimitLifts alert={run.envelope.alerts.find((alert) => alert.id === request.id)} />}
      {!over && !stale && extras && <extras.OnCard place={place} />}
      {ask && kind?.Form && (
        <kind.Form
          ask={ask}
          draft={over ? undefined : draft}
          choice={outcome?.type === "answered" ? outcome.choice : undefined}
          onDraft={isOurs && !masked ? onDraft : undefined}
        />
      )}
      {answerable && masked && (
        <Note icon="lock">Part of this is hidden as a secret. Reveal the exact text to go ahead.</Note>
      )}
      {isOurs && revealed?.of === request.ask && <revealed.View masked={revealed.of} exact={revealed.text} />}
      {isOurs && (place.changed || hasNewSecret) && (
        <Note tone="warn">
          <b>This has changed since it was first shown.</b> Read it again before you answer.
        </Note>
      )}
      {isOurs && (
        <Actions
          {...{ run, request, ask, answering, shown, draft, onDraft, stale, waiting, problem }}
          onReveal={masked ? reveal : undefined}
          onChoose={choose}
        />
      )}
      {!over && !isOurs && stale && <Note icon="away">{stale}</Note>}
      {!over && !isOurs && !stale && !canRetry && (
        <Note icon="terminal">
          {terminalOnly
            ? spelled(terminalOnly)
            : !answering
              ? "Only the terminal can deal with this."
              : grant
                ? "This device is a viewer, so it cannot answer."
                : "This host is another person's, so you cannot answer."}
        </Note>
      )}
      {!over && !isOurs && <Problem text={problem} />}
      {!over && extras && <extras.UnderCard place={place} />}
      <div role="status" class={over ? "verdict" : "unseen"}>
        {over && <Ending place={place} />}
      </div>
    </article>
  );
}

/** Why what a run's card says may no longer be so, or cannot be acted on. */
export function staleness(run: Run): string | undefined {
  const { status, fleet, forked, liveAt } = device();
  const view = fleet.hosts.get(run.host)?.view;
  if (status === "offline")
    return `Offline${liveAt ? ` since ${moment(liveAt)}` : ""}. This may have changed.`;
  if (forked || fleet.forkedFrom(run.host)) return "Answers are stopped, since the roster has forked.";
  if (view && !view.online)
    return `${memberName(run.host)} is out of contact since ${moment(view.since)}. This may have changed.`;
  return undefined;
}

/** The host's own words give this time in the host's zone. */
export function LimitLifts({ alert }: { alert?: Alert }): JSX.Element | null {
  const until = alert?.limit?.until;
  if (!until) return null;
  return (
    <p>
      <b>The limit lifts at {moment(until)}</b>, in this device's time zone.
    </p>
  );
}

export function Ending({ place }: { place: Place }): JSX.Element {
  const [outcome, attempt] = [outcomeOf(place), attempts.value[place.key]];
  if (outcome) {
    const settled = place.run.card.settled.find(({ request }) => request === place.request.id);
    const kind = settled?.kind ?? parseAsk(place.request.ask)?.type;
    const late = attempt?.state === "settled" && attempt.late;
    return <OutcomeLine settled={{ ...settled, outcome, kind }} late={late} fresh />;
  }
  return (
    <span class="outcome">
      <Icon name="dash" />
      No longer waiting
    </span>
  );
}

/** A card that loses its buttons keeps its size, so that the ones below it stay put. */
function useKeptHeight(card: { current: HTMLElement | null }, keep: boolean): void {
  const height = useRef(0);
  useLayoutEffect(() => {
    if (!card.current) return;
    card.current.style.minHeight = keep ? `${height.current}px` : "";
    if (keep) return;
    const observer = new ResizeObserver(() => (height.current = card.current?.offsetHeight ?? 0));
    observer.observe(card.current);
    return () => observer.disconnect();
  }, [keep]);
}
