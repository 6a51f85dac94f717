// The part of a tool's input that has no place of its own. All of an input is shown, always.
import type { JSX } from "preact";
import { Exact } from "../parts/text.tsx";

export function Extra({ text }: { text: string | null }): JSX.Element | null {
  if (!text) return null;
  return (
    <>
      <p class="caption">Also in the input</p>
      <Exact text={text} />
    </>
  );
}
