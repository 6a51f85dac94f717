// The buttons of a request that can be answered now.
import type { JSX } from "preact";
import { useId, useState } from "preact/hooks";
import type { Run } from "../client/fleet.ts";
import { Button, Option, Problem } from "../parts/controls.tsx";
import { spelled } from "../parts/text.tsx";
import type { Ask, Choice, Request } from "../wire/index.ts";
import { Context } from "./context.tsx";
import type { Draft } from "./draft.ts";
import { answersOf } from "./questions.tsx";

interface Props {
  run: Run;
  request: Request;
  ask: Exclude<Ask, { type: "notice" }>;
  draft: Draft;
  onDraft(change: Partial<Draft>): void;
  disabled: boolean;
  /** Why the last answer was not taken. */
  problem?: string;
  /** Given while part of the input is still masked. */
  onReveal?(): void;
  onChoose(choice: Choice): void;
}

export function Actions({
  run,
  request,
  ask,
  draft,
  onDraft,
  disabled,
  problem,
  onReveal,
  onChoose,
}: Props): JSX.Element {
  const { reason } = draft;
  // A question's reason is under More choices, and must not be sent unseen.
  const [more, setMore] = useState(ask.type === "questions" && reason !== "");
  const mode = ask.type === "plan" ? (draft.mode ?? ask.modes[0]?.id ?? null) : null;
  const answers = ask.type === "questions" ? answersOf(ask.questions, draft.replies) : undefined;
  const id = useId();
  const showsReason = more || ask.type !== "questions";
  const deny = (end_turn: boolean) =>
    onChoose({ type: "deny", reason: showsReason ? reason.trim() : "", end_turn });
  const [yes, consent]: [string, Choice | undefined] =
    ask.type === "permission"
      ? ["Allow", { type: "allow", rule: null }]
      : ask.type === "plan"
        ? ["Approve", { type: "approve", mode }]
        : ["Send answer", answers && { type: "reply", answers }];
  const why = ask.type === "plan" ? "Note, if you send it back" : "Reason, if you deny (optional)";
  const reasonField = (
    <input
      class="reason"
      aria-label={why}
      placeholder={why}
      value={reason}
      enterKeyHint="send"
      onKeyDown={({ key, isComposing }) => {
        if (key === "Enter" && !isComposing && reason.trim() && !disabled) deny(false);
      }}
      onInput={(event) => onDraft({ reason: event.currentTarget.value })}
    />
  );
  return (
    <>
      {ask.type === "plan" && ask.modes.length > 0 && (
        <fieldset class="question">
          <legend>
            <small>Once approved, go on in this mode</small>
          </legend>
          {ask.modes.map((offer) => (
            <Option
              key={offer.id}
              group={id}
              label={spelled(offer.label)}
              checked={offer.id === mode}
              onChange={() => onDraft({ mode: offer.id })}
            />
          ))}
        </fieldset>
      )}
      {ask.type !== "questions" && reasonField}
      <div class="choices">
        <Button shortcut="d" disabled={disabled} onClick={() => deny(false)}>
          {ask.type === "plan" ? "Send back" : "Deny"}
        </Button>
        {onReveal ? (
          <Button key="reveal" kind="primary" disabled={disabled} onClick={onReveal}>
            Reveal
          </Button>
        ) : (
          <Button
            key="yes"
            kind="primary"
            shortcut="a"
            disabled={disabled || !consent}
            onClick={() => consent && onChoose(consent)}
          >
            {yes}
          </Button>
        )}
      </div>
      <Problem text={problem} />
      {request.hides_dialog && (
        <Button disabled={disabled} onClick={() => onChoose({ type: "terminal" })}>
          Leave it to the terminal
        </Button>
      )}
      <div class="links">
        <button type="button" class="button quiet more" aria-expanded={more} onClick={() => setMore(!more)}>
          More choices
        </button>
        <Context run={run} label="What the agent wrote" />
      </div>
      {more && (
        <div class="stack">
          {ask.type === "permission" &&
            ask.rules.map((rule, at) => (
              <Button
                key={at}
                disabled={disabled || !!onReveal}
                onClick={() => onChoose({ type: "allow", rule: at })}
              >
                <span class="rule">
                  {rule.changes_mode && <span class="tag warn">Changes the permission mode</span>}
                  <span>{spelled(rule.text, true)}</span>
                  <small>Allows this too. Saved in: {spelled(rule.saved_in, true)}</small>
                </span>
              </Button>
            ))}
          {ask.type === "questions" && reasonField}
          <Button kind="danger" disabled={disabled} onClick={() => deny(true)}>
            Deny and end the turn
          </Button>
        </div>
      )}
    </>
  );
}
