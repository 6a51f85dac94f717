// All that a run's card says, and what a device can set for it.

import type { ComponentChildren, JSX } from "preact";
import type { Run } from "../client/fleet.ts";
import { mayAnswer } from "../client/roster.ts";
import { typedIn } from "../model/outcome.ts";
import { moment } from "../model/words.ts";
import { Section } from "../parts/controls.tsx";
import { Facts } from "../parts/facts.tsx";
import { JobLinks } from "../parts/job.tsx";
import { OutcomeLine } from "../parts/outcome.tsx";
import { RunList } from "../parts/run-row.tsx";
import { Age, Exact, spelled } from "../parts/text.tsx";
import { Formatted } from "../request/formatted.tsx";
import { grantOn } from "../shell/scope.ts";
import { device } from "../shell/state.ts";
import type { Settled } from "../wire/index.ts";
import { Output } from "../work/output.tsx";
import { RunSettings } from "./run-controls.tsx";
import { Background, Ticks } from "./run-live.tsx";

/** `first` is what needs a person. */
export function Details({ run, first }: { run: Run; first: ComponentChildren }): JSX.Element {
  const { card, envelope, live } = run;
  const { fleet } = device();
  const mayRead = mayAnswer(grantOn(run));
  const children = [...fleet.runs.values()].filter(
    (other) => other.host === run.host && other.envelope.parent === run.id,
  );
  const parent = fleet.runs.get(`${run.host}/${envelope.parent}`);
  return (
    <div class="columns">
      <div>
        {first}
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
            </div>
          </Section>
        )}
        {card.has_output && mayRead && (
          <Section title="Output">
            <Output run={run} />
          </Section>
        )}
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
    Host: device().fleet.whoIs(host),
    Folder: card.cwd,
    "Permission mode": card.mode,
    Started: moment(card.started),
    "Started by": card.launch && device().fleet.whoIs(card.launch.device, card.started),
  };
  return (
    <Section title="About">
      <div class="stack">
        <Facts facts={facts} panel />
        {card.job && (
          <div class="links">
            <JobLinks job={card.job} />
          </div>
        )}
        {card.launch && !card.exit && (
          <p class="caption">
            To take over at its host: <code>{spelled(card.launch.attach)}</code>
          </p>
        )}
      </div>
    </Section>
  );
}
