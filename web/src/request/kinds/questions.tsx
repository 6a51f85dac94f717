// An agent's questions, as a form.
import type { JSX } from "preact";
import { useId } from "preact/hooks";
import { count } from "../../model/words.ts";
import { Option, TextBox } from "../../parts/controls.tsx";
import { spelled } from "../../parts/text.tsx";
import type { Choice, Question } from "../../wire/index.ts";
import type { Reply } from "../draft.ts";
import { type AskOf, DENIAL, type FormProps, type RequestKind, unsentReason } from "../kind.ts";
import { Lines, linesOf } from "../lines.tsx";

export const questions: RequestKind<AskOf<"questions">> = {
  wants: (ask) => (ask.questions.length > 1 ? count(ask.questions.length, "question") : "A question"),
  View: ({ ask }) => (ask.diff === undefined ? null : <Lines lines={linesOf(ask.diff, "")} isPatch />),
  Form,
  answering: {
    ...DENIAL,
    consentLabel: "Send answer",
    hidesReason: true,
    consent(ask, draft, hasReason) {
      const answers = ask.questions.map((question, at) => answersTo(question, draft.replies[at]));
      const missing = whatIsMissing(ask.questions, answers);
      return { consent: missing ?? { type: "reply", answers }, caveat: missing ?? unsentReason(hasReason) };
    },
  },
};

const EMPTY: Reply = { picked: [], typed: "" };

/** What an answer picked and typed, to show it again. */
const repliesOf = (questions: Question[], choice: Choice | undefined): Reply[] =>
  questions.map(({ options }, at) => {
    const given = (choice?.type === "reply" && choice.answers[at]) || [];
    return {
      typed: given.filter((one) => !options.some(({ label }) => label === one)).join(", "),
      picked: options.flatMap(({ label }, option) => (given.includes(label) ? option : [])),
    };
  });

function answersTo({ options }: Question, { picked, typed }: Reply = EMPTY): string[] {
  const labels = options.filter((_, option) => picked.includes(option)).map(({ label }) => label);
  return typed.trim() ? [...labels, typed.trim()] : labels;
}

function whatIsMissing(questions: Question[], answers: string[][]): string | undefined {
  const open = questions.flatMap(({ header }, at) =>
    answers[at]?.length ? [] : header || `question ${at + 1}`,
  );
  if (open.length === 0) return undefined;
  return questions.length === 1 ? "Answer the question first." : `Still to answer: ${open.join(", ")}.`;
}

function Form({ ask: { questions }, draft, choice, onDraft }: FormProps<AskOf<"questions">>): JSX.Element {
  const replies = draft?.replies ?? repliesOf(questions, choice);
  const readOnly = !onDraft;
  const id = useId();
  return (
    <>
      {questions.map(({ text, header, options, multiple, free_text }, at) => {
        const { picked, typed } = replies[at] ?? EMPTY;
        const set = (reply: Reply) =>
          onDraft?.({
            replies: questions.map((_, other) => (other === at ? reply : (replies[other] ?? EMPTY))),
          });
        const pick = (option: number, on: boolean) =>
          set(
            multiple
              ? { typed, picked: on ? [...picked, option] : picked.filter((other) => other !== option) }
              : { typed: "", picked: [option] },
          );
        return (
          <fieldset key={at} class="question" disabled={readOnly}>
            <legend>
              {(header || multiple) && (
                <small>{spelled([header, multiple && "choose any"].filter(Boolean).join(" · "))}</small>
              )}
              {spelled(text)}
            </legend>
            {options.map(({ label, description }, option) => (
              <Option
                key={option}
                group={multiple ? undefined : `${id}-${at}`}
                label={<span class="prose">{spelled(label)}</span>}
                hint={
                  description && (
                    <span class={description.includes("\n") ? "drawn" : ""}>{spelled(description)}</span>
                  )
                }
                checked={picked.includes(option)}
                onChange={(on) => pick(option, on)}
              />
            ))}
            {readOnly && typed && <p class="prose">Own answer: {spelled(typed)}</p>}
            {free_text && !readOnly && (
              <TextBox
                label="Your own answer"
                placeholder={options.length > 0 ? "Or type your own answer" : "Your answer"}
                value={typed}
                onInput={(typed) => set({ typed, picked: multiple ? picked : [] })}
              />
            )}
          </fieldset>
        );
      })}
    </>
  );
}
