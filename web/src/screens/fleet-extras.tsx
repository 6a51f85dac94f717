// What the first screen loads on demand, in one piece: all that can wait until the cards and the runs show.
import type { JSX } from "preact";
import type { Run } from "../client/fleet.ts";
import { isOwner } from "../client/roster.ts";
import { isFinished } from "../model/runs.ts";
import { count } from "../model/words.ts";
import { Button, Section } from "../parts/controls.tsx";
import { useTask } from "../parts/hooks.ts";
import { isMine } from "../shell/scope.ts";
import { complain, device, runs, say } from "../shell/state.ts";

export { FleetActions } from "../inbox/actions.tsx";
export { OnCard, UnderCard } from "../inbox/on-cards.tsx";
export { arrange } from "../inbox/piles.tsx";
export { matches } from "../model/search.ts";
export { LastLines } from "../work/output.tsx";
export { Concerns } from "./concerns.tsx";
export { InstallAdvice } from "./install.tsx";

export function ClearFinished(): JSX.Element {
  const task = useTask();
  const clear = async () => {
    const { markRuns } = await import("../client/marks.ts");
    const all = runs.value.filter(isMine);
    // Another device may lock a run meanwhile, and it may go back to work.
    const change = (run: Run) => (isFinished(run) ? { cleared: run.envelope.since } : undefined);
    const cleared = await markRuns(device(), all, change);
    const skipped = all.length - cleared;
    const spared = ` Skipped ${skipped}: failed, waiting, working, locked or with background work.`;
    say(`Cleared ${count(cleared, "run")}.${skipped ? spared : ""}`);
  };
  return (
    <Button
      kind="quiet"
      disabled={task.busy || (device().status !== "live" && "Runs can be cleared only while connected.")}
      onClick={() => task.run(() => clear().catch(complain))}
    >
      {task.busy ? "Clearing…" : "Clear finished"}
    </Button>
  );
}

export function NoRuns(): JSX.Element {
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
