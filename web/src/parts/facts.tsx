// A list of named values.
import type { JSX } from "preact";
import { visible } from "../model/visible.ts";

/** Names and their values, less those that have none. */
export function Facts(props: {
  facts: { [name: string]: string | false | null | undefined };
  panel?: boolean;
}): JSX.Element {
  return (
    <dl class={props.panel ? "panel padded facts" : "facts"}>
      {Object.entries(props.facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{visible(value)}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
