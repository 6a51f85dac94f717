// Text that others wrote, and times. Such text only ever becomes text nodes.
import { useComputed } from "@preact/signals";
import type { JSX } from "preact";
import { duration } from "../model/words.ts";
import { clock } from "../shell/state.ts";
import { spelled } from "./spelled.tsx";

export { spelled };

/** What will be run or written: whole, wrapped, and in the order of its bytes. */
export const Exact = ({ text }: { text: string }): JSX.Element => (
  <pre class="exact">{spelled(text, true)}</pre>
);

export const Age = ({ since }: { since: number }): JSX.Element => <Ticking key={since} since={since} />;

function Ticking({ since }: { since: number }): JSX.Element {
  return <span class="age">{useComputed(() => duration(clock.value - since))}</span>;
}
