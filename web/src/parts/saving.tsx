// Controls for what the relay keeps: they say that a change is on its way, and why it did not arrive.
import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { explain } from "../client/trouble.ts";
import { complain } from "../shell/state.ts";
import { unreadWishes } from "../shell/wishes.ts";
import { Note, Option, Problem } from "./controls.tsx";

export interface Saving<T> {
  /** The last value that was asked for, until the relay has confirmed or refused it. */
  pending?: T;
  error?: string;
  /** The value that the error is about. */
  unconfirmed?: T;
  save(value: T): void;
}

export function useSaving<T>(write: (value: T) => Promise<unknown>): Saving<T> {
  const [state, setState] = useState<Omit<Saving<T>, "save">>({});
  const latest = useRef<Promise<unknown> | undefined>(undefined);
  useEffect(() => () => (latest.current = undefined), []);
  const save = (value: T) => {
    const writing = write(value);
    latest.current = writing;
    setState({ pending: value });
    writing.then(
      () => latest.current === writing && setState({}),
      // Whoever has moved on to another screen must still hear of it.
      (error) =>
        latest.current === writing
          ? setState({ error: explain(error), unconfirmed: value })
          : complain(error),
    );
  };
  return { ...state, save };
}

export const SAVING = "Saving…";

export function Unsaved({ error }: { error?: string }): JSX.Element | null {
  if (!error) return null;
  return (
    <div class="row">
      <Problem text={error} />
    </div>
  );
}

interface SwitchProps {
  label: string;
  hint?: string;
  /** What the relay has confirmed. The switch moves only when this does. */
  checked: boolean;
  onChange(on: boolean): Promise<unknown>;
}

export function SavedSwitch({ label, hint, checked, onChange }: SwitchProps): JSX.Element {
  const { pending, error, unconfirmed, save } = useSaving(onChange);
  // Beside the label, so that the rows below it stay where they are.
  const words = (
    <>
      {label}
      {pending !== undefined && <span class="faint"> · {SAVING}</span>}
    </>
  );
  return (
    <div>
      <Option toggle label={words} hint={hint} checked={checked} onChange={save} />
      {checked !== unconfirmed && <Unsaved error={error} />}
    </div>
  );
}

export function UnreadWishes(): JSX.Element | null {
  if (!unreadWishes.value) return null;
  return (
    <Note tone="warn">
      <b>This device's paging settings cannot be read now.</b> They are kept on the relay, and the app keeps
      trying. {unreadWishes.value}
    </Note>
  );
}
