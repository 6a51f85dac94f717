// What became of each page to this device.

import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import { runKey } from "../client/fleet.ts";
import { hasFailed, nameOf } from "../model/runs.ts";
import { visible } from "../model/visible.ts";
import { moment } from "../model/words.ts";
import { Section } from "../parts/controls.tsx";
import { Icon, type IconName } from "../parts/icon.tsx";
import { isOurs } from "../shell/scope.ts";
import { device, memberName } from "../shell/state.ts";
import type { Cause, Fate, Hold, PageView } from "../wire/index.ts";

const PAGES_SHOWN = 10;

const HOLDS: Record<Hold, string> = {
  grace: "a moment, in case it is answered",
  at_desk: "someone is at the desk",
  looking: "someone is looking at the app",
  quiet_hours: "quiet hours",
  muted: "muted",
  others_turn: "it is with that host's person",
  unsubscribed: "notifications are off",
  unconfirmed: "its host has yet to confirm that it still waits",
  retry: "the push service asked for another try",
};

const LOOKS: Record<Fate["type"], [IconName, tone: string]> = {
  held: ["history", ""],
  accepted: ["history", ""],
  received: ["check", "yes"],
  dropped: ["dash", ""],
  covered: ["dash", ""],
  failed: ["cross", "no"],
};

function fateWords(fate: Fate): string {
  switch (fate.type) {
    case "held":
      return `Held${fate.until ? ` until ${moment(fate.until)}` : ""}: ${HOLDS[fate.why]}`;
    case "accepted":
      return "Accepted by the push service";
    case "received":
      return "Received by this device";
    case "dropped":
      return "Dropped: it was over before it was sent";
    case "covered":
      return "Not sent: an earlier page told of the same limit";
    case "failed":
      return `Failed: ${visible(fate.reason)}`;
  }
}

function causeWords(cause: Cause): string {
  switch (cause.type) {
    case "alert": {
      const run = device().fleet.runs.get(runKey(cause.host, cause.run));
      const ending = run && hasFailed(run) ? "failed" : "ended";
      return `${run ? visible(nameOf(run)) : "A run"} ${cause.reason === "done" ? ending : `was ${cause.reason}`}`;
    }
    case "silent":
      return `${memberName(cause.host)} went silent`;
    case "new_device":
      return `${memberName(cause.device)} joined`;
    case "link_expiring":
      return `The host link “${memberName(cause.invite)}” neared its expiry`;
    case "test":
      return "Test page";
  }
}

export function Pages(): JSX.Element | null {
  const self = device();
  useEffect(() => {
    self.api.call<PageView[]>("GET", "pages").then(
      (pages) => self.notePages(pages),
      () => {},
    );
  }, [self.status]);
  const isOthers = ({ cause, fate }: PageView) =>
    "host" in cause &&
    !isOurs(cause.host) &&
    (fate.type === "dropped" || (fate.type === "held" && !fate.until));
  const pages = [...self.pages.values()]
    .filter((page) => !isOthers(page))
    .sort((a, b) => b.created - a.created)
    .slice(0, PAGES_SHOWN);
  if (pages.length === 0) return null;
  return (
    <Section title="Recent pages">
      <ul class="panel rows">
        {pages.map(({ id, cause, created, fate }) => {
          const [icon, tone] = LOOKS[fate.type] ?? LOOKS.dropped;
          return (
            <li key={id} class="row">
              <span class="spread">
                <span>{causeWords(cause)}</span>
                <span class="age">{moment(created)}</span>
              </span>
              <span class={`outcome small ${tone}`}>
                <Icon name={icon} />
                {fateWords(fate)}
              </span>
            </li>
          );
        })}
      </ul>
    </Section>
  );
}
