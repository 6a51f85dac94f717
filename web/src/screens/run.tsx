// One run's page: its conversation, its changes and its details, over the bar that steers it.
import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import type { Status } from "../client/device.ts";
import type { Run } from "../client/fleet.ts";
import { mayAnswer } from "../client/roster.ts";
import { OnCard, UnderCard } from "../inbox/on-cards.tsx";
import { endWords, hasFailed, isCleared, lookOf, nameOf, stateWord } from "../model/runs.ts";
import { Note, Section, Segments } from "../parts/controls.tsx";
import { Icon, Shape } from "../parts/icon.tsx";
import { Age, spelled } from "../parts/text.tsx";
import { LimitLifts, RequestCard, staleness } from "../request/card.tsx";
import { Formatted } from "../request/formatted.tsx";
import { queue } from "../shell/answers.ts";
import { route } from "../shell/route.ts";
import { grantOn } from "../shell/scope.ts";
import { device, inContact, markSeen } from "../shell/state.ts";
import { Changes } from "../work/changes.tsx";
import { Composer } from "../work/composer.tsx";
import { Conversation } from "../work/conversation.tsx";
import { Details } from "./run-details.tsx";

const MISSING: Partial<Record<Status, string>> = {
  connecting: "Looking for that run…",
  live: "That run has left the list",
  offline: "That run cannot be fetched while offline",
};

const TABS: [string, string][] = [
  ["", "Conversation"],
  ["changes", "Changes"],
  ["details", "Details"],
];

export function Screen(): JSX.Element {
  const { fleet, status } = device();
  const run = fleet.runs.get(route.value.slice(1, 3).join("/"));
  useEffect(() => {
    if (run && (run.envelope.state === "idle" || hasFailed(run)) && !document.hidden) markSeen([run]);
  }, [run?.key, run?.envelope.since, run && hasFailed(run), status]);
  const canRead = run?.card.has_conversation && mayAnswer(grantOn(run));
  const isInDetail = !canRead || route.value[3] === "details";
  return (
    <div class={isInDetail ? "page wide" : "page reading"}>
      {run && canRead ? (
        <Work key={run.key} run={run} />
      ) : (
        <>
          <a class="button quiet back" href="#/">
            <Icon name="back" /> Fleet
          </a>
          <header class="run-head">{run ? <Heading run={run} /> : <h1>{MISSING[status]}</h1>}</header>
          {run && <Details key={run.key} run={run} first={<Needs run={run} />} />}
        </>
      )}
      {run && <Composer key={run.key} run={run} isStale={staleOf(run) !== undefined} />}
    </div>
  );
}

const staleOf = (run: Run): string | undefined =>
  run.envelope.state === "done" ? undefined : staleness(run);

function Work({ run }: { run: Run }): JSX.Element {
  const [, , , tab = "", subagent] = route.value;
  const here = `#/run/${run.key}`;
  const { last_message } = run.card;
  return (
    <>
      <div class="run-top">
        <header class="run-head">
          <a class="button quiet back" href={subagent ? here : "#/"} aria-label={subagent ? "Back" : "Fleet"}>
            <Icon name="back" />
          </a>
          <Heading run={run} />
        </header>
        {/* Back leaves the run, whichever tab it is at. */}
        <Segments
          label="Show"
          options={TABS}
          value={tab}
          onChange={(to) => location.replace(`${here}/${to}`)}
        />
      </div>
      {tab === "changes" && <Changes run={run} />}
      {tab === "details" && <Details run={run} first={<Needs run={run} />} />}
      {subagent && (
        <Section title="A subagent's conversation">
          <Conversation key={subagent} run={run} subagent={subagent} />
        </Section>
      )}
      {tab === "" && (
        <Conversation run={run}>
          {!inContact(run) && last_message && (
            <Section title="Last message">
              <div class="panel padded">
                <Formatted text={last_message} />
              </div>
            </Section>
          )}
          <Needs run={run} />
        </Conversation>
      )}
    </>
  );
}

function Heading({ run }: { run: Run }): JSX.Element {
  const { envelope } = run;
  const stale = staleOf(run);
  const ended = envelope.state === "done";
  const background = envelope.state === "idle" && envelope.busy && "working in the background";
  const more = [endWords(run), background, isCleared(run) && "cleared"].filter(Boolean);
  return (
    <>
      <h1>{spelled(nameOf(run))}</h1>
      <p>
        <Shape look={stale ? "away" : lookOf(run)} />
        <span>
          <b class={stale ? "" : lookOf(run)}>{stateWord(run)}</b>
          {ended ? " " : " for "}
          <Age since={envelope.since} />
          {ended && " ago"}
          {more.map((words) => ` · ${words}`)}
        </span>
      </p>
    </>
  );
}

/** What is amiss, and what it waits for. */
function Needs({ run }: { run: Run }): JSX.Element {
  const { card, envelope } = run;
  const stale = staleOf(run);
  const cards = queue.value.cards.filter((place) => place.run.key === run.key);
  return (
    <>
      {stale && device().status !== "offline" && cards.length === 0 && (
        <Note icon="away" tone="warn">
          {stale}
        </Note>
      )}
      {card.trouble && (
        <Note tone={hasFailed(run) ? "bad" : "warn"}>
          <span class="prose">{spelled(card.trouble)}</span>
          {envelope.state === "done" && <LimitLifts alert={envelope.alerts[0]} />}
        </Note>
      )}
      {cards.length > 0 && (
        <Section title="Needs you">
          <div class="stack">
            {cards.map((place) => (
              <RequestCard key={place.key} place={place} extras={{ OnCard, UnderCard }} />
            ))}
          </div>
        </Section>
      )}
    </>
  );
}
