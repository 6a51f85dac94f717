// A relay that cannot be trusted: a proxy in front of the real one that keeps all that passes through it,
// and can hold back, change or make up any WebSocket message.
import { createServer, request as forward } from "node:http";
import { buffer } from "node:stream/consumers";
import { WebSocket, WebSocketServer } from "ws";
import { until } from "./wait.ts";

export class RelayDouble {
  /** The real relay's address. */
  upstream;
  /** Every URL, header, body and message, as text. */
  traffic = [];
  /** Every WebSocket message, as `{ link, toRelay, text }`. */
  messages = [];
  /** From one of `messages` to the text to pass on in its place; undefined holds it back. */
  tamper = ({ text }) => text;
  #links = new Set();

  static async start(scope) {
    const double = new RelayDouble();
    const server = createServer((request, response) =>
      double.#proxy(request, response).catch(() => response.destroy()),
    );
    server.on("upgrade", (...args) => double.#link(...args));
    double.url = await scope.listen(server);
    scope.defer(() => double.cut());
    return double;
  }

  /** Waits for a message that `matches`, old or new. */
  sees(what, matches) {
    return until(`the relay sees ${what}`, () => this.messages.find(matches));
  }

  /** Every message of this type that a member has sent, parsed. */
  sent(type) {
    const parsed = this.messages.filter(({ toRelay }) => toRelay).map(({ text }) => JSON.parse(text));
    return parsed.filter((message) => message.type === type);
  }

  beHonest() {
    this.tamper = ({ text }) => text;
  }

  /** Drops every open socket. */
  cut() {
    for (const link of this.#links) link.cut();
  }

  async #proxy(request, response) {
    const body = await buffer(request);
    const { method, headers, url } = request;
    this.traffic.push(url, JSON.stringify(headers), body.toString());
    // A member that fell back to long polling would get past `tamper`.
    if (url.startsWith("/v1/poll")) return response.writeHead(502).end();
    const reply = await new Promise((resolve, reject) =>
      forward(`http://${this.upstream}${url}`, { method, headers, agent: false }, resolve)
        .on("error", reject)
        .end(body),
    );
    const replyBody = await buffer(reply);
    this.traffic.push(replyBody.toString());
    response.writeHead(reply.statusCode, reply.headers).end(replyBody);
  }

  #link(request, socket, head) {
    this.traffic.push(request.url, JSON.stringify(request.headers));
    const headers = Object.entries(request.headers).filter(([name]) => !name.startsWith("sec-websocket"));
    const relay = new WebSocket(`ws://${this.upstream}${request.url}`, {
      headers: Object.fromEntries(headers),
    });
    const link = {
      path: request.url,
      cut: () => {
        this.#links.delete(link);
        relay.terminate();
        socket.destroy();
      },
    };
    this.#links.add(link);
    socket.on("error", link.cut);
    relay.on("error", link.cut).on("open", () =>
      new WebSocketServer({ noServer: true }).handleUpgrade(request, socket, head, (client) => {
        link.toClient = (text) => client.send(text);
        link.toRelay = (text) => relay.send(text);
        const pass = (toRelay) => (data) => {
          const message = { link, toRelay, text: data.toString() };
          this.traffic.push(message.text);
          this.messages.push(message);
          const text = this.tamper(message);
          if (text !== undefined) (toRelay ? link.toRelay : link.toClient)(text);
        };
        client
          .on("message", pass(true))
          .on("close", () => relay.close())
          .on("error", link.cut);
        relay.on("message", pass(false)).on("close", () => client.close());
        relay.on("ping", (data) => client.ping(data));
      }),
    );
  }
}
