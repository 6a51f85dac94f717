// The queue: every open request, oldest first, what else is amiss, and how the last few requests ended.
import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { doubts } from "../model/outlook.ts";
import { nameOf, pagesFor } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { count } from "../model/words.ts";
import { Button, Section } from "../parts/controls.tsx";
import { Icon, type IconName } from "../parts/icon.tsx";
import { RunList } from "../parts/run-row.tsx";
import { Ending, RequestCard } from "../request/card.tsx";
import { outcomeOf, queue } from "../shell/answers.ts";
import { route } from "../shell/route.ts";
import { device, markSeen, outlook, totals } from "../shell/state.ts";
import { Concerns } from "./concerns.tsx";

/** More than anyone reads before answering the first; the rest follow as these go. */
const CARDS_AT_ONCE = 25;
const LATELY_SHOWN = 5;

export function NeedsYou(): JSX.Element {
  const { cards, lately } = queue.value;
  const [limit, setLimit] = useState(CARDS_AT_ONCE);
  const wanted = useWantedCard();
  useFocusFollows(cards.map(({ key }) => key));
  const shown = cards.filter(({ key }, at) => at < limit || key === wanted);
  const { stuck, failed } = outlook.value;
  const paged = failed.filter((run) => pagesFor(run, "done"));
  const rows = [...stuck, ...paged].sort((a, b) => a.envelope.since - b.envelope.since);
  const total = cards.filter(({ closed }) => !closed).length + rows.length;
  return (
    <div class="needs-you">
      <Section title={<>Needs you {total > 0 && <span class="count">{total}</span>}</>}>
        <div class="stack">
          {shown.map((place) => (
            <RequestCard key={place.key} place={place} />
          ))}
          {cards.length > shown.length && (
            <Button onClick={() => setLimit(limit + CARDS_AT_ONCE)}>
              Show more ({cards.length - shown.length} left)
            </Button>
          )}
          {rows.length > 0 && <RunList runs={rows} />}
          {cards.length + rows.length === 0 && <EmptyQueue />}
          {failed.length > 0 && (
            <div class="links centred">
              <Button kind="quiet" onClick={() => markSeen(failed)}>
                Mark {count(failed.length, "failure")} seen
              </Button>
            </div>
          )}
          <Concerns />
        </div>
      </Section>
      {lately.length > 0 && (
        <Section title="Just now">
          <ul class="panel rows">
            {lately.slice(0, LATELY_SHOWN).map((place) => (
              <li key={place.key} class="row">
                <Ending place={place} />
                <span class="run-line faint">{visible(`${place.request.title} · ${nameOf(place.run)}`)}</span>
              </li>
            ))}
          </ul>
        </Section>
      )}
    </div>
  );
}

/** Calm is claimed only while it is known. */
function EmptyQueue(): JSX.Element {
  const { status } = device();
  if (status === "connecting")
    return <Verdict icon="history" title="Checking…" detail="Asking the relay what is new." />;
  if (status !== "live") {
    return (
      <Verdict
        icon="away"
        title="Cannot tell right now"
        detail="The relay is out of reach, so an agent may be waiting."
      />
    );
  }
  const reasons = doubts(outlook.value);
  if (reasons[0]) {
    return (
      <Verdict
        icon="alert"
        tone="amiss"
        title={reasons[0].title}
        detail={reasons.map(({ detail }) => detail).join(" ")}
      />
    );
  }
  const { working } = totals.value;
  const detail = working ? `${count(working, "agent is", "agents are")} at work.` : "No agent is waiting.";
  return <Verdict icon="check" tone="calm" title="All clear" detail={detail} />;
}

function Verdict(props: { icon: IconName; tone?: string; title: string; detail: string }): JSX.Element {
  return (
    <div class={`panel clear ${props.tone ?? ""}`}>
      <Icon name={props.icon} />
      <p>
        <b>{props.title}</b>
        <span class="faint">{props.detail}</span>
      </p>
    </div>
  );
}

/** The card that a notification leads to. If it is settled by now, its run's page says how. */
function useWantedCard(): string | undefined {
  const [screen, host, run, request] = route.value;
  const key = screen === "request" ? `${host}/${run}/${request}` : undefined;
  const { status, fleet } = device();
  const queued = queue.value.cards.some((place) => place.key === key);
  useEffect(() => {
    if (!key) return;
    const card = document.getElementById(key);
    card?.focus({ preventScroll: true });
    card?.scrollIntoView({ block: "start" });
    if (status !== "live") return;
    const open = fleet.runs.get(`${host}/${run}`)?.card.requests.some(({ id }) => id === request);
    if (!open) location.replace(`#/run/${host}/${run}`);
    else if (card) location.replace("#/");
  }, [key, queued, status]);
  const last = useRef(key);
  last.current = key ?? last.current;
  return last.current;
}

/**
 * When a card that this device answered goes, what takes its place gets the focus and is brought into view. After
 * anyone else's answer, the next key may still be meant for the card that has gone.
 */
function useFocusFollows(keys: string[]): void {
  const [last, before] = [useRef<string | undefined>(undefined), useRef(keys)];
  useEffect(() => {
    const note = ({ target }: Event) => {
      last.current = (target as HTMLElement).closest?.("article")?.id;
    };
    for (const type of ["focusin", "pointerdown"]) addEventListener(type, note);
    return () => {
      for (const type of ["focusin", "pointerdown"]) removeEventListener(type, note);
    };
  }, []);
  useEffect(() => {
    const at = before.current.indexOf(last.current ?? "");
    before.current = keys;
    if (at < 0 || keys.includes(last.current ?? "")) return;
    const next = document.getElementById(keys[at] ?? keys[0] ?? "");
    const gone = queue.peek().lately.find(({ key }) => key === last.current);
    const outcome = gone && outcomeOf(gone);
    if (outcome?.type !== "answered" || outcome.device !== device().id) return;
    next?.focus({ preventScroll: true });
    if (!next) scrollTo(0, 0);
    else if (next.getBoundingClientRect().top < 0) next.scrollIntoView({ block: "start" });
  }, [keys.join()]);
}
