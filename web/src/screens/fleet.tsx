// The first screen: who needs you, whose turn it is, and then every run.
import { effect, signal } from "@preact/signals";
import type { JSX } from "preact";
import type { Run } from "../client/fleet.ts";
import { isOwner, mayAnswer } from "../client/roster.ts";
import { grouped, isFinished, type Look, lookOf, matches, mostUrgent } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { count } from "../model/words.ts";
import { Button, Section, Segments } from "../parts/controls.tsx";
import { Icon, Shape } from "../parts/icon.tsx";
import { RunList } from "../parts/run-row.tsx";
import { route } from "../shell/route.ts";
import { complain, device, inContact, markSeen, prefer, preferences, runs, say } from "../shell/state.ts";
import { InstallAdvice } from "./install.tsx";
import { NeedsYou } from "./needs-you.tsx";

/** It outlasts a look at one of its results. */
const search = signal("");
effect(() => {
  if (![undefined, "run"].includes(route.value[0])) search.value = "";
});

export function FleetScreen(): JSX.Element {
  return (
    <div class="fleet">
      <h1 class="unseen">Fleet</h1>
      <NeedsYou />
      <div class="all-runs">
        <InstallAdvice once />
        <Runs />
      </div>
    </div>
  );
}

function Runs(): JSX.Element | null {
  const query = search.value;
  const { fleet, grant, status } = device();
  const { groupBy, seen } = preferences.value;
  if (runs.value.length === 0 && fleet.runs.size === 0) return status === "live" ? <NoRuns /> : null;

  const searching = query.trim() !== "";
  const unseen = (run: Run) => !searching && lookOf(run) === "idle" && seen[run.key] !== run.envelope.since;
  const yourTurn = runs.value.filter(unseen).sort((a, b) => a.envelope.since - b.envelope.since);
  const rest = searching
    ? [...fleet.runs.values()].filter((run) => matches(run, fleet.nameOf(run.host), query))
    : runs.value.filter((run) => !unseen(run));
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
            onInput={(event) => (search.value = event.currentTarget.value)}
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
      {searching && (
        <div class="links centred">
          <Button kind="quiet" onClick={() => (search.value = "")}>
            Show all runs
          </Button>
        </div>
      )}
      {!searching && runs.value.length === 0 && <p class="empty">Every run is cleared. Search finds them.</p>}
      {!searching && runs.value.length > 0 && mayAnswer(grant) && (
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
        <p>On a host, add the hooks once:</p>
        <pre class="exact">agent-bridge install</pre>
        <p>Then start your agent, and it appears here. For a first prompt, ask this to create a file:</p>
        <pre class="exact">claude --permission-mode manual</pre>
        {isOwner(device().grant) && (
          <a class="button plain" href="#/members">
            Add a host or a device
          </a>
        )}
      </div>
    </Section>
  );
}
