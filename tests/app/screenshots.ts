// Takes a picture of every screen, at a desktop's size and a phone's, upright and on its side, light and dark:
//   node --import tsx tests/app/screenshots.ts FOLDER
import { join } from "node:path";
import { remove } from "../../web/src/client/enrol.ts";
import { Phone } from "../harness/phone.ts";
import { until } from "../harness/wait.ts";
import { World } from "../harness/world.ts";
import { everyRequest, everyState, history } from "./sample.ts";
import { ScriptedHost } from "./scripted-host.ts";
import {
  backUp,
  cameraShowing,
  fill,
  follow,
  IPHONE,
  keptInBrowser,
  OWNER,
  serveStatically,
} from "./stage.ts";

const folder = process.argv[2];
if (!folder) throw new Error("usage: screenshots.ts FOLDER");

const world = await World.start({ after() {} });
try {
  const admin = await world.device();
  const app = await serveStatically(world.scope);
  const options = { deviceScaleFactor: 2, isMobile: false, reducedMotion: "reduce" };
  const phone = await Phone.start(world.scope, world.push, options);
  const { page } = phone;
  const shoot = async (name, fullPage = false, { page } = phone) => {
    for (const [width, height] of [
      [1280, 800],
      [844, 390],
      [360, 760],
    ]) {
      const cdp = await page.context().newCDPSession(page);
      const notch = width === 844 ? 59 : 0;
      await cdp.send("Emulation.setSafeAreaInsetsOverride", { insets: { left: notch, right: notch } });
      await page.setViewportSize({ width, height });
      await page
        .locator("article .button:not(.primary)[aria-disabled]")
        .first()
        .waitFor({ state: "detached" });
      for (const colorScheme of ["dark", "light"]) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({
          path: join(folder, `${name}-${width}-${colorScheme}.png`),
          fullPage,
          animations: "disabled",
          scale: width > 900 ? "css" : "device",
        });
      }
    }
  };
  const visit = async (link, text, name, fullPage) => {
    await follow(phone, link);
    await phone.shows(text);
    await shoot(name, fullPage);
  };

  const iphone = await Phone.start(world.scope, world.push, {
    ...options,
    userAgent: IPHONE,
    permissions: ["camera"],
    args: cameraShowing("", world.scope),
  });
  const link = await admin.invite(OWNER);
  await iphone.open(app + new URL(link).hash);
  await iphone.shows("Add to Home Screen");
  await shoot("install", false, iphone);
  await iphone.context.addInitScript("navigator.standalone = true");
  await iphone.open(app);
  await iphone.tap("Scan a QR code");
  await iphone.page.getByLabel("Camera").waitFor();
  await shoot("scanner", false, iphone);
  await iphone.tap("Close");
  await fill(iphone, "Link", link);
  await iphone.tap("Pair");
  await iphone.shows("All clear");

  await phone.open(app);
  await phone.shows("Welcome");
  await phone.tap("Use the recovery key");
  await shoot("recovery");
  await page.reload();
  await phone.shows("Welcome");
  await shoot("welcome");
  await fill(phone, "Link", await admin.invite(OWNER));
  await fill(phone, "Name of this device", "Phone");
  await phone.tap("Pair");
  await phone.shows("No runs yet");
  await shoot("empty");
  await visit("History", "Nothing is settled yet", "empty-history");
  await follow(phone, "Fleet");

  const runner = await ScriptedHost.join(world.scope, admin, "ci-runner");
  await runner.warn([
    "Claude Code's hooks cannot run: disableAllHooks is set. Remove it, then run `agent-bridge doctor`.",
  ]);
  await admin.subscribe();
  admin.subscription.failWith = 403;
  await admin.client.api.call("POST", "pages/test");
  phone.subscription.failWith = 403;
  const exit = { type: "code", code: 0 };
  await runner.run("Nightly release", {
    state: "done",
    exit,
    trouble: "ended without its approval",
    pages: true,
  });
  await phone.shows("Subscribe anew and test");
  runner.disconnect();
  await phone.shows("out of contact since");
  await shoot("trouble", true);
  await visit("Nightly release", "Permission mode", "failed");
  await visit("Fleet", "Beckon cannot see everything", "unsure");
  await visit("Members", "not reached by pages", "trouble-members");
  await visit("Settings", "Pages do not reach", "trouble-settings");
  await phone.tap("Subscribe anew and test");
  await admin.client.api.call("DELETE", "push");
  await remove(admin.client, runner.id);
  await follow(phone, "Fleet");

  const laptop = await ScriptedHost.join(world.scope, admin, "laptop");
  const server = await ScriptedHost.join(world.scope, admin, "build-server");
  await history(laptop);
  await page.reload();
  const busy = await everyState(laptop, server);
  await phone.shows("Upgrade the bundler");
  await page.reload();
  await phone.shows("make backfill");
  await shoot("fleet");
  await visit(busy.name, "Lately ended", "run", true);
  await phone.tap("Rename");
  await shoot("rename");
  await phone.tap("Close");
  await visit("History", "Newest first", "audit");
  await page.locator("button.row").first().click();
  await shoot("record");
  await phone.tap("Close");
  await phone.tap("Report");
  await phone.shows("By project");
  await shoot("report", true);
  await visit("Settings", "Recent pages", "settings", true);
  await visit("Members", "Hosts", "members");
  await phone.tap("Invite a device");
  await phone.tap("Make the link");
  await phone.shows("Copy");
  await shoot("invite");
  await phone.tap("Close");

  await phone.tap("Manage iPhone");
  await shoot("manage");
  await phone.tap("Remove");
  await shoot("manage-remove");
  await phone.tap("Close");
  await remove(
    admin.client,
    [...admin.client.fleet.roster.joined.keys()].find((id) => admin.client.fleet.nameOf(id) === "iPhone"),
  );
  await iphone.shows("Start over");
  await shoot("removed", false, iphone);
  await iphone.switchOff();

  await follow(phone, "Fleet");
  await phone.allow("npm run test");
  await everyRequest(laptop);
  await phone.shows("Just now");
  await shoot("requests", true);
  await world.relay.stop();
  await phone.shows("Offline");
  await page.evaluate("scrollTo(0, 0)");
  await shoot("offline");
  await visit(busy.name, "Permission mode", "offline-run");
  await visit("History", "out of reach", "offline-history");
  await visit("Members", "Hosts", "offline-members");
  await visit("Settings", "Notifications", "offline-settings");

  // The relay is put back to before an entry that the phone has, and the roster goes on another way.
  await world.relay.resume();
  await world.host.run(["daemon", "stop"]);
  for (const host of [laptop, server]) host.disconnect();
  const restore = await backUp(world);
  await admin.invite(OWNER);
  const newest = admin.client.fleet.roster.entries.at(-1);
  await until("the phone has kept it", async () => (await keptInBrowser(phone)).includes(newest));
  admin.client.stop();
  await phone.open("about:blank");
  await restore();
  await world.host.invite("device");
  await phone.open(app);
  await phone.shows("The roster has forked");
  await shoot("forked");
} finally {
  await world.scope.close();
}
