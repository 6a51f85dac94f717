// Keeps one connection to the relay alive, and hands its messages on in order.
import type { FromRelay, Head, ToRelay } from "../wire/index.ts";
import { SILENCE_SECONDS } from "../wire/index.ts";
import type { Api } from "./api.ts";
import { takesAnyOrder } from "./fleet.ts";
import { Opening } from "./opening.ts";
import { type Ends, openSocket, type Send } from "./transport.ts";
import { codeOf, Refusal, Trouble } from "./trouble.ts";
import { WorkQueue } from "./work-queue.ts";

const FIRST_RETRY_MS = 250;
/** Someone may be looking at the page, so it never waits long. */
const LAST_RETRY_MS = 8000;
/** After a WebSocket failed where polling worked, new connections poll for this long. */
const POLL_FOR_MS = 5 * 60_000;
/** A connection that lasted this long was a good one, and the back-off starts over. */
const STEADY_MS = 5000;

export interface Listener {
  head(): Head;
  receive(message: FromRelay): Promise<void>;
  lost(why: unknown): Promise<void>;
}

export class Connection {
  polling = false;
  /** Arriving messages take their turns here, as does whatever else changes what they change. */
  readonly work = new WorkQueue();
  #life?: AbortController;
  #send?: Send;
  #running = false;
  #retry?: ReturnType<typeof setTimeout>;
  #failures = 0;
  #pollUntil = 0;

  constructor(
    private readonly api: Api,
    private readonly listener: Listener,
  ) {}

  /** Connects afresh, now, in place of any connection that there is. */
  start(): void {
    this.stop();
    this.#running = true;
    this.#failures = 0;
    void this.#connect();
  }

  stop(): void {
    const life = this.#life;
    this.#running = false;
    this.#life = this.#send = undefined;
    clearTimeout(this.#retry);
    life?.abort();
  }

  /** False where there is no connection to send it on. */
  send(message: ToRelay): boolean {
    this.#send?.(message);
    return this.#send !== undefined;
  }

  async #connect(): Promise<void> {
    const [life, began] = [new AbortController(), Date.now()];
    this.#life = life;
    const ended = new Promise((resolve) => life.signal.addEventListener("abort", resolve));
    let why: unknown = new Trouble("unreachable", `cannot reach the relay at ${this.api.relay}`);
    let silence: ReturnType<typeof setTimeout> | undefined;
    const opening = new Opening();
    const receive = (message: FromRelay) => {
      if (life.signal.aborted) return;
      clearTimeout(silence);
      silence = setTimeout(() => life.abort(), SILENCE_SECONDS * 1000);
      if (message.type === "ping") this.send({ type: "pong", n: message.n });
      else if (message.type === "bye") {
        why = new Refusal(message.problem);
        life.abort();
      } else {
        for (const next of opening.release(message)) {
          const take = async () => this.#life === life && this.listener.receive(next);
          // What fails to verify is dropped; it must not stop what follows.
          this.work[takesAnyOrder(next) ? "together" : "alone"](take).catch(() => {});
        }
      }
    };
    try {
      const send = await this.#open({ receive, life });
      if (!life.signal.aborted) this.#send = send;
      await ended;
    } catch (error) {
      if (!life.signal.aborted) why = error;
    }
    clearTimeout(silence);
    if (this.#life !== life) return;
    this.#send = undefined;
    life.abort();
    if (codeOf(why) !== "unreachable") this.api.signOut();
    await this.work.alone(async () => this.#life === life && this.listener.lost(why)).catch(() => {});
    if (!this.#running || this.#life !== life) return;
    if (Date.now() - began > STEADY_MS) this.#failures = 0;
    const wait = Math.min(LAST_RETRY_MS, FIRST_RETRY_MS * 2 ** this.#failures++);
    this.#retry = setTimeout(() => this.#connect(), wait * (0.5 + Math.random() / 2));
  }

  async #open(ends: Ends): Promise<Send | undefined> {
    const greet = () => this.api.greeting(this.listener.head());
    const trySocket = Date.now() >= this.#pollUntil;
    this.polling = false;
    if (trySocket) {
      // The socket opens while the challenge is fetched.
      const hello = greet();
      const [socket] = await Promise.all([openSocket(this.api, hello, ends), hello]);
      if (socket || ends.life.signal.aborted) return socket;
    }
    this.polling = true;
    const [{ openPoll }, hello] = await Promise.all([import("./polling.ts"), greet()]);
    if (ends.life.signal.aborted) return undefined;
    const poll = await openPoll(this.api, hello, ends);
    if (trySocket) this.#pollUntil = Date.now() + POLL_FOR_MS;
    return poll;
  }
}
