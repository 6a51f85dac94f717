// The browser's offer to install the app. Chrome takes notifications away from a site that is seldom opened, but
// not from an installed app.
import { signal } from "@preact/signals";

type InstallPrompt = Event & { prompt(): Promise<unknown> };

export const installPrompt = signal<InstallPrompt | undefined>(undefined);
export const isInstalled = signal(
  Boolean((navigator as { standalone?: boolean }).standalone) ||
    matchMedia("(display-mode: standalone)").matches,
);

/** The offer comes once, soon after the page loads. */
export function listenForInstall(): void {
  addEventListener("beforeinstallprompt", (event) => {
    event.preventDefault();
    installPrompt.value = event as InstallPrompt;
  });
  addEventListener("appinstalled", () => {
    isInstalled.value = true;
  });
}

export async function install(): Promise<void> {
  const offer = installPrompt.value;
  installPrompt.value = undefined;
  await offer?.prompt();
}
