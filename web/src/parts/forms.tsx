// Forms and the sheet that holds one. The first load needs none.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useId, useRef } from "preact/hooks";
import { Icon } from "./icon.tsx";

interface Children {
  children?: ComponentChildren;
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
  // Spelled so, it is set as an attribute. The property `autocorrect` is a boolean, which "off" would turn on.
  const uncorrected = literal && { spellcheck: false, autocapitalize: "none" as const, autoCorrect: "off" };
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
