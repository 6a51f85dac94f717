// One run's page.
import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import type { Status } from "../client/device.ts";
import type { Run } from "../client/fleet.ts";
import { typedIn } from "../model/outcome.ts";
import { endWords, hasFailed, isCleared, lookOf, nameOf, stateWord } from "../model/runs.ts";
import { moment } from "../model/words.ts";
import { Note, Section } from "../parts/controls.tsx";
import { Icon, Shape } from "../parts/icon.tsx";
import { OutcomeLine } from "../parts/outcome.tsx";
import { RunList } from "../parts/run-row.tsx";
import { Age, Exact, Facts, spelled } from "../parts/text.tsx";
import { LimitLifts, RequestCard, staleness } from "../request/card.tsx";
import { Context } from "../request/context.tsx";
import { Formatted } from "../request/formatted.tsx";
import { queue } from "../shell/answers.ts";
import { route } from "../shell/route.ts";
import { device, markSeen } from "../shell/state.ts";
import type { Settled } from "../wire/index.ts";
import { RunSettings } from "./run-controls.tsx";
import { Background, Ticks } from "./run-live.tsx";
import { Steer } from "./steer.tsx";

const MISSING: Partial<Record<Status, string>> = {
  connecting: "Looking for that run…",
  live: "That run has left the list",
  offline: "That run cannot be fetched while offline",
};

export function Screen(): JSX.Element {
  const { fleet, status } = device();
  const run = fleet.runs.get(route.value.slice(1, 3).join("/"));
  useEffect(() => {
    if (run && (run.envelope.state === "idle" || hasFailed(run)) && !document.hidden) markSeen([run]);
  }, [run?.key, run?.envelope.since, run && hasFailed(run), status]);
  return (
    <div class="page wide">
      <a class="button quiet back" href="#/">
        <Icon name="back" /> Fleet
      </a>
      {run ? <RunPage key={run.key} run={run} /> : <h1>{MISSING[status]}</h1>}
    </div>
  );
}

function RunPage({ run }: { run: Run }): JSX.Element {
  const { card, envelope, live } = run;
  const { fleet, status } = device();
  const ended = envelope.state === "done";
  const end = endWords(run);
  const stale = ended ? undefined : staleness(run);
  const cards = queue.value.cards.filter((place) => place.run.key === run.key);
  const children = [...fleet.runs.values()].filter(
    (other) => other.host === run.host && other.envelope.parent === run.id,
  );
  const parent = fleet.runs.get(`${run.host}/${envelope.parent}`);
  return (
    <>
      <header class="run-head">
        <h1>{spelled(nameOf(run))}</h1>
        <p>
          <Shape look={stale ? "away" : lookOf(run)} />
          <span>
            <b class={stale ? "" : lookOf(run)}>{stateWord(run)}</b>
            {ended ? " " : " for "}
            <Age since={envelope.since} />
            {ended && " ago"}
            {end && ` · ${end}`}
            {envelope.state === "idle" && envelope.busy && " · working in the background"}
            {isCleared(run) && " · cleared"}
          </span>
        </p>
      </header>
      <div class="columns">
        <div>
          {stale && status !== "offline" && cards.length === 0 && (
            <Note icon="away" tone="warn">
              {stale}
            </Note>
          )}
          {card.trouble && (
            <Note tone={hasFailed(run) ? "bad" : "warn"}>
              <span class="prose">{spelled(card.trouble)}</span>
              {ended && <LimitLifts alert={envelope.alerts[0]} />}
            </Note>
          )}
          {cards.length > 0 && (
            <Section title="Needs you">
              <div class="stack">
                {cards.map((place) => (
                  <RequestCard key={place.key} place={place} />
                ))}
              </div>
            </Section>
          )}
          {live?.tool && (
            <Section title="Current tool" aside={<Age since={live.tool.since} />}>
              <div class="panel padded stack">
                <b>{spelled(live.tool.name)}</b>
                {live.tool.detail && <Exact text={live.tool.detail} />}
              </div>
            </Section>
          )}
          {card.last_message && (
            <Section title="Last message">
              <div class="panel padded">
                <Formatted text={card.last_message} />
                {!stale && !ended && (
                  <div class="links">
                    <Context run={run} label="Fetch the agent's latest words" />
                  </div>
                )}
              </div>
            </Section>
          )}
          <Steer run={run} isStale={stale !== undefined} />
          <Background run={run} />
          {live && <Ticks ticks={live.ticks} />}
          {children.length > 0 && (
            <Section title="Children">
              <RunList runs={children} omit="host" />
            </Section>
          )}
          {card.settled.length > 0 && (
            <Section title="Settled">
              <ul class="panel rows">
                {card.settled.toReversed().map((settled) => (
                  <SettledRow key={settled.request} settled={settled} />
                ))}
              </ul>
            </Section>
          )}
          {card.timeline.length > 0 && (
            <Section title="Timeline">
              <ol class="panel padded timeline">
                {card.timeline.toReversed().map(({ at, text }, index) => (
                  <li key={index}>
                    <span class="age">{moment(at)}</span>
                    <span>{spelled(text)}</span>
                  </li>
                ))}
              </ol>
            </Section>
          )}
        </div>
        <div>
          <About run={run} />
          {parent && (
            <Section title="Started by">
              <RunList runs={[parent]} omit="host" />
            </Section>
          )}
          <RunSettings run={run} />
        </div>
      </div>
    </>
  );
}

function SettledRow({ settled }: { settled: Settled }): JSX.Element {
  const { reason, answer } = typedIn(settled.outcome);
  return (
    <li class="row">
      <OutcomeLine settled={settled} />
      <span class="faint">
        {moment(settled.at)} · {spelled(settled.title)}
      </span>
      {(reason || answer) && <span class="prose">{spelled(reason || answer)}</span>}
    </li>
  );
}

function About({ run: { card, host } }: { run: Run }): JSX.Element {
  const facts = {
    Agent: card.agent,
    Project: card.project,
    Branch: card.branch,
    Host: device().fleet.nameOf(host),
    Folder: card.cwd,
    "Permission mode": card.mode,
    Started: moment(card.started),
  };
  return (
    <Section title="About">
      <Facts facts={facts} panel />
    </Section>
  );
}
