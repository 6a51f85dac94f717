// The relay's HTTP routes, and signing in. Nothing that comes back is trusted here.
import type * as W from "../wire/index.ts";
import { MAX_FRAME_BYTES, VERSION } from "../wire/index.ts";
import { SIGN_IN } from "../wire/kinds.ts";
import type { Keyring } from "./keys.ts";
import type { Platform } from "./platform.ts";
import { Roster } from "./roster.ts";
import { sign } from "./signed.ts";
import { codeOf, Refusal, Trouble } from "./trouble.ts";

/** Longer than a long poll, which ends within 25 s. */
const REQUEST_MS = 35_000;
/** A person is waiting. The relay itself gives up on its database after 10 s. */
const SAVE_MS = 12_000;

interface Options {
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export class Api {
  #session?: { token: string; renewAt: number };

  constructor(
    readonly platform: Platform,
    readonly relay: string,
    private readonly fleet: W.FleetId,
    private readonly signer: Keyring,
    private readonly pass: W.Signed<W.Pass> | null = null,
  ) {}

  /** A request with no token. */
  async request<T>(method: string, path: string, { body, headers, signal }: Options = {}): Promise<T> {
    const abort = new AbortController();
    const stop = () => abort.abort();
    const timer = setTimeout(stop, REQUEST_MS);
    signal?.addEventListener("abort", stop);
    if (signal?.aborted) stop();
    const { fetch } = this.platform;
    let problem: Partial<W.Problem> | undefined;
    try {
      const response = await fetch(`${this.relay}/v1/${path}`, {
        method,
        headers: { ...(body === undefined ? {} : { "content-type": "application/json" }), ...headers },
        body: JSON.stringify(body),
        cache: "no-store",
        credentials: "same-origin",
        signal: abort.signal,
      });
      const text = await response.text();
      if (response.ok) return (text ? JSON.parse(text) : undefined) as T;
      problem = JSON.parse(text);
    } catch {
      // No answer, or one from something in between: the relay's own are JSON.
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", stop);
    }
    // Many gateways also refuse with a code and a message. Only the relay adds `head`, if only as null.
    if (problem?.code && problem.message && problem.head !== undefined) {
      throw new Refusal(problem as W.Problem);
    }
    throw new Trouble(
      "unreachable",
      `cannot reach the relay at ${this.relay}; check your connection, and that it is running`,
    );
  }

  /** A request as this member, signing in when needed. */
  async call<T>(method: string, path: string, body?: unknown, signal?: AbortSignal): Promise<T> {
    const attempt = async () => {
      const headers = { authorization: `Bearer ${await this.token(signal)}` };
      return this.request<T>(method, path, { body, headers, signal });
    };
    return attempt().catch((error) => {
      if (codeOf(error) !== "unauthorized") throw error;
      this.signOut();
      return attempt();
    });
  }

  /** A call that is part of saving a change. With no answer, nobody knows whether the change was made. */
  save<T>(method: string, path: string, body?: unknown): Promise<T> {
    return this.call<T>(method, path, body, AbortSignal.timeout(SAVE_MS)).catch((error) => {
      if (codeOf(error) !== "unreachable") throw error;
      throw new Trouble("unconfirmed", "cannot reach the relay, so the change is not confirmed; try again");
    });
  }

  async token(signal?: AbortSignal): Promise<string> {
    if (this.#session && Date.now() < this.#session.renewAt) return this.#session.token;
    const body = await this.#proof(signal);
    const { token, expires_in } = await this.request<W.Session>("POST", "sign-in", { body, signal });
    this.#session = { token, renewAt: Date.now() + (expires_in * 1000) / 2 };
    return token;
  }

  /** A connection's first message. With no token at hand it carries a proof, which takes one round trip and not two. */
  async greeting(head: W.Head): Promise<W.ToRelay> {
    const session = this.#session;
    if (session && Date.now() < session.renewAt)
      return { type: "hello", version: VERSION, token: session.token, head };
    return { type: "sign_in", sign_in: await this.#proof(), head };
  }

  async #proof(signal?: AbortSignal): Promise<W.SignIn> {
    const { challenge } = await this.request<W.Challenge>("POST", "challenge", { signal });
    const proof = await sign(SIGN_IN, { challenge }, this.signer, this.fleet);
    return { proof, pass: this.pass, version: VERSION };
  }

  signOut(): void {
    this.#session = undefined;
  }

  /** The relay's roster, verified, reading on from `known`. */
  async roster(known?: Roster): Promise<Roster> {
    for (let roster = known; ; ) {
      const from = roster?.head.len ?? 0;
      const { entries, head } = await this.call<W.Entries>("GET", `roster?from=${from}`);
      roster = await (roster ? roster.extended(from, entries) : Roster.from(entries));
      if (roster.fleet !== this.fleet) throw new Trouble("forked", "the relay sent another fleet's roster");
      if (entries.length === 0 || roster.head.len >= head.len) return roster;
    }
  }

  /** Offers a roster's entries from an index on. They prove themselves, so a token is optional. */
  async offer(roster: Roster, start: number, { signedIn = true } = {}): Promise<void> {
    const path = `fleets/${this.fleet}/roster`;
    for (let from = start; from < roster.head.len; ) {
      let room = MAX_FRAME_BYTES / 2;
      const entries = roster.entries.slice(from).filter((entry) => {
        room -= entry.length;
        return room >= 0;
      });
      const body: W.Entries = { from, entries, head: roster.head };
      if (from + entries.length === roster.head.len) body.link_keys = Object.fromEntries(roster.linkKeys);
      await (signedIn ? this.call("POST", path, body) : this.request("POST", path, { body }));
      from += entries.length;
    }
  }
}
