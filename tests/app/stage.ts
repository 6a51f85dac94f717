// What the app's browser tests start from, and the verbs that only they need.
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { Phone } from "../harness/phone.ts";
import { REPOSITORY } from "../harness/process.ts";
import { World } from "../harness/world.ts";
import { ScriptedHost } from "./scripted-host.ts";

export const OWNER = { type: "device", role: "owner", steer: true };
export const DESKTOP = { viewport: { width: 1280, height: 800 }, isMobile: false };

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
