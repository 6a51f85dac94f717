// The few controls that every screen shares.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useId, useRef } from "preact/hooks";
import { visible } from "../model/visible.ts";
import { Icon, type IconName } from "./icon.tsx";

interface Children {
  children?: ComponentChildren;
}

export interface ButtonProps extends Children {
  onClick?(): unknown;
  kind?: "primary" | "plain" | "quiet" | "danger";
  /** It stays in the tab order, so that focus is not lost while it waits. */
  disabled?: boolean;
  shortcut?: string;
  submit?: boolean;
}

export function Button({
  onClick,
  kind = "plain",
  disabled,
  shortcut,
  submit,
  children,
}: ButtonProps): JSX.Element {
  return (
    <button
      type={submit ? "submit" : "button"}
      class={`button ${kind}`}
      aria-disabled={disabled || undefined}
      data-key={shortcut}
      onClick={(event) => (disabled ? event.preventDefault() : onClick?.())}
    >
      {children}
    </button>
  );
}

export function Form({ onSubmit, children }: Children & { onSubmit(): unknown }): JSX.Element {
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
    >
      {children}
    </form>
  );
}

interface FieldProps {
  label: string;
  value: string;
  onInput(value: string): void;
  placeholder?: string;
  maxLength?: number;
  autofocus?: boolean;
  /** For links and keys, which no keyboard should correct or remember. */
  literal?: boolean;
}

export function Field({ label, onInput, literal, ...rest }: FieldProps): JSX.Element {
  const uncorrected = literal && { spellcheck: false, autocapitalize: "none" as const, autocorrect: "off" };
  return (
    <label class="field">
      <span>{label}</span>
      <input
        autocomplete="off"
        {...uncorrected}
        {...rest}
        onInput={(event) => onInput(event.currentTarget.value)}
      />
    </label>
  );
}

interface ChoiceProps {
  label: ComponentChildren;
  hint?: ComponentChildren;
  checked: boolean;
  onChange(checked: boolean): unknown;
  /** Makes it a radio button of that group. */
  group?: string;
  toggle?: boolean;
}

export function Option({ label, hint, checked, onChange, group, toggle }: ChoiceProps): JSX.Element {
  const kind = group ? { type: "radio" as const, name: group } : { type: "checkbox" as const };
  return (
    <label class={toggle ? "toggle" : "option"}>
      <input {...kind} checked={checked} onChange={(event) => onChange(event.currentTarget.checked)} />
      <span>
        {label}
        {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

interface SegmentsProps<T> {
  label: string;
  options: [T, string][];
  value: T;
  onChange(value: NoInfer<T>): void;
}

export function Segments<T extends string>({
  label,
  options,
  value,
  onChange,
}: SegmentsProps<T>): JSX.Element {
  return (
    <fieldset class="segments" aria-label={label}>
      {options.map(([option, words]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {words}
        </button>
      ))}
    </fieldset>
  );
}

export function Note({
  icon = "alert",
  tone = "",
  children,
}: Children & { icon?: IconName; tone?: string }): JSX.Element {
  return (
    <div class={`note ${tone}`} role={tone === "bad" ? "alert" : undefined}>
      <Icon name={icon} />
      <div>{children}</div>
    </div>
  );
}

export function Problem({ text }: { text?: string }): JSX.Element | null {
  if (!text) return null;
  return <Note tone="bad">{withCode(text)}</Note>;
}

/** A line in which commands stand between backticks. */
export function withCode(text: string): ComponentChildren {
  const parts = visible(text).split(/`([^`]+)`/);
  return parts.map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));
}

export function Section({
  title,
  aside,
  children,
}: Children & { title: ComponentChildren; aside?: ComponentChildren }): JSX.Element {
  return (
    <section class="section">
      <div class="section-head">
        <h2>{title}</h2>
        {aside}
      </div>
      {children}
    </section>
  );
}

export function Sheet({
  title,
  onClose,
  children,
}: Children & { title: string; onClose(): void }): JSX.Element {
  const [dialog, id] = [useRef<HTMLDialogElement>(null), useId()];
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class="sheet" aria-labelledby={id} onClose={onClose}>
      <div class="section-head">
        <h2 id={id}>{title}</h2>
        <button type="button" class="button quiet" aria-label="Close" onClick={() => dialog.current?.close()}>
          <Icon name="cross" />
        </button>
      </div>
      <div class="stack">{children}</div>
    </dialog>
  );
}
