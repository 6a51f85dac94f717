// A run's live part: its background work, and the watchdog's samples.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { mayAnswer } from "../client/roster.ts";
import { backgroundWords } from "../model/runs.ts";
import { bytes, duration, moment } from "../model/words.ts";
import { Button, Section } from "../parts/controls.tsx";
import { Age, spelled } from "../parts/text.tsx";
import { grantOn } from "../shell/scope.ts";
import type { PieceKind, Tick } from "../wire/index.ts";
import { Output } from "../work/output.tsx";

const MAX_PIECES_SHOWN = 8;
const KINDS: Record<PieceKind, string> = {
  shell: "Shell",
  subagent: "Subagent",
  monitor: "Monitor",
  other: "Other",
};

const described = (description: string | null) =>
  description === null ? (
    <span class="faint">details unavailable (count only)</span>
  ) : (
    <span>{spelled(description)}</span>
  );

export function Background({ run }: { run: Run }): JSX.Element | null {
  if (!run.live) return null;
  const { background_count, background, lately_ended } = run.live;
  const pieces = background.slice(0, MAX_PIECES_SHOWN);
  const unlisted = background_count - pieces.length;
  return (
    <>
      {background_count > 0 && (
        <Section title={`◔ ${backgroundWords(run)}`}>
          <ul class="panel rows">
            {pieces.map(({ kind, description, since, already_running, unverified, output }, at) => (
              <li key={output ?? at} class="row">
                {described(description)}
                <span class="faint">
                  {KINDS[kind]} · {already_running ? `seen since ${moment(since)}, ` : "started "}
                  <Age since={since} /> ago
                  {unverified && (
                    <>
                      {" "}
                      · <b class="stalled">unverified</b>: no sign of life for 30 minutes
                    </>
                  )}
                </span>
                <PieceOutput run={run} piece={output} />
              </li>
            ))}
            {unlisted > 0 && (
              <li class="row">
                {pieces.length > 0 ? <span class="faint">and {unlisted} more</span> : described(null)}
              </li>
            )}
          </ul>
        </Section>
      )}
      {lately_ended.length > 0 && (
        <Section title="Lately ended">
          <ul class="panel rows">
            {lately_ended.map(({ kind, description, at, evidence, output }, index) => (
              <li key={output ?? index} class="row">
                {described(description)}
                <span class="faint">
                  {KINDS[kind]} · <Age since={at} /> ago · {spelled(evidence)}
                </span>
                <PieceOutput run={run} piece={output} />
              </li>
            ))}
          </ul>
        </Section>
      )}
    </>
  );
}

function PieceOutput({ run, piece }: { run: Run; piece?: string }): JSX.Element | null {
  const [isOpen, setOpen] = useState(false);
  if (!piece || !mayAnswer(grantOn(run))) return null;
  return (
    <>
      <div class="links">
        <Button kind="quiet" harmless onClick={() => setOpen(!isOpen)}>
          {isOpen ? "Hide its output" : "Show its output"}
        </Button>
      </div>
      {isOpen && <Output run={run} piece={piece} />}
    </>
  );
}

export function Ticks({ ticks }: { ticks: Tick[] }): JSX.Element | null {
  const [first, last] = [ticks[0], ticks.at(-1)];
  if (!first || !last) return null;
  const most = ticks.reduce((max, { delta }) => Math.max(max, delta), 1);
  const summary = `${bytes(last.bytes)} in all, ${last.delta ? bytes(last.delta) : "nothing"} in the last sample`;
  return (
    <Section title="Progress" aside={<span class="age">Last {duration(last.at - first.at)}</span>}>
      <div class="panel padded stack">
        <div class="chart small" role="img" aria-label={`Output in each sample: ${summary}`}>
          {ticks.map(({ at, delta }) => (
            <i key={at} class={delta ? "" : "none"} style={{ height: `${Math.sqrt(delta / most) * 100}%` }} />
          ))}
        </div>
        <p class="caption">{summary}</p>
      </div>
    </Section>
  );
}
