// Where the app is. Routes are fragments, so it works under any path and from any static server.
import { signal } from "@preact/signals";

export const route = signal<string[]>([]);
/** A link that was opened and not yet spent. It is a secret, so it lives only here. */
export const openedLink = signal<string | undefined>(undefined);

export const home = (): string => new URL(".", location.href).href;

export function go(path: string): void {
  location.hash = `#/${path}`;
}

export function followAddress(): void {
  const read = () => {
    if (location.hash.startsWith("#beckon-")) {
      openedLink.value = home() + location.hash;
      history.replaceState(null, "", location.pathname);
    }
    route.value = location.hash.split("/").slice(1).filter(Boolean);
  };
  addEventListener("hashchange", read);
  read();
}
