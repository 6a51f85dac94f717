// A whole screen with no navigation, for a device that is not in a fleet.
import type { ComponentChildren, JSX } from "preact";

export function LonePage({ title, children }: { title: string; children: ComponentChildren }): JSX.Element {
  return (
    <main class="lone-page">
      <img src="icons/icon.svg" alt="" width="72" height="72" />
      <h1>{title}</h1>
      {children}
    </main>
  );
}
