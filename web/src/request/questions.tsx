// An agent's questions, as a form.
import type { JSX } from "preact";
import { useId } from "preact/hooks";
import { Option, TextBox } from "../parts/controls.tsx";
import { spelled } from "../parts/text.tsx";
import type { Choice, Question } from "../wire/index.ts";

export interface Reply {
  picked: number[];
  typed: string;
}

const EMPTY: Reply = { picked: [], typed: "" };

/** What an answer picked and typed, to show it again. */
export const repliesOf = (questions: Question[], choice: Choice | undefined): Reply[] =>
  questions.map(({ options }, at) => {
    const given = (choice?.type === "reply" && choice.answers[at]) || [];
    return {
      typed: given.filter((one) => !options.some(({ label }) => label === one)).join(", "),
      picked: options.flatMap(({ label }, option) => (given.includes(label) ? option : [])),
    };
  });

interface Props {
  questions: Question[];
  replies: Reply[];
  onChange(replies: Reply[]): void;
  readOnly: boolean;
}

export function Questions({ questions, replies, onChange, readOnly }: Props): JSX.Element {
  const id = useId();
  return (
    <>
      {questions.map(({ text, header, options, multiple, free_text }, at) => {
        const { picked, typed } = replies[at] ?? EMPTY;
        const set = (reply: Reply) =>
          onChange(questions.map((_, other) => (other === at ? reply : (replies[other] ?? EMPTY))));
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
