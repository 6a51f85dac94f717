// A sandbox whose only way out is the real Squid. Needs root.
//
//   namespace "box" ──veth──▶ namespace "gate": Squid ──socket file──▶ the test's front ──▶ relay
//
// Neither namespace has a route to anywhere else, and the machine's own network is not touched.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { CREDENTIALS, DOMAIN, PASSWORD, serve, splice } from "./network.ts";
import { findProgram, Process } from "./process.ts";

/** Like `DOMAIN`, it leads to the gate's own loopback. */
export const MODEL_DOMAIN = "model.beckon.test";
const GATE = "10.213.0.1";
const SBIN = ["/usr/sbin", "/sbin"];
const HELPERS = "/usr/lib/squid";
const run = (name, ...args) =>
  execFileSync(findProgram([name], SBIN), args, { encoding: "utf8", stdio: "pipe" });

class Namespace {
  constructor(scope) {
    this.scope = scope;
    this.name = `beckon${randomBytes(4).toString("hex")}`;
    /** Put before a command, it runs the command inside. */
    this.enter = [findProgram(["ip"], SBIN), "netns", "exec", this.name];
    run("ip", "netns", "add", this.name);
    scope.defer(() => run("ip", "netns", "delete", this.name));
    this.ip("link set lo up");
  }

  ip(command) {
    run("ip", "-n", this.name, ...command.split(" "));
  }

  /** Makes the test's own loopback `port` appear on this namespace's loopback, as `inside`. */
  async admit(port, inside = port) {
    const path = join(this.scope.directory(), "door");
    await serve(
      this.scope,
      createServer((socket) => splice(socket, port)),
      path,
    );
    const ends = [`TCP-LISTEN:${inside},bind=127.0.0.1,fork`, `UNIX-CONNECT:${path}`];
    await new Process(this.scope, [...this.enter, findProgram(["socat"]), "-d", "-d", ...ends]).prints(
      /listening on/,
    );
  }
}

export class Sandbox {
  proxy = `http://${CREDENTIALS}@${GATE}:3128`;

  /** `rules` are lines of squid.conf. With `intercept`, a CA, Squid opens TLS and issues its own certificates. */
  static async start(scope, front, { rules, intercept = undefined }) {
    const sandbox = new Sandbox();
    const [box, gate] = [new Namespace(scope), new Namespace(scope)];
    box.ip(`link add out type veth peer name in netns ${gate.name}`);
    for (const command of ["addr add 10.213.0.2/30 dev out", "link set out up"]) box.ip(command);
    for (const command of [`addr add ${GATE}/30 dev in`, "link set in up"]) gate.ip(command);
    await gate.admit(front.port, 443);

    // Squid gives up root, and must still read and write here.
    const folder = scope.directory();
    const put = (name, text) => {
      writeFileSync(join(folder, name), text);
      chmodSync(join(folder, name), 0o666);
      return join(folder, name);
    };
    const copy = (name, from) => put(name, readFileSync(from));
    chmodSync(folder, 0o777);
    const listen = intercept
      ? [
          `http_port ${GATE}:3128 ssl-bump tls-cert=${copy("ca.pem", intercept.file)} tls-key=${copy("ca.key", intercept.keyFile)}`,
          `sslcrtd_program ${HELPERS}/security_file_certgen`,
          "sslcrtd_children 1",
          `tls_outgoing_options cafile=${copy("relay-ca.pem", front.ca.file)}`,
          "ssl_bump bump all",
        ]
      : [`http_port ${GATE}:3128`];
    const log = put("access.log", "");
    const config = [
      ...listen,
      `hosts_file ${put("hosts", `127.0.0.1 ${DOMAIN} ${MODEL_DOMAIN}\n`)}`,
      `auth_param basic program ${HELPERS}/basic_ncsa_auth ${put("users", `agent:${run("openssl", "passwd", "-apr1", PASSWORD)}`)}`,
      "acl known proxy_auth REQUIRED",
      "http_access deny !known",
      ...rules,
      "http_access deny all",
      `access_log stdio:${log}`,
      ...["cache_log /dev/null", "pid_filename none", "cache deny all", "pinger_enable off"],
      ...["dns_nameservers 127.0.0.1", "visible_hostname gate", "shutdown_lifetime 0 seconds"],
    ];
    const command = [
      findProgram(["squid"], SBIN),
      "-N",
      "-d1",
      "-n",
      gate.name,
      "-f",
      put("squid.conf", config.join("\n")),
    ];
    const squid = new Process(scope, [...gate.enter, ...command]);
    // Killed outright, it would leave its shared memory behind.
    scope.defer(() => squid.end("SIGINT"));
    await squid.prints(/Accepting .*HTTP Socket connections/);
    return Object.assign(sandbox, { box, gate, log: () => readFileSync(log, "utf8") });
  }
}
