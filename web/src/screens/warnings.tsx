// Whenever Beckon cannot see or cannot deliver, it says so here.
import type { JSX } from "preact";
import { explain } from "../client/trouble.ts";
import { visible } from "../model/visible.ts";
import { moment } from "../model/words.ts";
import { Button, Note } from "../parts/controls.tsx";
import { pushing, turnOffPaging, turnOnPaging } from "../shell/paging.ts";
import { complain, device, memberName } from "../shell/state.ts";

export function Warnings(): JSX.Element {
  const self = device();
  const { status, trouble, liveAt, fleet } = self;
  const hosts = [...fleet.hosts.keys()].filter((host) => fleet.forkedFrom(host));
  return (
    <div class="warnings" role="status">
      {status === "offline" && trouble?.code === "removed" && (
        <Note icon="away" tone="warn">
          <b>The relay turns this device away.</b> It says that the device was removed, but has shown no
          proof, so the keys are kept. Check with an owner, or with <code>agent-bridge members</code> on a
          host.
        </Note>
      )}
      {status === "offline" && trouble?.code !== "removed" && (
        <Note icon="away" tone="warn">
          <b>Offline.</b> {trouble && visible(explain(trouble))}{" "}
          {liveAt && `This is how things stood at ${moment(liveAt)}.`}
        </Note>
      )}
      {(self.forked || hosts.length > 0) && (
        <Note tone="bad">
          <b>The roster has forked, so answers are stopped.</b>{" "}
          {self.forked ? "The relay" : hosts.map(memberName).join(", ")} and this device disagree about who is
          in the fleet. Answer at the terminal, and run <code>agent-bridge doctor</code> on a host.
        </Note>
      )}
    </div>
  );
}

export function pushingWords(): string {
  const now = pushing.value;
  switch (now.state) {
    case "on":
      return "This device is paged when an agent needs you.";
    case "checking":
      return "Checking…";
    case "unsupported":
      return "This browser cannot show notifications. On an iPhone or iPad, add Beckon to the Home Screen and pair it there.";
    case "blocked":
      return "Notifications are blocked. Allow them in the browser's settings for this site.";
    case "failed":
      return `Notifications could not be set up. ${visible(now.why)}`;
    default:
      return "Get a notification when an agent needs you.";
  }
}

export function TurnOn(): JSX.Element | null {
  if (!["unasked", "off", "failed"].includes(pushing.value.state)) return null;
  return (
    <Button kind="primary" onClick={() => turnOnPaging(device()).catch(complain)}>
      Turn on notifications
    </Button>
  );
}

export function PagingAdvice(): JSX.Element | null {
  const { status, audience } = device();
  const { state } = pushing.value;
  const nobody = audience?.pageable === 0;
  const amiss = nobody || ["unasked", "blocked", "failed"].includes(state);
  if (status !== "live" || state === "checking" || !amiss) return null;
  return (
    <Note icon="bell" tone={nobody ? "warn" : ""}>
      {nobody && <b>No device can be paged. </b>}
      {state !== "on" && pushingWords()}
      <TurnOn />
      {state === "blocked" && !nobody && (
        <Button onClick={() => turnOffPaging(device()).catch(complain)}>Do without them here</Button>
      )}
    </Note>
  );
}
