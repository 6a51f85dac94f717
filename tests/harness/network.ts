// What stands between a host and its relay: a private CA, an HTTPS front, and proxies. All listen on
// loopback, and the proxies lead nowhere but to the front.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { request as forward, createServer as httpServer } from "node:http";
import { createServer as httpsServer } from "node:https";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { createServer as socksServer } from "@pondwader/socks5-server";
import { findProgram } from "./process.ts";

/** No DNS knows it, so only a proxy can reach it. */
export const DOMAIN = "relay.beckon.test";
export const PASSWORD = "p@ss:w0rd/#";
export const CREDENTIALS = `agent:${encodeURIComponent(PASSWORD)}`;

/** A CA's `file` and `keyFile`, and the `key` and `cert` that it issued for `DOMAIN` and localhost. */
export function certificateAuthority(scope, name) {
  const folder = scope.directory();
  const make = (stem, subject, ...more) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${stem}.key`];
    const args = [
      "req",
      "-x509",
      "-days",
      "2",
      "-subj",
      `/CN=${subject}`,
      "-out",
      `${stem}.pem`,
      ...key,
      ...more,
    ];
    execFileSync(findProgram(["openssl"]), args, { cwd: folder, stdio: "pipe" });
  };
  make("ca", name);
  make(
    ...["leaf", DOMAIN, "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"],
    ...["-addext", `subjectAltName=DNS:${DOMAIN},DNS:localhost`],
  );
  const [key, cert] = ["leaf.key", "leaf.pem"].map((file) => readFileSync(join(folder, file)));
  return { file: join(folder, "ca.pem"), keyFile: join(folder, "ca.key"), key, cert };
}

/** Listens on loopback, or at a socket's `path`; keeps `server.sockets`, and ends them with the scope. */
export async function serve(scope, server, path = undefined) {
  server.sockets = new Set();
  server.on("connection", (socket) => {
    server.sockets.add(socket);
    socket.on("error", () => {}).on("close", () => server.sockets.delete(socket));
  });
  await new Promise((resolve) => server.listen(path ? { path } : { host: "127.0.0.1", port: 0 }, resolve));
  scope.defer(() => {
    for (const socket of server.sockets) socket.destroy();
    server.close();
  });
  return server.address().port;
}

/** Joins `near` to a loopback port, and gives the far socket. */
export function splice(near, port) {
  const far = connect(port, "127.0.0.1");
  far.on("error", () => {}).on("close", () => near.end());
  near.on("error", () => {}).on("close", () => far.destroy());
  near.pipe(far).pipe(near);
  return far;
}

/** HTTPS in front of the relay, under the sub-path `/beckon`. */
export class Front {
  /** What becomes of a WebSocket: `pass`, `strip` (it goes on as a plain request) or `refuse`. */
  upgrades = "pass";
  /** Answers everything with a 403 that reads like a removal. */
  forbids = false;
  /** Picks the requests whose answer is lost after the relay has acted on them. */
  loses = (_request) => false;
  #upgraded = new Set();

  static async start(scope, relay, ca) {
    const front = new Front();
    front.ca = ca;
    front.relayPort = Number(relay.address.split(":")[1]);
    front.server = httpsServer(ca, (request, response) => front.#forward(request, response));
    front.server.on("upgrade", (request, socket) => front.#upgrade(request, socket));
    front.port = await serve(scope, front.server);
    front.url = `https://localhost:${front.port}/beckon`;
    return front;
  }

  /** Open WebSockets go silent both ways and stay open, as after a change of network. */
  blackHole() {
    for (const [near, far] of this.#upgraded) {
      near.unpipe().resume();
      far.unpipe().removeAllListeners("close").resume();
    }
  }

  cut() {
    for (const socket of this.server.sockets) socket.destroy();
  }

  #forward(request, response) {
    if (this.forbids) return response.writeHead(403).end('{"code":"removed","message":"Access removed"}');
    if (!request.url.startsWith("/beckon/")) return response.writeHead(404).end("Not found");
    const { method, headers } = request;
    const to = {
      host: "127.0.0.1",
      port: this.relayPort,
      path: request.url.slice(7),
      method,
      headers,
      agent: false,
    };
    const onward = forward(to, (reply) =>
      this.loses(request)
        ? response.destroy()
        : reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    onward.on("error", () => (response.headersSent ? response.destroy() : response.writeHead(502).end()));
    response.on("close", () => onward.destroy());
    request.pipe(onward);
  }

  #upgrade(request, socket) {
    if (this.forbids || this.upgrades === "refuse") {
      return socket.end("HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n");
    }
    const kept = ([name]) => this.upgrades === "pass" || !["upgrade", "connection"].includes(name);
    const headers = Object.entries(request.headers).filter(kept);
    const lines = [`GET ${request.url.slice(7)} HTTP/1.1`, ...headers.map((header) => header.join(": "))];
    const far = splice(socket, this.relayPort);
    far.write(`${lines.join("\r\n")}\r\n\r\n`);
    this.#upgraded.add([socket, far]);
  }
}

/** An HTTP and a SOCKS5 proxy that want a password, and take only `DOMAIN`, to the front. */
export class Proxies {
  allows = true;
  /** Every `HOST:PORT` that was asked for. */
  asked = new Set();

  static async start(scope, front) {
    const proxies = new Proxies();
    const admits = (target) => {
      proxies.asked.add(target);
      return proxies.allows && target === `${DOMAIN}:443`;
    };
    const tunnel = ({ url, headers }, socket) => {
      const isKnown = headers["proxy-authorization"] === `Basic ${btoa(`agent:${PASSWORD}`)}`;
      if (!isKnown) return socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
      if (!admits(url)) return socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
      socket.write("HTTP/1.1 200 Connection established\r\n\r\n");
      splice(socket, front.port);
    };
    const socks = socksServer()
      .setAuthHandler(({ username, password }) => username === "agent" && password === PASSWORD)
      .setRulesetValidator(({ destAddress, destPort }) => admits(`${destAddress}:${destPort}`))
      .setConnectionHandler(({ socket }, sendStatus) => {
        sendStatus("REQUEST_GRANTED");
        splice(socket, front.port);
      });
    const url = async (scheme, server) =>
      `${scheme}://${CREDENTIALS}@localhost:${await serve(scope, server)}`;
    proxies.http = await url("http", httpServer().on("connect", tunnel));
    proxies.https = await url("https", httpsServer(front.ca).on("connect", tunnel));
    proxies.socks = await url(
      "socks5",
      createServer((socket) => socks._handleConnection(socket)),
    );
    return proxies;
  }
}

/** The same link, for a relay that is reached at `url`. */
export const via = (url, link) => `${url}/${link.slice(link.indexOf("#"))}`;
