// The queue: every open request, the answerable first and then the oldest, what else is amiss, and how the last few requests ended.

import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { doubts } from "../model/outlook.ts";
import type { Place } from "../model/queue.ts";
import { nameOf, pagesFor } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { count } from "../model/words.ts";
import { Button, Section, Segments } from "../parts/controls.tsx";
import { Icon, type IconName } from "../parts/icon.tsx";
import { RunList } from "../parts/run-row.tsx";
import { unsettleAll } from "../parts/steady.ts";
import { Ending, RequestCard } from "../request/card.tsx";
import { outcomeOf, queue } from "../shell/answers.ts";
import { route } from "../shell/route.ts";
import { isMine, isShown, isTeam, outlook, showsTeam, totals } from "../shell/scope.ts";
import { device, markSeen, prefer, preferences } from "../shell/state.ts";
import { useLater } from "./later.ts";

/** More than anyone reads before answering the first; the rest follow as these go. */
const CARDS_AT_ONCE = 25;
const LATELY_SHOWN = 5;
/** More than a finger slips as it taps. */
const SCROLLED_ON_PX = 24;

export function NeedsYou(): JSX.Element {
  const [limit, setLimit] = useState(CARDS_AT_ONCE);
  const wanted = useWantedCard();
  const own = queue.value.cards.filter(({ key, run }) => key === wanted || isMine(run));
  const cards = [...own, ...queue.value.cards.filter((place) => showsTeam.value && !own.includes(place))];
  const lately = queue.value.lately.filter(({ run }) => isShown(run));
  useHeldPlace(cards.map(({ key }) => key));
  const later = useLater();
  const draw = (place: Place) => <RequestCard key={place.key} place={place} extras={later} />;
  const items = later ? later.arrange(cards, draw, wanted) : cards.map(draw);
  const shown = items.filter(({ key }, at) => at < limit || key === wanted);
  const { stuck, failed } = outlook.value;
  const paged = failed.filter((run) => pagesFor(run, "done"));
  const rows = [...stuck, ...paged].sort((a, b) => a.envelope.since - b.envelope.since);
  const { waiting } = totals.value;
  const withLines = rows.filter(({ card }) => card.last_lines).slice(0, LATELY_SHOWN);
  const others = rows.filter((run) => !withLines.includes(run));
  return (
    <div class="needs-you">
      {isTeam.value && (
        <Segments
          label="Whose runs"
          options={[
            ["mine", "Mine"],
            ["team", "Team"],
          ]}
          value={preferences.value.view}
          onChange={(view) => prefer({ view })}
        />
      )}
      <Section
        title={<>Needs you {waiting > 0 && <span class="count">{waiting}</span>}</>}
        aside={failed.length > 0 && <span class="tag bad">{failed.length} failed</span>}
      >
        <div class="stack">
          {shown}
          {items.length > shown.length && (
            <Button harmless onClick={() => setLimit(limit + CARDS_AT_ONCE)}>
              Show more ({items.length - shown.length} left)
            </Button>
          )}
          {others.length > 0 && <RunList runs={others} />}
          {withLines.map((run) => (
            <div key={run.key} class="stack">
              <RunList runs={[run]} />
              {later && <later.LastLines run={run} />}
            </div>
          ))}
          {cards.length + rows.length === 0 && <EmptyQueue />}
          {failed.length > 0 && (
            <div class="links centred">
              <Button kind="quiet" onClick={() => markSeen(failed)}>
                Mark {count(failed.length, "failure")} seen
              </Button>
            </div>
          )}
          {later && <later.Concerns />}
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
  const detail = working
    ? `${count(working, "agent is", "agents are")} at work.`
    : isTeam.value
      ? "No agent is waiting for you."
      : "No agent is waiting.";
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
    // The tap on the notification may have been the first of two.
    unsettleAll();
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
 * The card last touched holds its place on the screen as others come and go. When it goes after this device's own
 * answer, the next one takes that place, but not the focus: one key too many must answer nothing. Whoever has
 * scrolled on since is already reading the next one, which then stays where it is.
 */
function useHeldPlace(keys: string[]): void {
  const touched = useRef("");
  const pressedTop = useRef(0);
  const before = useRef(keys);
  useEffect(() => {
    const note = ({ target }: Event) => {
      touched.current = (target as HTMLElement).closest?.("article")?.id ?? "";
    };
    const notePress = () => (pressedTop.current = boxOf(touched.current)?.top ?? 0);
    for (const type of ["focusin", "pointerdown"]) addEventListener(type, note);
    addEventListener("click", notePress);
    return () => {
      for (const type of ["focusin", "pointerdown"]) removeEventListener(type, note);
      removeEventListener("click", notePress);
    };
  }, []);
  const order = keys.join();
  // Measured while drawing, since the card may be gone by the time of any effect.
  const was = order === before.current.join() ? undefined : boxOf(touched.current);
  const later = before.current.slice(before.current.indexOf(touched.current));
  const nextKey = later.find((key) => keys.includes(key)) ?? "";
  const nextWas = was && boxOf(nextKey);
  useLayoutEffect(() => {
    before.current = keys;
    if (!was || was.bottom < 0 || was.top > innerHeight) return;
    const stays = boxOf(touched.current);
    if (stays) return scrollBy(0, stays.top - was.top);
    const gone = queue.peek().lately.find(({ key }) => key === touched.current);
    const outcome = gone && outcomeOf(gone);
    if (outcome?.type !== "answered" || outcome.device !== device().id) return;
    const next = boxOf(nextKey);
    if (next && nextWas && pressedTop.current - was.top > SCROLLED_ON_PX)
      return scrollBy(0, next.top - nextWas.top);
    const top = Number.parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop);
    if (next) scrollBy(0, next.top - Math.max(was.top, top));
    else if (keys.length === 0) scrollTo(0, 0);
  }, [order]);
}

const boxOf = (key: string): DOMRect | undefined => document.getElementById(key)?.getBoundingClientRect();
