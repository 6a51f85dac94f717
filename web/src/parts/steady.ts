// A press must land on what the eye read. This watches where each control is on the screen, and refuses a press
// on one that has just appeared, moved, been uncovered or changed its meaning. It does not ask what moved it.

/** Longer than a double tap, and shorter than reading a command. */
const SETTLE_MS = 450;
/** Less than the gap between two buttons, so that a shift of this much puts no other one under a finger. */
const SHIFT_PX = 4;

const NOT_STEADY = "Not taken: too soon. Look, then press again.";
const MOVED_AWAY = "Not taken: the button moved as you pressed.";

export interface Control {
  element: HTMLElement;
  onSettling(settling: boolean): void;
  onRefusal(why: string): void;
}

/** A centre and a size on the glass, which zooming and the keyboard can move against the page. */
interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

interface Sighting {
  box: Box;
  /** Whole on the screen, with nothing over it. */
  inSight: boolean;
  /** All that places it, but for scrolling. */
  layout: string;
}

interface Watch extends Control {
  seen?: Sighting;
  /** Since when it has been as it is, where it is. */
  steadySince: number;
  /** Since when it has meant what it does, wherever it was. */
  meantSince: number;
  movedAt?: number;
  /** Where a finger may still be aiming for it. */
  left?: { box: Box; at: number };
}

const watches = new Map<Element, Watch>();
let isLookDue = false;
/** The press that the next click completes: a finger's or a mouse's, or a key's on the element in focus. */
let press: { at: number; x: number; y: number } | { at: number; focused: EventTarget | null } | undefined;

/** Guards a control until the function given back is called. */
export function watch(control: Control): () => void {
  const now = performance.now();
  watches.set(control.element, { ...control, steadySince: now, meantSince: now });
  lookSoon();
  return () => watches.delete(control.element);
}

export function changeMeaning(element: Element): void {
  const watched = watches.get(element);
  if (!watched) return;
  watched.meantSince = performance.now();
  unsettle(watched);
}

/** For when the whole screen is new to the eye, though nothing on it has moved. */
export function unsettleAll(): void {
  for (const { element } of watches.values()) changeMeaning(element);
}

/** Says, beside a control, why it was not pressed. */
export function refuse(element: Element, why: string): void {
  watches.get(element)?.onRefusal(why);
}

/** Presses a control for a key that was struck at this time. */
export function pressByKey(element: HTMLElement, at: number): void {
  press = { at, focused: element };
  element.click();
}

/** `lookingPast` selects what may lie over it all the same. */
export function isInSight(element: Element, lookingPast?: string): boolean {
  const { top, bottom, x, y, width, height } = element.getBoundingClientRect();
  if (top < 0 || bottom > innerHeight) return false;
  const layers = document.elementsFromPoint(x + width / 2, y + height / 2);
  return element.contains(layers.find((layer) => !lookingPast || !layer.matches(lookingPast)) ?? null);
}

export function guardPresses(): void {
  const early = { capture: true, passive: true };
  addEventListener("pointerdown", notePointer, early);
  addEventListener("keydown", noteKey, early);
  addEventListener("click", judge, { capture: true });
  // These only make the looks timely. Each click takes one more, so a move that none of them told of counts too.
  for (const type of ["scroll", "resize"]) {
    addEventListener(type, lookSoon, early);
    visualViewport?.addEventListener(type, lookSoon);
  }
  const anything = { subtree: true, childList: true, attributes: true, characterData: true };
  new MutationObserver(lookSoon).observe(document.body, anything);
  new ResizeObserver(lookSoon).observe(document.body);
  document.addEventListener("visibilitychange", unsettleAll);
}

function notePointer({ timeStamp, clientX, clientY, target }: PointerEvent): void {
  press = { at: timeStamp, ...onGlass(clientX, clientY) };
  look();
  const hit = watchOf(target);
  if (!hit || timeStamp - hit.steadySince >= SETTLE_MS) return;
  // Software that scrolls and presses for someone cannot read a refusal, but tries again if it finds that it missed.
  hit.element.style.pointerEvents = "none";
  // The press's own click must still find the button, even where no timer runs before it.
  const restore = () => hit.element.style.removeProperty("pointer-events");
  addEventListener("pointerdown", restore, { once: true });
  setTimeout(restore);
}

const watchOf = (target: EventTarget | null): Watch | undefined =>
  watches.get((target as Element).closest?.("button, label") as Element);

function noteKey({ key, timeStamp, target }: KeyboardEvent): void {
  press = key === "Enter" || key === " " ? { at: timeStamp, focused: target } : undefined;
}

function judge(event: MouseEvent): void {
  const last = press;
  press = undefined;
  look();
  // A click that assistive software makes has no press of its own.
  const pointer = last && "x" in last && event.detail > 0 ? last : undefined;
  const key = last && "focused" in last ? last : undefined;
  const hit = watchOf(event.target);
  if (!hit) {
    if (pointer) tellOfMiss(pointer);
    return;
  }
  // A key aims at no point. It presses what has the focus, or sends the form that was being typed in.
  const isByKey = key !== undefined && hit.element.contains(key.focused as Node);
  if (key && !isByKey && hit.element.matches("[type=submit]")) return;
  const age = isByKey ? key.at - hit.meantSince : (pointer?.at ?? event.timeStamp) - hit.steadySince;
  if (age >= SETTLE_MS) return;
  event.preventDefault();
  event.stopPropagation();
  hit.onRefusal(NOT_STEADY);
  // A finger that drums on one spot has not looked, however long it keeps on.
  if (isByKey) changeMeaning(hit.element);
  else unsettle(hit);
}

function tellOfMiss({ at, x, y }: { at: number; x: number; y: number }): void {
  for (const { left, onRefusal } of watches.values()) {
    if (!left || at - left.at >= SETTLE_MS) continue;
    const { box } = left;
    if (Math.abs(x - box.x) <= box.width / 2 && Math.abs(y - box.y) <= box.height / 2) onRefusal(MOVED_AWAY);
  }
}

function unsettle(watched: Watch): void {
  watched.steadySince = performance.now();
  watched.onSettling(true);
  lookSoon();
}

function lookSoon(): void {
  if (isLookDue) return;
  isLookDue = true;
  requestAnimationFrame(() => {
    isLookDue = false;
    look();
  });
}

function look(): void {
  const dialogs = document.querySelectorAll("dialog[open]").length;
  const page = [document.body.offsetHeight, innerWidth, visualViewport?.height, dialogs].join();
  for (const watched of watches.values()) {
    compare(watched, sight(watched.element, page));
    const settling = performance.now() - watched.steadySince < SETTLE_MS;
    watched.onSettling(settling);
    if (settling) lookSoon();
  }
}

function compare(watched: Watch, seen: Sighting): void {
  const before = watched.seen ?? seen;
  const moved = hasMoved(before.box, seen.box);
  // Small shifts add up, since the box is kept until it is left.
  watched.seen = moved ? seen : { ...seen, box: before.box };
  if (!moved && (before.inSight || !seen.inSight)) return;
  const now = performance.now();
  // Voice control jumps to the button that was named, and presses it at once. A scroll by hand has further
  // steps, which count. An agent's request must be read, so it has no such exception.
  const isFirstStep = !before.inSight || now - (watched.movedAt ?? 0) >= SETTLE_MS;
  const isJump = moved && isFirstStep && before.layout === seen.layout;
  if (moved) watched.movedAt = now;
  if (isJump && !watched.element.closest("article")) return;
  if (before.inSight && now - watched.steadySince >= SETTLE_MS) watched.left = { box: before.box, at: now };
  watched.steadySince = now;
}

const hasMoved = (from: Box, to: Box): boolean =>
  (["x", "y", "width", "height"] as const).some((side) => Math.abs(from[side] - to[side]) > SHIFT_PX);

function sight(element: HTMLElement, page: string): Sighting {
  const { x, y, width, height } = element.getBoundingClientRect();
  const scale = visualViewport?.scale ?? 1;
  // The laid-out size, since a button shrinks a little while it is held.
  const size = { width: element.offsetWidth * scale, height: element.offsetHeight * scale };
  return {
    box: { ...onGlass(x + width / 2, y + height / 2), ...size },
    inSight: isInSight(element),
    layout: `${page},${element.offsetTop}`,
  };
}

function onGlass(x: number, y: number): { x: number; y: number } {
  const { offsetLeft = 0, offsetTop = 0, scale = 1 } = visualViewport ?? {};
  return { x: (x - offsetLeft) * scale, y: (y - offsetTop) * scale };
}
