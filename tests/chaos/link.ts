// A bad line to the relay, on loopback. TCP turns loss into delay or a cut, so those are what it does.
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "../harness/network.ts";

const MAX_DELAY_MS = 30;

export class BadLink {
  #sockets = new Set();
  #fromRelay = new Set();

  static async start(scope, relay, dice) {
    const link = new BadLink();
    const server = createServer({ noDelay: true }, (near) => {
      const far = connect({ host: "127.0.0.1", port: Number(relay.address.split(":")[1]), noDelay: true });
      link.#fromRelay.add(far.on("close", () => link.#fromRelay.delete(far)));
      link.#carry(near, far, dice);
      link.#carry(far, near, dice);
    });
    link.url = `http://127.0.0.1:${await serve(scope, server)}`;
    scope.defer(() => link.cut());
    return link;
  }

  /** Drops every connection, with whatever was on its way. */
  cut() {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** The open connections stay open, and nothing that the relay sends on them is ever read. */
  stopReading() {
    for (const socket of this.#fromRelay) socket.pause();
  }

  #carry(from, to, dice) {
    let queue = Promise.resolve();
    const later = (step) => {
      const due = sleep(dice.below(MAX_DELAY_MS));
      queue = queue.then(() => due).then(step);
    };
    this.#sockets.add(from);
    from.on("error", () => {});
    from.on("data", (bytes) => later(() => void to.write(bytes)));
    from.on("close", () => {
      this.#sockets.delete(from);
      later(() => void to.end());
    });
  }
}
