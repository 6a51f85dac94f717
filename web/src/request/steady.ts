// A tap must land on the card that the eye read. A card that has just appeared, moved or changed takes none.
import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** Longer than a double tap, and shorter than reading a command. */
const SETTLE_MS = 450;
const SHIFT_PX = 8;

export function useSteady(card: RefObject<HTMLElement | null>, content: unknown): boolean {
  const [steadyFor, setSteadyFor] = useState<unknown>();
  const check = useRef(() => {});
  useLayoutEffect(() => {
    let top = Number.NEGATIVE_INFINITY;
    let timer: ReturnType<typeof setTimeout> | undefined;
    check.current = () => {
      const now = card.current?.offsetTop ?? 0;
      if (Math.abs(now - top) < SHIFT_PX) return;
      top = now;
      setSteadyFor(undefined);
      clearTimeout(timer);
      timer = setTimeout(() => setSteadyFor(content), SETTLE_MS);
    };
    const observer = new ResizeObserver(check.current);
    for (const above of [document.body, card.current?.parentElement]) if (above) observer.observe(above);
    return () => {
      observer.disconnect();
      clearTimeout(timer);
    };
  }, [content]);
  useLayoutEffect(() => check.current());
  return steadyFor === content;
}
