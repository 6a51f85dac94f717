// Every way to put the relay on HTTPS: ACME, certificate files, and real nginx and Caddy in front.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Device } from "./harness/device.ts";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { certificateAuthority, DOMAIN, Proxies } from "./harness/network.ts";
import {
  fails,
  fetchTls,
  INIT_LINE,
  recipe,
  relayCommand,
  startPebble,
  succeeds,
} from "./harness/operator.ts";
import { Phone } from "./harness/phone.ts";
import { findProgram, Process } from "./harness/process.ts";
import { PushService } from "./harness/push.ts";
import { Relay } from "./harness/relay.ts";
import { freePort, Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";

const PAST_NGINX_IDLE_LIMIT_MS = 65_000;

/** A relay behind a web server, which `front(port, relay, folder)` starts; and a host with a fleet. */
async function behind(scope, path, front) {
  const [port, push] = [await freePort(), await PushService.start(scope)];
  const relay = await Relay.start(scope, { push, publicUrl: `http://127.0.0.1:${port}${path}` });
  const server = front(port, relay, scope.directory());
  // A killed nginx would leave its worker behind.
  scope.defer(() => server.end("SIGTERM"));
  await until("the web server is up", async () => (await fetch(`${relay.url}/healthz`)).ok, {
    seen: () => server.output,
  });
  const host = new Host(scope);
  return { push, host, server, link: await host.init(await relay.initLink()) };
}

const nginx = (scope, location) => (port, relay, folder) => {
  const kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  const config = `daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log access.log;
      ${kinds.map((kind) => `${kind}_temp_path ${folder}/${kind};`).join("\n")}
      server { listen 127.0.0.1:${port}; ${location.replace("127.0.0.1:8787", relay.address)} }
    }`;
  writeFileSync(join(folder, "nginx.conf"), config);
  const program = findProgram(["nginx"], ["/usr/sbin"]);
  const server = new Process(scope, [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]);
  return Object.assign(server, { requests: () => readFileSync(join(folder, "access.log"), "utf8") });
};

async function isApproved(host, device) {
  const hook = await (await host.standIn("Ship it")).block(bash("make release"));
  await device.allow(await device.request("Ship it"));
  assert.equal((await decisionOf(hook)).behavior, "allow");
}

describe("HTTPS", { concurrency: 3 }, () => {
  test("behind nginx under a sub-path, connections idle past its 60 s limit and carry an approval", async (t) => {
    const scope = new Scope(t);
    const { push, host, server, link } = await behind(scope, "/beckon", nginx(scope, recipe("nginx")));
    const phone = await Phone.start(scope, push);
    await phone.pair(link);
    const agent = await host.standIn("Ship it");
    await phone.shows("Ship it");

    // nginx logs a WebSocket when it ends, and each poll.
    const ended = () => server.requests().match(/\/v1\/(socket|poll)/g)?.length ?? 0;
    const before = ended();
    await sleep(PAST_NGINX_IDLE_LIMIT_MS);
    const hook = await agent.block(bash("make release"));
    await phone.allow("make release");
    assert.equal((await decisionOf(hook)).behavior, "allow");
    assert.equal(ended(), before, server.requests());
    assert.doesNotMatch(server.output, /timed out/);
    assert.deepEqual(phone.errors, []);
  });

  test("--domain gets a certificate, renews it under a connected host, and keeps it over a restart", async (t) => {
    const scope = new Scope(t);
    const [port, metrics, data] = [await freePort(), await freePort(), scope.directory()];
    const pebble = await startPebble(scope, { validatesAt: port, lifeSeconds: 54 });
    const addresses = ["--listen", `127.0.0.1:${port}`, "--metrics-listen", `127.0.0.1:${metrics}`];
    const serve = () =>
      relayCommand(scope, ["serve", "--domain", DOMAIN.toUpperCase(), "--data", data, ...addresses], {
        env: pebble.env,
      });
    const relay = serve();
    const served = (what, matches = (_) => true) =>
      until(what, () => fetchTls(port, "/healthz", pebble.root).then((got) => matches(got) && got), {
        seen: () => relay.output,
        deadline: 90_000,
      });
    const first = await served("there is a certificate");
    assert.equal(first.body, "ok\n");

    const link = (await relay.prints(INIT_LINE))[1];
    assert.ok(link.startsWith(`https://${DOMAIN}/#`), link);
    const proxy = await Proxies.start(scope, { port, ca: {} });
    const host = new Host(scope, { env: { HTTPS_PROXY: proxy.http, SSL_CERT_FILE: pebble.rootFile } });
    await host.init(link);
    await host.standIn("Ship it");
    const scrape = async () => (await fetch(`http://127.0.0.1:${metrics}/metrics`)).text();
    await until("the host is online", async () => (await scrape()).includes('hosts{state="online"} 1'));
    const upgrades = async () => (await scrape()).match(/responses_total\{status="1xx"\} (\d+)/)[1];
    const before = await upgrades();

    const second = await served("it is renewed", ({ serial }) => serial !== first.serial);
    assert.match(await scrape(), /hosts\{state="online"\} 1/);
    assert.equal(await upgrades(), before, "the host never connected again");
    assert.equal(pebble.process.output.match(/POST \/sign-me-up/g).length, 1, "one account serves both");

    await relay.end();
    await pebble.process.end();
    await serve().prints(/is listening/);
    assert.equal((await fetchTls(port, "/healthz", pebble.root)).serial, second.serial);
  });

  test("a domain that leads elsewhere is named in the log, and the relay is not healthy", async (t) => {
    const scope = new Scope(t);
    const elsewhere = await Relay.start(scope);
    const pebble = await startPebble(scope, { validatesAt: Number(elsewhere.address.split(":")[1]) });
    const env = { ...pebble.env, BECKON_METRICS_LISTEN: `127.0.0.1:${await freePort()}` };
    const relay = relayCommand(scope, ["serve", "--domain", DOMAIN, "--listen", "127.0.0.1:0"], { env });
    await relay.prints(
      /cannot get a certificate: check that port 443 of relay\.beckon\.test leads to this relay/,
    );
    await fails(relayCommand(scope, ["health"], { env }), /no valid certificate/);

    for (const name of ["*.beckon.test", `${DOMAIN}:8443`, `${DOMAIN}/path`, "127.0.0.1", "localhost"]) {
      const { code, stderr } = await relayCommand(scope, ["serve", "--domain", name], { env }).exited();
      assert.deepEqual([code, /give a name such as/.test(stderr)], [2, true], name);
    }
  });

  test("certificate files are read again when they change, and broken ones change nothing", async (t) => {
    const scope = new Scope(t);
    const [old, fresh] = ["Old", "Fresh"].map((name) => certificateAuthority(scope, name));
    const [port, folder] = [await freePort(), scope.directory()];
    const [cert, key] = [join(folder, "fullchain.pem"), join(folder, "privkey.pem")];
    const serve = () =>
      relayCommand(scope, ["serve", "--listen", `127.0.0.1:${port}`, "--tls-cert", cert, "--tls-key", key]);
    await fails(serve(), /cannot read .*fullchain\.pem/);
    writeFileSync(cert, old.cert);
    writeFileSync(key, fresh.key);
    await fails(serve(), /the key does not belong/);

    writeFileSync(key, old.key);
    const relay = serve();
    assert.match((await relay.prints(INIT_LINE))[1], /^https:/);
    const isServedBy = async (ca) => (await fetchTls(port, "/healthz", readFileSync(ca.file))).status === 200;
    assert.ok(await isServedBy(old));

    writeFileSync(cert, `\ufeff${String(fresh.cert).replaceAll("\n", "\r\n")}`);
    await relay.prints(/the key does not belong.*the last good certificate stays/);
    assert.ok(await isServedBy(old));
    writeFileSync(key, fresh.key);
    await until("the new certificate is served", () => isServedBy(fresh));
    relay.end();
    await succeeds(relay);
  });

  test("behind an nginx that passes no upgrade and strips the path, long polling carries an approval", async (t) => {
    const scope = new Scope(t);
    const bare = nginx(scope, "location /beckon/ { proxy_pass http://127.0.0.1:8787/; }");
    const { push, host, server, link } = await behind(scope, "/beckon", bare);
    await isApproved(host, await Device.pair(scope, push, link));
    assert.match(server.requests(), /poll\/receive/);
  });

  test("behind Caddy, an approval gets through", async (t) => {
    const scope = new Scope(t);
    const { push, host, link } = await behind(scope, "", (port, relay, folder) => {
      const site = recipe("caddyfile")
        .replace("beckon.example.com {", `http://127.0.0.1:${port} {\nbind 127.0.0.1`)
        .replace("127.0.0.1:8787", relay.address);
      writeFileSync(join(folder, "Caddyfile"), `{\nadmin off\nauto_https off\n}\n${site}`);
      return new Process(scope, [findProgram(["caddy"]), "run"], { cwd: folder, env: { HOME: folder } });
    });
    await isApproved(host, await Device.pair(scope, push, link));
  });
});
