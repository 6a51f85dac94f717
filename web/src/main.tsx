// Starts the page.
import { render } from "preact";
import { App, Broken } from "./app.tsx";
import { Device } from "./client/device.ts";
import { Trouble } from "./client/trouble.ts";
import { guardPresses } from "./parts/steady.ts";
import { keepQueue } from "./shell/answers.ts";
import { platform } from "./shell/browser.ts";
import { erase } from "./shell/held-keys.ts";
import { listenForInstall } from "./shell/install.ts";
import { followAddress, go } from "./shell/route.ts";
import { begin } from "./shell/session.ts";
import { loadPreferences } from "./shell/state.ts";

async function start(): Promise<void> {
  followAddress();
  guardPresses();
  listenForInstall();
  if (!isSecureContext) {
    const { Insecure } = await import("./screens/welcome.tsx");
    return render(<Insecure />, document.body);
  }
  navigator.serviceWorker?.register("sw.js").catch(() => {});
  navigator.serviceWorker?.addEventListener("message", ({ data }) => go(data.route));
  // A browser that refuses storage is told so when it tries to pair.
  const stores = await loadPreferences().then(
    () => true,
    () => false,
  );
  const device = stores ? await Device.load(platform) : undefined;
  if (device) begin(device);
  keepQueue();
  import("./parts/shortcuts.ts").then(({ listenForShortcuts }) => listenForShortcuts(), console.warn);
  render(<App />, document.body);
}

start().catch((error) => {
  const reset = () => erase().then(() => location.reload());
  render(<Broken error={error} onReset={error instanceof Trouble ? reset : undefined} />, document.body);
});
