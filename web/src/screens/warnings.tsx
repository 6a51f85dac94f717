// Above every screen: why nothing that it shows may be current, or can be acted on.
import type { JSX } from "preact";
import { explain } from "../client/trouble.ts";
import { visible } from "../model/visible.ts";
import { moment } from "../model/words.ts";
import { Note } from "../parts/controls.tsx";
import { device, memberName } from "../shell/state.ts";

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
