// What the app's browser tests start from, and the verbs that only they need.
import { cpSync, rmSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { encode } from "uqr";
import { Phone } from "../harness/phone.ts";
import { REPOSITORY } from "../harness/process.ts";
import { World } from "../harness/world.ts";
import { ScriptedHost } from "./scripted-host.ts";

export const OWNER = { type: "device", role: "owner", steer: true };
export const KEYBOARD = { type: "terminal", allowed: true };
export const IPHONE =
  "Mozilla/5.0 (iPhone; CPU iPhone OS 18_4 like Mac OS X) AppleWebKit/605.1.15 Version/18.4 Mobile/15E148 Safari/604.1";
export const ANDROID =
  "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Mobile Safari/537.36";

/** A real relay, a headless owner, a scripted host named `laptop`, and a paired phone. */
export async function stage(
  owner,
  { phone: options = {}, grant = OWNER, statically = false, ...worldOptions } = {},
) {
  const world = await World.start(owner, worldOptions);
  const admin = await world.device();
  const host = await ScriptedHost.join(world.scope, admin, "laptop");
  const phone = await Phone.start(world.scope, world.push, options);
  const link = await admin.invite(grant);
  await (statically ? pairStatically(world.scope, phone, link) : phone.pair(link));
  return { world, admin, host, phone };
}

/** Pairs a copy of the app that another origin serves, straight from `relay/web`. */
export async function pairStatically(scope, phone, link) {
  await phone.open(await serveStatically(scope));
  await fill(phone, "Link", link);
  await phone.tap("Pair");
  await phone.button("Pair").waitFor({ state: "detached" });
}

export const follow = (phone, name) => phone.page.getByRole("link", { name }).first().click();

export const fill = (phone, label, text) => phone.page.getByLabel(label, { exact: true }).fill(text);

/** A camera that looks at this text's QR code, as Chromium's flags. */
export function cameraShowing(text, scope) {
  const [{ data }, side, scale] = [encode(text, { border: 6 }), 480, 6];
  const light = Buffer.alloc(side * side).map((_, at) =>
    data[Math.floor(at / side / scale)]?.[Math.floor((at % side) / scale)] ? 16 : 235,
  );
  const file = join(scope.directory(), "camera.y4m");
  writeFileSync(
    file,
    Buffer.concat([
      Buffer.from(`YUV4MPEG2 W${side} H${side} F5:1 C420jpeg\nFRAME\n`),
      light,
      Buffer.alloc((side * side) / 2, 128),
    ]),
  );
  return ["--disable-gpu", "--use-fake-device-for-media-stream", `--use-file-for-fake-video-capture=${file}`];
}

/** Answers all of a scripted host's open requests at its keyboard. */
export async function settleAll(host) {
  for (const run of host.runs.values())
    for (const request of run.requests) await host.settle(run, request, KEYBOARD);
}

/** Copies the relay's data, and gives a way to put it back. */
export async function backUp({ relay, scope }) {
  const copy = scope.directory();
  await relay.stop();
  cpSync(relay.data, copy, { recursive: true });
  await relay.resume();
  return async () => {
    await relay.stop();
    rmSync(relay.data, { recursive: true });
    cpSync(copy, relay.data, { recursive: true });
    await relay.resume();
  };
}

/** Taps an Export button, and gives the file's text. */
export async function exported(phone, kind) {
  const [file] = await Promise.all([phone.page.waitForEvent("download"), phone.tap(`Export ${kind}`)]);
  return readFile(await file.path(), "utf8");
}

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml" };

/** Serves the built app as plain files under a sub-path of another origin, and gives its address. */
export async function serveStatically(scope) {
  const server = createServer(async (request, response) => {
    const name = request.url.match(/^\/tools\/beckon\/((?:\w+\/)?\w[\w.-]*)?$/);
    const file = name && (name[1] ?? "index.html");
    const body = file && (await readFile(join(REPOSITORY, "relay/web", file)).catch(() => undefined));
    if (!body) return response.writeHead(404).end();
    response.writeHead(200, { "content-type": TYPES[extname(file)] ?? "application/octet-stream" }).end(body);
  });
  return `${await scope.listen(server)}/tools/beckon/`;
}

/** Makes the record with the device's keys read as null, as it may on a locked iPhone. */
export function lock(phone) {
  return phone.page.evaluate(`new Promise((resolve) => {
    indexedDB.open("beckon:/").onsuccess = ({ target: { result: database } }) => {
      database.transaction("kept", "readwrite").objectStore("kept").put(null, "identity").onsuccess = resolve;
      database.close();
    };
  }).then(() => {})`);
}

/** All that the app has stored in the browser, but for its own files, as text. */
export function keptInBrowser(phone) {
  return phone.page.evaluate(`(async () => {
    const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const kept = [{ ...localStorage }, { ...sessionStorage }, document.cookie];
    for (const { name } of await indexedDB.databases()) {
      const database = await done(indexedDB.open(name));
      for (const store of database.objectStoreNames) {
        kept.push(await done(database.transaction(store).objectStore(store).getAllKeys()));
        kept.push(await done(database.transaction(store).objectStore(store).getAll()));
      }
      database.close();
    }
    return JSON.stringify(kept);
  })()`);
}

/** With BECKON_SHOTS set to a folder, puts a picture of the screen there, light and dark. */
export async function shoot({ page }, name, fullPage = false) {
  if (!process.env.BECKON_SHOTS) return;
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({
      path: `${process.env.BECKON_SHOTS}/${name}-${colorScheme}.png`,
      fullPage,
      animations: "disabled",
    });
  }
}
