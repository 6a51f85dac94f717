// How a request ended, as one line.
import type { JSX } from "preact";
import { consents, contradiction, outcomeWords, type Settlement } from "../model/outcome.ts";
import { visible } from "../model/visible.ts";
import { device } from "../shell/state.ts";
import { Icon, type IconName } from "./icon.tsx";

interface Props {
  settled: Settlement;
  /** This device's answer came after it. */
  late?: boolean;
  /** It was settled a moment ago, so the agent has had no time to act on it. */
  fresh?: boolean;
}

function lookOf(settled: Settlement): [IconName, tone: string] {
  if (contradiction(settled)) return ["alert", "surprise"];
  const consent = settled.kind === "notice" ? null : consents(settled.outcome);
  if (consent === null) return ["dash", ""];
  return consent ? ["check", "yes"] : ["cross", "no"];
}

export function OutcomeLine({ settled, late, fresh }: Props): JSX.Element {
  const [icon, tone] = lookOf(settled);
  const words = outcomeWords(settled, (id) =>
    id === device().id ? "this device" : device().fleet.whoIs(id, settled.at),
  );
  // A keyboard's answer is known only from what the agent did. A device's says nothing of that.
  const isUnknown = !fresh && !settled.sequel && settled.outcome.type === "answered";
  return (
    <span class={`outcome ${tone}`}>
      <Icon name={icon} />
      <span>
        {late && "Your answer came too late. "}
        {visible(words)}
        {isUnknown && <small> · outcome unknown</small>}
      </span>
    </span>
  );
}
