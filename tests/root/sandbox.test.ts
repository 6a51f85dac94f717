// The real Claude Code in a network namespace whose only way out is the real Squid, approved from a browser.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { BRIDGE, Host } from "../harness/host.ts";
import { bash } from "../harness/model.ts";
import { certificateAuthority, DOMAIN, Front, via } from "../harness/network.ts";
import { REPOSITORY } from "../harness/process.ts";
import { Scope } from "../harness/scope.ts";
import { MODEL_DOMAIN, Sandbox } from "../harness/squid.ts";
import { until } from "../harness/wait.ts";
import { World } from "../harness/world.ts";

const SRT = join(REPOSITORY, "node_modules/@anthropic-ai/sandbox-runtime/dist/cli.js");
const file = new Scope({ after });
let world: World;
let phone: Awaited<ReturnType<World["phone"]>>;
let front: Front;
let link = "";
let allowlist = { squid: [], sandbox_runtime: "" };
before(async () => {
  world = await World.start({ after: (close) => file.defer(close) });
  phone = await world.phone();
  front = await Front.start(file, world.relay, certificateAuthority(file, "Relay CA"));
  link = via(`https://${DOMAIN}/beckon`, await world.host.invite("host", "--reusable", "--label", "CI"));
  allowlist = JSON.parse(await world.host.ok(["allowlist", link, "--json"]));
});

/** A host in a new sandbox, which trusts one CA and has nothing installed. */
async function boxed(t, { rules = allowlist.squid, intercept = undefined, env = {} } = {}) {
  const scope = new Scope(t);
  const sandbox = await Sandbox.start(scope, front, { rules, intercept });
  const way = { HTTPS_PROXY: sandbox.proxy, NODE_EXTRA_CA_CERTS: (intercept ?? front.ca).file };
  const host = new Host(scope, { enter: sandbox.box.enter, env: { ...way, ...env } });
  return { sandbox, host, modelPort: Number(new URL((await host.model()).url).port) };
}

/** `BECKON_JOIN=LINK agent-bridge run -- claude` asks to run a command, and the phone allows it. */
async function isApprovedFromThePhone(host, name, { wrap = [], env = {} } = {}) {
  const claude = await host.claude({
    wrap: [...host.enter, ...wrap, BRIDGE, "run", "--"],
    env: { BECKON_JOIN: link, HTTPS_PROXY: host.env.HTTPS_PROXY, ...env },
  });
  await claude.prompt(`Make ${name}`, bash(`printenv BECKON_JOIN || touch ${name}`));
  await phone.allow(`touch ${name}`);
  await host.gets(name);
  return claude;
}

const transport = async (host) => (await host.status()).relay.transport;

async function doctor(host) {
  const { first_failure, checks } = JSON.parse((await host.run(["doctor", "--json"])).stdout);
  return `${first_failure}: ${checks.find(({ status }) => status === "failed")?.detail}`;
}

test("behind a proxy that wants a password and allows one domain, a prompt is approved", async (t) => {
  const { sandbox, host, modelPort } = await boxed(t);
  await sandbox.box.admit(modelPort);
  await isApprovedFromThePhone(host, "tunnelled");
  assert.equal(await transport(host), "websocket");
});

test("and again where the proxy opens TLS and drops the upgrade", async (t) => {
  const { sandbox, host, modelPort } = await boxed(t, { intercept: certificateAuthority(file, "Proxy CA") });
  await sandbox.box.admit(modelPort);
  await isApprovedFromThePhone(host, "intercepted");
  assert.equal(await transport(host), "long-polling");
  await until("Squid has logged a poll", () =>
    sandbox.log().includes(`https://${DOMAIN}/beckon/v1/poll/send`),
  );
  assert.doesNotMatch(sandbox.log(), /TCP_(?!DENIED)\S+ \d+ \w+ (?!(https:\/\/)?relay\.beckon\.test)/);
});

for (const intercepts of [false, true]) {
  test(`doctor names the allowlist when the domain is not on it${intercepts ? ", under interception" : ""}`, async (t) => {
    const { host } = await boxed(t, {
      rules: [],
      intercept: intercepts && certificateAuthority(file, "Proxy CA"),
    });
    const cause = /proxy .* does not allow relay\.beckon\.test .*allowlist/;
    assert.match((await host.run(["join", link])).stderr, cause);

    const { host: earlier } = await boxed(t, { env: { BECKON_HOME: host.beckonHome } });
    await earlier.join(link);
    await earlier.ok(["daemon", "stop"]);
    const found = await doctor(host);
    assert.match(found, /^proxy: /);
    assert.match(found, cause);
  });
}

test("with no proxy named, doctor names DNS and suggests one", async (t) => {
  const { host } = await boxed(t);
  await host.join(link);
  await host.ok(["daemon", "stop"]);
  host.env.HTTPS_PROXY = undefined;
  assert.match(await doctor(host), /^dns: .*HTTPS_PROXY/);
});

test("a command that ends with its sandbox still reports its end", async (t) => {
  const { host } = await boxed(t);
  const device = await world.device();
  // The first process of a process namespace takes all the others with it, the daemon too.
  host.enter = [...host.enter, "unshare", "--pid", "--fork", "--mount-proc"];
  const { code } = await host.run(["run", "--id", "brief", "--", "sh", "-c", "exit 3"], {
    env: { BECKON_JOIN: link },
  });
  assert.equal(code, 3);
  await until("the device sees its end", () => device.runs.some(({ card }) => card.exit?.code === 3));
});

test("inside sandbox-runtime, with no Unix sockets and a read-only home, a prompt is approved", async (t) => {
  const rules = [...allowlist.squid, `acl model dstdomain ${MODEL_DOMAIN}`, "http_access allow model"];
  const { sandbox, host, modelPort } = await boxed(t, { rules, env: { BECKON_HOME: undefined } });
  await sandbox.gate.admit(modelPort, 80);
  const settings = join(host.home, "srt.json");
  const allowWrite = ["project", ".claude", ".claude.json", "tmp"].map((name) => join(host.home, name));
  const network = {
    allowedDomains: [JSON.parse(allowlist.sandbox_runtime), MODEL_DOMAIN],
    deniedDomains: [],
  };
  mkdirSync(join(host.home, "tmp"));
  writeFileSync(
    settings,
    JSON.stringify({ network, filesystem: { allowWrite, denyRead: [], denyWrite: [] } }),
  );
  await isApprovedFromThePhone(host, "confined", {
    wrap: [process.execPath, SRT, "--settings", settings, "--"],
    env: {
      ANTHROPIC_BASE_URL: `http://${MODEL_DOMAIN}`,
      HTTP_PROXY: sandbox.proxy,
      TMPDIR: join(host.home, "tmp"),
    },
  });
  assert.ok(!existsSync(join(host.home, ".beckon")));
});
