// The first screen: who needs you, whose turn it is, and then every run.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { isOwner, mayAnswer } from "../client/roster.ts";
import { grouped, isFinished, type Look, lookOf, matches, mostUrgent } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { count } from "../model/words.ts";
import { Button, Section, Segments } from "../parts/controls.tsx";
import { Icon, Shape } from "../parts/icon.tsx";
import { RunList } from "../parts/run-row.tsx";
import { complain, device, inContact, markSeen, prefer, preferences, runs, say } from "../shell/state.ts";
import { NeedsYou } from "./needs-you.tsx";
import { PagingAdvice } from "./warnings.tsx";

export function FleetScreen(): JSX.Element {
  return (
    <div class="fleet">
      <h1 class="unseen">Fleet</h1>
      <NeedsYou />
      <div class="all-runs">
        <PagingAdvice />
        <Runs />
      </div>
    </div>
  );
}

function Runs(): JSX.Element | null {
  const [query, setQuery] = useState("");
  const { fleet, grant, status } = device();
  const { groupBy, seen } = preferences.value;
  if (runs.value.length === 0) return status === "live" ? <NoRuns /> : null;

  const searching = query.trim() !== "";
  const unseen = (run: Run) => !searching && lookOf(run) === "idle" && seen[run.key] !== run.envelope.since;
  const yourTurn = runs.value.filter(unseen).sort((a, b) => a.envelope.since - b.envelope.since);
  const rest = runs.value.filter((run) =>
    searching ? matches(run, fleet.nameOf(run.host), query) : !unseen(run),
  );
  const groups = grouped(rest, (run) => (groupBy === "host" ? fleet.nameOf(run.host) : run.card.project));
  return (
    <>
      <div class="toolbar">
        <label class="search">
          <Icon name="search" />
          <input
            type="search"
            aria-label="Search runs"
            placeholder="Search"
            value={query}
            onInput={(event) => setQuery(event.currentTarget.value)}
          />
        </label>
        <Segments
          label="Group by"
          options={[
            ["project", "Project"],
            ["host", "Host"],
          ]}
          value={groupBy}
          onChange={(by) => prefer({ groupBy: by })}
        />
      </div>
      {yourTurn.length > 0 && (
        <Section
          title="Your turn"
          aside={
            <Button kind="quiet" onClick={() => markSeen(yourTurn)}>
              Mark all seen
            </Button>
          }
        >
          <RunList runs={yourTurn} />
        </Section>
      )}
      {groups.map(({ name, runs }) => (
        <Section key={name} title={visible(name || "No project")} aside={status === "live" && badge(runs)}>
          <RunList runs={runs} omit={groupBy} />
        </Section>
      ))}
      {searching && groups.length === 0 && (
        <p class="empty" role="status">
          No run matches “{query.trim()}”.
        </p>
      )}
      {!searching && mayAnswer(grant) && (
        <div class="links centred">
          <Button kind="quiet" disabled={status !== "live"} onClick={() => clearFinished().catch(complain)}>
            Clear finished
          </Button>
        </div>
      )}
    </>
  );
}

const BADGES: Partial<Record<Look | "away", [tone: string, words: string]>> = {
  blocked: ["warn", "waiting"],
  working: ["info", "working"],
  away: ["", "out of contact"],
  failed: ["bad", "failed"],
};

function badge(group: Run[]): JSX.Element {
  const [look, many] = mostUrgent(group, inContact);
  const [tone, words] = BADGES[look] ?? ["", look];
  return (
    <span class={`tag ${tone}`}>
      <Shape look={look} />
      {many} {words}
    </span>
  );
}

async function clearFinished(): Promise<void> {
  const finished = runs.value.filter(isFinished);
  const skipped = runs.value.length - finished.length;
  for (const run of finished) await device().mark(run, { cleared: run.envelope.since });
  const spared = skipped
    ? ` Skipped ${skipped}: failed, waiting, working, locked or with background work.`
    : "";
  say(`Cleared ${count(finished.length, "run")}.${spared}`);
}

function NoRuns(): JSX.Element {
  return (
    <Section title="No runs yet">
      <div class="panel padded stack">
        <p>On a host, add the hooks once. Then start your agent as you always do, and it appears here.</p>
        <pre class="exact">agent-bridge install{"\n"}claude</pre>
        {isOwner(device().grant) && (
          <a class="button plain" href="#/members">
            Add a host or a device
          </a>
        )}
      </div>
    </Section>
  );
}
