// On Android, the advice to install the app.
import type { JSX } from "preact";
import { Button, Note } from "../parts/controls.tsx";
import { install, installPrompt, isInstalled } from "../shell/install.ts";
import { complain, dismiss, preferences } from "../shell/state.ts";

/** With `once`, it can be waved away. */
export function InstallAdvice({ once = false }: { once?: boolean }): JSX.Element | null {
  if (isInstalled.value || !/Android/.test(navigator.userAgent)) return null;
  if (once && preferences.value.dismissed.includes("install")) return null;
  return (
    <Note icon="plus">
      <b>Install Beckon to keep its notifications.</b> Chrome turns them off for a site that you seldom open,
      but not for an installed app.{" "}
      {!installPrompt.value && "In the browser's menu, choose Install app or Add to Home screen."}
      <div class="choices">
        {once && <Button onClick={() => dismiss("install")}>Not now</Button>}
        {installPrompt.value && (
          <Button kind="primary" onClick={() => install().catch(complain)}>
            Install
          </Button>
        )}
      </div>
    </Note>
  );
}
