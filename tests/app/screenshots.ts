// Takes a picture of every screen, at a phone's and a desktop's width, light and dark:
//   node --import tsx tests/app/screenshots.ts FOLDER
import { join } from "node:path";
import { Phone } from "../harness/phone.ts";
import { World } from "../harness/world.ts";
import { everyRequest, everyState, history } from "./sample.ts";
import { ScriptedHost } from "./scripted-host.ts";
import { fill, follow, OWNER, serveStatically } from "./stage.ts";

const folder = process.argv[2];
if (!folder) throw new Error("usage: screenshots.ts FOLDER");

const world = await World.start({ after() {} });
try {
  const admin = await world.device();
  const phone = await Phone.start(world.scope, world.push, {
    deviceScaleFactor: 2,
    isMobile: false,
    reducedMotion: "reduce",
  });
  const { page } = phone;
  const shoot = async (name, fullPage = false) => {
    for (const [width, height] of [
      [1280, 800],
      [360, 760],
    ]) {
      await page.setViewportSize({ width, height });
      await page
        .locator("article .button:not(.primary)[aria-disabled]")
        .first()
        .waitFor({ state: "detached" });
      for (const colorScheme of ["dark", "light"]) {
        await page.emulateMedia({ colorScheme });
        await page.evaluate("new Promise((done) => setTimeout(done, 300))");
        await page.screenshot({
          path: join(folder, `${name}-${width}-${colorScheme}.png`),
          fullPage,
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

  await phone.open(await serveStatically(world.scope));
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
  await visit("History", "Newest first", "audit");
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
} finally {
  await world.scope.close();
}
