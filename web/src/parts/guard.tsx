// Puts a control under the watch of `steady.ts`, and shows beside it why a press was not taken.
import type { JSX, RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { changeMeaning, watch } from "./steady.ts";

const REFUSAL_MS = 4000;
const GAP_PX = 6;

export interface Guard<T> {
  ref: RefObject<T | null>;
  /** It takes no press yet. */
  settling: boolean;
  /** To be placed right after the control. */
  refusal: JSX.Element | undefined;
  dismiss(): void;
}

/** A control means what its label says, about `about`. */
export function useGuard<T extends HTMLElement>(isGuarded: boolean, about?: unknown): Guard<T> {
  const ref = useRef<T>(null);
  const [settling, setSettling] = useState(isGuarded);
  const [refused, setRefused] = useState<{ why: string }>();
  useLayoutEffect(() => {
    if (!isGuarded || !ref.current) return;
    return watch({ element: ref.current, onSettling: setSettling, onRefusal: (why) => setRefused({ why }) });
  }, [isGuarded]);

  const meant = useRef<{ label?: string | null; about?: unknown }>({});
  useLayoutEffect(() => {
    const label = ref.current?.textContent;
    if (ref.current && (label !== meant.current.label || about !== meant.current.about))
      changeMeaning(ref.current);
    meant.current = { label, about };
  });

  useEffect(() => {
    if (!refused) return;
    const timer = setTimeout(setRefused, REFUSAL_MS, undefined);
    return () => clearTimeout(timer);
  }, [refused]);
  return {
    ref,
    settling: isGuarded && settling,
    refusal: refused && <Refusal why={refused.why} />,
    dismiss: () => setRefused(undefined),
  };
}

/** It floats by its control, so that saying it moves nothing, and stays on the screen if the control has left. */
function Refusal({ why }: { why: string }): JSX.Element {
  const ref = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => {
    let frame = 0;
    const follow = () => {
      if (ref.current) placeByControl(ref.current);
      frame = requestAnimationFrame(follow);
    };
    follow();
    return () => cancelAnimationFrame(frame);
  }, []);
  return (
    <span ref={ref} class="refusal" role="alert">
      {why}
    </span>
  );
}

function placeByControl(note: HTMLElement): void {
  const control = note.previousElementSibling?.getBoundingClientRect();
  if (!control) return;
  note.style.translate = "";
  const { x, y, width, height } = note.getBoundingClientRect();
  const within = (wanted: number, limit: number) => Math.max(GAP_PX, Math.min(wanted, limit - GAP_PX));
  const left = within(control.x + (control.width - width) / 2, innerWidth - width);
  const below = control.bottom + GAP_PX;
  const hidden = document.elementsFromPoint(left + width / 2, below + height - 1);
  const isRoomBelow =
    below + height < innerHeight && !hidden.some((one) => one.matches(".button:not(.quiet), label"));
  const top = within(isRoomBelow ? below : control.top - GAP_PX - height, innerHeight - height);
  note.style.translate = `${left - x}px ${top - y}px`;
}
