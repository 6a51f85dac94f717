// What a relay's operator has at hand: its other commands, an ACME server, and the recipes in the docs.
// Everything listens on loopback, and the only DNS that the ACME server asks is its own.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { certificateAuthority, DOMAIN } from "./network.ts";
import { findProgram, Process, REPOSITORY } from "./process.ts";
import { RELAY } from "./relay.ts";
import { freePort } from "./scope.ts";
import { until } from "./wait.ts";

export const INIT_LINE = /agent-bridge init '([^']+)'/;

/** Starts `beckon-relay ARGS…` with a home of its own. */
export function relayCommand(scope, args, options = {}) {
  return new Process(scope, [RELAY, ...args], { cwd: scope.directory(), ...options });
}

/** Expects success, and gives the output. */
export async function succeeds(process) {
  const { code, stdout, stderr } = await process.exited();
  assert.equal(code, 0, `${process.command}: ${stderr}`);
  return stdout;
}

/** Expects a failure, told in one line. */
export async function fails(process, pattern) {
  const { code, stderr } = await process.exited();
  assert.match(stderr, pattern);
  assert.match(stderr, /^beckon-relay: .*\n$/);
  assert.equal(code, 1);
}

/** GET on a new connection, verified for `servername` by the roots in `ca`. Gives the certificate's serial too. */
export function fetchTls(port, path, ca, servername = DOMAIN) {
  return new Promise((resolve, reject) => {
    get({ host: "127.0.0.1", port, path, ca, servername, agent: false }, (response) => {
      const serial = response.socket.getPeerCertificate().serialNumber;
      text(response).then((body) => resolve({ status: response.statusCode, body, serial }), reject);
    }).on("error", reject);
  });
}

/** The block of that language in the self-hosting guide, so that what is tested is what people paste. */
export function recipe(language) {
  const guide = readFileSync(join(REPOSITORY, "docs/guides/relay.md"), "utf8");
  return guide.split(`\`\`\`${language}\n`)[1].split("```")[0];
}

/** Pebble, which validates `DOMAIN` at `validatesAt` on loopback, as a real authority would at port 443. */
export async function startPebble(scope, { validatesAt, lifeSeconds = 3600 }) {
  const [folder, own] = [scope.directory(), certificateAuthority(scope, "Pebble's own")];
  const [port, management, dns, dnsManagement, unused] = await Promise.all(
    Array.from({ length: 5 }, freePort),
  );
  const file = (name, content) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  const names = new Process(scope, [
    ...[findProgram(["pebble-challtestsrv"]), "-dns01", `127.0.0.1:${dns}`, "-defaultIPv6", ""],
    ...["-management", `127.0.0.1:${dnsManagement}`, "-http01", "", "-https01", "", "-tlsalpn01", ""],
  ]);
  await names.prints(/Starting management server/);
  const pebble = {
    listenAddress: `127.0.0.1:${port}`,
    managementListenAddress: `127.0.0.1:${management}`,
    certificate: file("cert.pem", own.cert),
    privateKey: file("key.pem", own.key),
    httpPort: unused,
    tlsPort: validatesAt,
    certificateValidityPeriod: lifeSeconds,
  };
  const config = file("pebble.json", JSON.stringify({ pebble }));
  const process = new Process(
    scope,
    [findProgram(["pebble"]), "-config", config, "-dnsserver", `127.0.0.1:${dns}`],
    {
      // Refusing nonces at random would, once in a while, outlast the client's few tries.
      env: { PEBBLE_VA_NOSLEEP: "1", PEBBLE_WFE_NONCEREJECT: "0", PEBBLE_AUTHZREUSE: "0" },
    },
  );
  const { body: root } = await until(
    "Pebble is up",
    () => fetchTls(management, "/roots/0", readFileSync(own.file)),
    {
      seen: () => process.output,
    },
  );
  await until("Pebble has a directory", () => fetchTls(port, "/dir", readFileSync(own.file)));
  const env = { BECKON_ACME_DIRECTORY: `https://localhost:${port}/dir`, SSL_CERT_FILE: own.file };
  return { process, env, root, rootFile: file("root.pem", root) };
}
