// A plan that waits for approval, and the mode in which the agent then goes on.
import type { JSX } from "preact";
import { useId, useState } from "preact/hooks";
import { Button, Option } from "../../parts/controls.tsx";
import { Exact, spelled } from "../../parts/text.tsx";
import type { Draft } from "../draft.ts";
import { Extra } from "../extra.tsx";
import { Formatted } from "../formatted.tsx";
import type { AskOf, RequestKind } from "../kind.ts";

type Plan = AskOf<"plan">;

export const plan: RequestKind<Plan> = {
  wants: () => "Review a plan",
  View: PlanView,
  answering: {
    consentLabel: "Approve",
    denyLabel: "Send back",
    reasonName: "Note",
    reasonLabel: "Note, if you send it back",
    consent(ask, draft, hasReason) {
      const caveat = hasReason
        ? "The agent gets a note only with Send back. Clear it to approve."
        : undefined;
      return { consent: caveat ?? { type: "approve", mode: modeOf(ask, draft) }, caveat };
    },
    Options: Modes,
  },
};

const modeOf = (ask: Plan, draft: Draft): string | null => draft.mode ?? ask.modes[0]?.id ?? null;

function PlanView({ ask: { markdown, extra } }: { ask: Plan }): JSX.Element {
  const [source, setSource] = useState(false);
  return (
    <>
      {source ? (
        <Exact text={markdown} />
      ) : (
        <div class="plan">
          <Formatted text={markdown} />
        </div>
      )}
      <div class="links">
        <Button kind="quiet" harmless onClick={() => setSource(!source)}>
          {source ? "Show formatted" : "Show source"}
        </Button>
      </div>
      <Extra text={extra} />
    </>
  );
}

function Modes(props: {
  ask: Plan;
  draft: Draft;
  onDraft(change: Partial<Draft>): void;
}): JSX.Element | null {
  const { ask, draft, onDraft } = props;
  const id = useId();
  if (ask.modes.length === 0) return null;
  return (
    <fieldset class="question">
      <legend>
        <small>Once approved, go on in this mode</small>
      </legend>
      {ask.modes.map((mode) => (
        <Option
          key={mode.id}
          group={id}
          label={spelled(mode.label)}
          checked={mode.id === modeOf(ask, draft)}
          onChange={() => onDraft({ mode: mode.id })}
        />
      ))}
    </fieldset>
  );
}
