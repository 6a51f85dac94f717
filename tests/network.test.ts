// Getting out: proxies, private CAs, long polling, connections that die, and `doctor`.
import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { Host } from "./harness/host.ts";
import { bash } from "./harness/model.ts";
import { certificateAuthority, DOMAIN, Front, Proxies, via } from "./harness/network.ts";
import { freePort, Scope } from "./harness/scope.ts";
import { decisionOf } from "./harness/stand-in.ts";
import { until } from "./harness/wait.ts";
import { World } from "./harness/world.ts";

const RELAY_URL = `https://${DOMAIN}/beckon`;
const file = new Scope({ after });
const ca = certificateAuthority(file, "Company CA");
let world: World;
let device: Awaited<ReturnType<World["device"]>>;
before(async () => {
  world = await World.start({ after: (close) => file.defer(close) });
  device = await world.device();
  await device.subscribe();
});

/** A host that is yet to join, behind a front and proxies of its own. By default it uses the HTTP one. */
async function behind(t, env = ({ http }) => ({ HTTPS_PROXY: http, SSL_CERT_FILE: ca.file }), fleet = world) {
  const scope = new Scope(t);
  const front = await Front.start(scope, fleet.relay, ca);
  const proxies = await Proxies.start(scope, front);
  const host = new Host(scope, { env: env(proxies) });
  return { front, proxies, host, link: via(RELAY_URL, await fleet.host.invite("host")) };
}

/** A host that has joined through the HTTP proxy, and a front that has always done this to `upgrades`. */
async function joined(t, upgrades = "pass") {
  const setting = await behind(t);
  setting.front.upgrades = upgrades;
  await setting.host.join(setting.link);
  return setting;
}

async function isApproved(agent) {
  const hook = await agent.block(bash("make deploy"));
  await device.allow(await device.request(agent.name));
  assert.equal((await decisionOf(hook)).behavior, "allow");
}

const statusSays = (host, pattern) =>
  until(`status says ${pattern}`, async () => pattern.test(await host.ok(["status", "--json"])), {
    seen: () => host.ok(["status", "--json"]),
  });

async function doctor(host, args = [], options = {}) {
  const { code, stdout } = await host.run(["doctor", "--json", ...args], options);
  const { checks, first_failure } = JSON.parse(stdout);
  assert.equal(code, first_failure ? 1 : 0);
  return {
    first_failure,
    ...Object.fromEntries(checks.map(({ step, status, detail }) => [step, `${status}: ${detail}`])),
  };
}

// Side by side, since several of them wait out the bridge's own timers.
describe("the bridge", { concurrency: 3 }, () => {
  test("long-polls where the upgrade is stripped, and changes to a WebSocket once one gets through", async (t) => {
    const { front, host } = await joined(t, "strip");
    const agent = await host.standIn("Stripped");
    await isApproved(agent);
    await statusSays(host, /"long-polling"/);
    front.upgrades = "pass";
    await statusSays(host, /"websocket"/);
    await isApproved(await host.standIn("Upgraded"));
  });

  test("gets a block out of a connection that has silently died", async (t) => {
    const { front, host } = await joined(t);
    const agent = await host.standIn("Half open");
    await device.seesState("Half open", "working");
    front.blackHole();
    await isApproved(agent);
  });

  for (const [proxy, proxyVariable, caVariable] of [
    ["http", "https_proxy", "SSL_CERT_FILE"],
    ["https", "HTTPS_PROXY", "NODE_EXTRA_CA_CERTS"],
    ["socks", "ALL_PROXY", "NODE_EXTRA_CA_CERTS"],
  ]) {
    test(`gets a prompt approved by a ${proxy} proxy in ${proxyVariable}, asking for one domain`, async (t) => {
      const { proxies, host, link } = await behind(t, (all) => ({
        [proxyVariable]: all[proxy],
        [caVariable]: ca.file,
      }));
      await host.join(link);
      await isApproved(await host.standIn(`By ${proxy}`));
      await statusSays(host, /"websocket"/);
      assert.deepEqual([...proxies.asked], [`${DOMAIN}:443`]);
    });
  }

  test("remembers a CA given by flag, as Windows saves it, and follows a relay that has moved", async (t) => {
    const { front, proxies, host, link } = await behind(t, ({ http }) => ({
      HTTPS_PROXY: http,
      no_proxy: "localhost",
    }));
    assert.match((await host.run(["join", link])).stderr, /unknown CA.*--ca-file/);
    const copy = join(host.home, "company.crt");
    writeFileSync(copy, `\ufeff${readFileSync(ca.file, "utf8").replaceAll("\n", "\r\n")}`);
    await host.ok(["join", link, "--ca-file", copy]);
    rmSync(copy);
    await isApproved(await host.standIn("Remembered"));

    assert.equal((await host.run(["relay", `http://127.0.0.1:${await freePort()}`])).code, 1);
    assert.equal(await host.ok(["relay"]), `${RELAY_URL}\n`);
    proxies.allows = false;
    await host.ok(["relay", `${front.url}/`]);
    front.cut();
    await isApproved(await host.standIn("Moved"));
  });

  test("takes a 403 on the way for no removal, says that it cannot deliver, and heals", async (t) => {
    const { front, host } = await joined(t, "refuse");
    const agent = await host.standIn("Forbidden");
    await device.seesState("Forbidden", "working");
    front.forbids = true;
    front.cut();
    await statusSays(host, /allowlist/);
    const hook = await agent.block(bash("make deploy"));
    assert.doesNotMatch(await host.ok(["status"]), /removed/);
    front.forbids = false;
    await device.allow(await device.request("Forbidden"));
    assert.equal((await decisionOf(hook)).behavior, "allow");
  });

  test("loses no link to a connection that breaks as the link is spent", async (t) => {
    const { front, host, link } = await behind(t);
    let broken = false;
    front.loses = ({ method, url }) => {
      broken ||= method === "POST" && url.endsWith("/roster");
      return broken;
    };
    assert.match((await host.run(["join", link])).stderr, /no answer from/);
    front.loses = () => false;
    await host.join(link);
    await isApproved(await host.standIn("Resumed"));
  });

  test("joins by BECKON_JOIN from a hook alone, as soon as the proxy lets it", async (t) => {
    const { proxies, host, link } = await behind(t);
    proxies.allows = false;
    host.env.BECKON_JOIN = link;
    const agent = await host.standIn("Early");
    await statusSays(host, /cannot join with BECKON_JOIN.*allowlist/);
    assert.equal((await doctor(host)).first_failure, "proxy");
    proxies.allows = true;
    await device.seesState("Early", "working");
    await isApproved(agent);
  });

  test("has a daemon that was already running take over a join that `run` could not make", async (t) => {
    const { proxies, host, link } = await behind(t);
    await host.standIn("Before the link");
    proxies.allows = false;
    await host.ok(["run", "--", "true"], { env: { BECKON_JOIN: link } });
    await statusSays(host, /cannot join with BECKON_JOIN.*allowlist/);
    proxies.allows = true;
    await device.seesState("Before the link", "working");
  });

  test("keeps trying to join past a gateway that refuses in JSON", async (t) => {
    const { front, host, link } = await behind(t);
    front.forbids = true;
    host.env.BECKON_JOIN = link;
    await host.standIn("Gated");
    await statusSays(host, /cannot join with BECKON_JOIN.*allowlist/);
    front.forbids = false;
    await device.seesState("Gated", "working");
  });

  test("has a doctor who takes the daemon's route, and names the first step that fails", async (t) => {
    // A fleet of its own, since the shared device confirms none of the other tests' pages.
    const own = await World.start(t);
    await (await own.device()).subscribe();
    const { front, proxies, host, link } = await behind(t, undefined, own);
    await host.join(link);
    await host.standIn("Doctor");
    await statusSays(host, /"pageable": 1/);
    assert.match((await doctor(host)).hooks, /^warning.*agent-bridge install/);
    await host.install();
    const fromABareShell = { env: { HTTPS_PROXY: undefined, SSL_CERT_FILE: undefined } };
    const well = await doctor(host, [], fromABareShell);
    for (const step of ["hooks", "daemon", "proxy", "tls", "relay", "upgrade", "sign-in", "push"]) {
      assert.match(well[step], /^ok/, step);
    }
    assert.doesNotMatch(JSON.stringify(well), /w0rd/);
    front.upgrades = "strip";
    assert.match((await doctor(host)).upgrade, /^warning.*long polling/);
    proxies.allows = false;
    const { code, stdout } = await host.run(["doctor"]);
    assert.equal(code, 1);
    assert.match(stdout, /proxy .*does not allow relay\.beckon\.test.*agent-bridge allowlist/);
    assert.match(await host.ok(["allowlist"]), /acl beckon dstdomain relay\.beckon\.test/);

    proxies.allows = true;
    for (const [env, step, cause] of [
      [{ HTTPS_PROXY: proxies.http.replace("agent", "nobody") }, "proxy", /refused the user name/],
      [{ HTTPS_PROXY: proxies.socks.replace("agent", "nobody") }, "proxy", /refused the user name/],
      [{ HTTPS_PROXY: `127.0.0.1:${await freePort()}` }, "proxy", /cannot reach the proxy/],
      [{ SSL_CERT_FILE: "/missing.pem" }, "tls", /unknown CA; SSL_CERT_FILE: cannot read \/missing\.pem/],
    ]) {
      await host.ok(["daemon", "stop"]);
      const ill = await doctor(host, [], { env });
      assert.equal(ill.first_failure, step);
      assert.match(ill[step], cause);
    }
  });

  test("has a doctor who warns when nobody can be paged, and sends a test page", async (t) => {
    const own = await World.start(t);
    await statusSays(own.host, /"pageable": 0/);
    assert.match((await doctor(own.host)).push, /^warning: no device can be paged/);
    assert.equal((await doctor(own.host, ["--test-page"])).first_failure, "test page");
    const phone = await own.device();
    await phone.subscribe();
    assert.match((await doctor(own.host, ["--test-page"]))["test page"], /^ok: sent to 1 of 1/);
    assert.match((await phone.subscription.next()).text, /test/i);
    await own.relay.stop();
    assert.equal((await doctor(own.host)).first_failure, "connect");
  });
});
