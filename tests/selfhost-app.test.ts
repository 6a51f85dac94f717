// The app on an origin of its own, from the files and the headers that `export-app` writes.
import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { test } from "node:test";
import { fill } from "./app/stage.ts";
import { bash } from "./harness/model.ts";
import { fails, relayCommand, succeeds } from "./harness/operator.ts";
import { Phone } from "./harness/phone.ts";
import { Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml" };

/** A static host that sends what `_headers` names. */
function serve(scope, folder) {
  const server = createServer((request, response) => {
    const { pathname } = new URL(request.url, "http://app");
    const file = join(folder, pathname === "/" ? "index.html" : pathname);
    if (!existsSync(file)) return response.writeHead(404).end();
    const headers = readFileSync(join(folder, "_headers"), "utf8").matchAll(/^ {2}([\w-]+): (.*)$/gm);
    for (const [, name, value] of headers) response.setHeader(name, value);
    response.setHeader("content-type", TYPES[extname(file)] ?? "application/octet-stream");
    response.end(readFileSync(file));
  });
  return scope.listen(server);
}

test("the exported app pairs, is paged and answers from another origin, and the relay serves none", async (t) => {
  const site = new Scope(t);
  const folder = join(site.directory(), "site");
  const app = await serve(site, folder);
  const world = await World.start(t, { relay: { args: ["--app-url", app] } });
  const { scope, relay, host, push } = world;
  const exportTo = (to) => relayCommand(scope, ["export-app", to, "--relay", relay.url]);
  assert.match(await succeeds(exportTo(folder)), /Content-Security-Policy: .*frame-ancestors 'none'/);
  await succeeds(exportTo(folder));
  assert.equal(statSync(join(folder, "index.html")).mode & 0o777, 0o644);
  const taken = scope.directory();
  writeFileSync(join(taken, "index.html"), "mine");
  await fails(exportTo(taken), /holds other files/);
  assert.equal(readFileSync(join(taken, "index.html"), "utf8"), "mine");

  const phone = await Phone.start(scope, push);
  const link = await world.deviceLink();
  await phone.open(link);
  await phone.shows(`Beckon's app is at ${app}/`);
  assert.equal((await fetch(`${relay.url}/sw.js`)).status, 404);
  await phone.open(app);
  await fill(phone, "Link", link);
  await phone.tap("Pair");
  await phone.button("Pair").waitFor({ state: "detached" });
  await until("the relay has the subscription", async () => (await host.status()).relay.audience?.pageable);

  const hook = await (await host.standIn("Ship it")).block(bash("make release"));
  const [notification] = await phone.receivePush();
  assert.match(`${notification.title} ${notification.body}`, /make release/);
  assert.ok(JSON.parse(phone.subscription.pushes[0].text).notification.navigate.startsWith(app));
  await phone.allow("make release");
  assert.equal((await decisionOf(hook)).behavior, "allow");

  const refused = await phone.page.evaluate(`new Promise((resolve) => {
    addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
    fetch("${push.url}", { mode: "no-cors" }).then(() => resolve("sent"), () => {});
  })`);
  assert.equal(refused, "connect-src");
  assert.deepEqual(phone.errors, []);
});
