// The few controls that every screen shares.
import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { visible } from "../model/visible.ts";
import { useGuard } from "./guard.tsx";
import { Icon, type IconName } from "./icon.tsx";
import { refuse } from "./steady.ts";

/** A keyboard on the screen takes at least this much of it. */
const KEYBOARD_PX = 120;

interface Children {
  children?: ComponentChildren;
}

export interface ButtonProps extends Children {
  onClick?(): unknown;
  kind?: "primary" | "plain" | "quiet" | "danger";
  /** A string says why, to whoever presses it. It stays in the tab order, so that focus is not lost while it waits. */
  disabled?: boolean | string;
  /** What it acts on, where that can change while its label does not. */
  about?: unknown;
  /** It only shows or hides something, so it takes a press at any time. */
  harmless?: boolean;
  shortcut?: string;
  submit?: boolean;
}

/** It takes a press only once it has been steady on the screen. */
export function Button(props: ButtonProps): JSX.Element {
  const { kind = "plain", disabled } = props;
  const guard = useGuard<HTMLButtonElement>(!props.harmless, props.about);
  const onClick = (event: MouseEvent) => {
    const button = event.currentTarget as HTMLElement;
    if (disabled) {
      event.preventDefault();
      if (typeof disabled === "string") refuse(button, disabled);
      return;
    }
    guard.dismiss();
    // A card's button may go, and the keys carry on from the card.
    if (!props.harmless) button.closest("article")?.focus({ preventScroll: true });
    props.onClick?.();
  };
  return (
    <>
      <button
        ref={guard.ref}
        type={props.submit ? "submit" : "button"}
        class={`button ${kind} ${disabled ? "disabled" : ""}`}
        aria-disabled={Boolean(disabled) || guard.settling || undefined}
        data-key={props.shortcut}
        onMouseDown={focusCardInstead}
        onClick={onClick}
      >
        {props.children}
      </button>
      {guard.refusal}
    </>
  );
}

/** A button that a refused or abandoned click left in focus would be pressed by the next space. */
function focusCardInstead(event: MouseEvent): void {
  const card = (event.currentTarget as HTMLElement).closest("article");
  if (!card) return;
  event.preventDefault();
  card.focus({ preventScroll: true });
}

interface TextBoxProps {
  label: string;
  placeholder?: string;
  value: string;
  onInput(value: string): void;
  /** Takes Enter from a keyboard that has Shift+Enter for a new line. */
  onEnter?(event: KeyboardEvent): void;
}

/** A field that grows with its text. */
export function TextBox({ label, placeholder = label, value, onInput, onEnter }: TextBoxProps): JSX.Element {
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => {
    if (!box.current) return;
    const { style, offsetHeight, clientHeight } = box.current;
    style.height = "";
    if (value) style.height = `${box.current.scrollHeight + offsetHeight - clientHeight}px`;
  }, [value]);
  const onKeyDown = (event: KeyboardEvent) => {
    const covered = visualViewport ? innerHeight - visualViewport.height * visualViewport.scale : 0;
    const isAlone = !event.shiftKey && !event.ctrlKey && !event.metaKey && !event.isComposing;
    if (!onEnter || event.key !== "Enter" || !isAlone || covered > KEYBOARD_PX) return;
    event.preventDefault();
    onEnter(event);
  };
  return (
    <textarea
      ref={box}
      class="growing"
      rows={1}
      aria-label={label}
      {...{ placeholder, value, onKeyDown }}
      onInput={(event) => onInput(event.currentTarget.value)}
    />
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
  // A toggle acts at once. A pick only fills in a form.
  const guard = useGuard<HTMLLabelElement>(Boolean(toggle));
  return (
    <>
      <label ref={guard.ref} class={toggle ? "toggle" : "option"}>
        <input
          {...kind}
          checked={checked}
          aria-disabled={guard.settling || undefined}
          onChange={(event) => onChange(event.currentTarget.checked)}
        />
        <span>
          {label}
          {hint && <small>{hint}</small>}
        </span>
      </label>
      {guard.refusal}
    </>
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
