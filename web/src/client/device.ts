// A paired device: its connection, its verified view of the fleet, and the orders that it gives.
import type * as W from "../wire/index.ts";
import { MAX_ORDER_BYTES } from "../wire/index.ts";
import { NEW_ORDER, PARCEL, REPLY, VERDICT } from "../wire/kinds.ts";
import { Api } from "./api.ts";
import { digestOf } from "./bytes.ts";
import { Connection } from "./connection.ts";
import { Fleet, type Run, takesAnyOrder } from "./fleet.ts";
import { loadIdentity, saveRoster } from "./identity.ts";
import type { Keyring } from "./keys.ts";
import { keepLockScreen } from "./lock-screen.ts";
import type { Platform } from "./platform.ts";
import type { Roster } from "./roster.ts";
import { unwrap, wrap } from "./seal.ts";
import { headerOf, sign, signedDigest, verify } from "./signed.ts";
import { codeOf, Refusal, Trouble } from "./trouble.ts";
import { WorkQueue } from "./work-queue.ts";

/** A host replies within a moment; past this, a person is better served by being told. */
const REPLY_MS = 20_000;
const MAX_PAGES_KEPT = 100;

/**
 * Only `live` means that what is shown is current. Only a signed roster entry makes it `removed`: a
 * device that the relay merely turns away is `offline`, and keeps trying.
 */
export type Status = "connecting" | "live" | "offline" | "removed";

interface Pending {
  host: W.MemberId;
  digest: W.Digest;
  end(result: W.Verdict | Trouble): void;
}

interface Snapshot {
  at?: number;
  messages: W.FromRelay[];
}

export class Device {
  status: Status = "connecting";
  /** Why it is not live, or the relay's last refusal. */
  trouble?: Trouble;
  /** When what is shown was last known to be current. */
  liveAt?: number;
  /** The relay holds a roster that is not this one's past or future, so answers are stopped. */
  forked = false;
  audience?: W.Audience;
  /** Whether pages reach each of the fleet's devices, by the relay's word. */
  deliveries = new Map<W.MemberId, W.Delivery>();
  /** Counts the times that the relay has ended this device's Away. */
  returns = 0;
  pages = new Map<W.PageId, W.PageView>();
  readonly connection: Connection;
  #skew = 0;
  #looking = false;
  #isRetired = false;
  /** The relay has said something since the last snapshot. */
  #hasNews = false;
  #catchingUp?: Promise<void>;
  #pending = new Set<Pending>();
  #listeners = new Set<() => void>();

  private constructor(
    readonly keyring: Keyring,
    readonly api: Api,
    readonly fleet: Fleet,
  ) {
    this.connection = new Connection(api, {
      head: () => fleet.roster.head,
      receive: (message) => this.#receive(message).finally(() => this.#changed()),
      lost: (why) => this.#lost(why),
    });
  }

  /** The device that this storage holds, if any. It connects on `start`. */
  static async load(platform: Platform): Promise<Device | undefined> {
    const identity = await loadIdentity(platform.storage);
    if (!identity) return undefined;
    const { relay, fleet, keyring, roster } = identity;
    const device = new Device(
      keyring,
      new Api(platform, relay, fleet, keyring),
      await Fleet.of(roster, keyring),
    );
    await device.#keepLockScreen();
    return device;
  }

  get id(): W.MemberId {
    return this.keyring.id;
  }

  get grant(): W.Grant | undefined {
    return this.fleet.roster.member(this.id)?.grant;
  }

  /** Neither live nor about to be. */
  get away(): boolean {
    return this.status === "offline" || this.status === "removed";
  }

  /** The time by the relay's clock, for ages: a phone's own may be off. */
  now(): number {
    return Date.now() + this.#skew;
  }

  /** Connects, or connects afresh and so refetches everything. */
  start(): void {
    if (this.status === "live") this.#leave("connecting");
    if (this.grant && !this.#isRetired) this.connection.start();
  }

  stop(): void {
    this.connection.stop();
    this.#leave("offline");
  }

  /** Stops for good, since the browser has given up its keys. */
  retire(): void {
    this.#isRetired = true;
    this.stop();
  }

  /** Calls `listener` after every change, until the function given back is called. */
  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Shows what was last saved, until the relay says more. */
  restore(): Promise<void> {
    return this.connection.work.alone(async () => {
      const { storage } = this.api.platform;
      const removal = ((await storage.get("removal")) ?? []) as W.Signed<W.Entry>[];
      // A window that was left open may have saved one of a fleet that this browser has since left.
      if (removal[0] === this.fleet.roster.entries[0])
        await this.#adopt(await this.fleet.roster.extended(0, removal));
      const snapshot = (await storage.get("snapshot")) as Snapshot | undefined;
      this.liveAt = snapshot?.at;
      const work = new WorkQueue();
      const take = (message: W.FromRelay) => () => this.fleet.restore(message).then(() => this.#changed());
      const messages = snapshot?.messages ?? [];
      await Promise.allSettled(
        messages.map((one) => work[takesAnyOrder(one) ? "together" : "alone"](take(one))),
      );
    });
  }

  async save(): Promise<void> {
    const isLive = this.status === "live";
    if (this.#isRetired || !(isLive || this.#hasNews)) return;
    this.#hasNews = false;
    const snapshot: Snapshot = { at: isLive ? this.now() : this.liveAt, messages: this.fleet.snapshot() };
    await this.api.platform.storage.set("snapshot", snapshot);
  }

  /** Tells the relay whether a person has the app in front of them, which delays pages. */
  look(looking: boolean): void {
    this.#looking = looking;
    this.connection.send({ type: "looking", looking });
  }

  /** `shown` is the `ask` text that the person saw: the request's own, or the revealed one. */
  async answer(run: Run, request: W.Request, choice: W.Choice, shown = request.ask): Promise<W.Verdict> {
    return this.order(run, { type: "answer", request: request.id, digest: await digestOf(shown), choice });
  }

  /** Gives the host's own signed verdict. Throws a `Trouble` where none came, which settles nothing. */
  async order(run: Pick<Run, "host" | "id">, act: W.Act): Promise<W.Verdict> {
    const { roster, hosts } = this.fleet;
    const host = hosts.get(run.host);
    if (!host) throw new Trouble("unknown", "that host has left the fleet");
    if (this.forked || this.fleet.forkedFrom(host.id)) {
      throw new Trouble("forked", "the fleet's roster has forked, so answers are stopped");
    }
    const order = await sign<W.Order>(
      NEW_ORDER,
      { host: host.id, run: run.id, head: roster.head, act, by: this.fleet.whoIs(this.id) },
      this.keyring,
      roster.fleet,
    );
    const parcel = await wrap(PARCEL, { order }, host.keys.seal, this.fleet.roster.fleet);
    if (parcel.length > MAX_ORDER_BYTES)
      throw new Trouble("limit", "that text is too long to send; shorten it");
    const digest = await signedDigest(order);
    return new Promise((resolve, reject) => {
      const end = (result: W.Verdict | Trouble) => {
        clearTimeout(timer);
        this.#pending.delete(pending);
        result instanceof Trouble ? reject(result) : resolve(result);
      };
      const timer = setTimeout(
        end,
        REPLY_MS,
        new Trouble("unconfirmed", `${host.name} has not confirmed it; try again`),
      );
      const pending = { host: host.id, digest, end };
      this.#pending.add(pending);
      if (!this.connection.send({ type: "order", host: host.id, parcel })) end(offline());
    });
  }

  /** Takes a message that came in answer to a request, as if the connection had brought it. */
  hear(message: W.FromRelay): Promise<void> {
    return this.connection.work.alone(() => this.#receive(message).finally(() => this.#changed()));
  }

  /** Keeps the later word on each page to this device, whether it came by the socket or was fetched. */
  notePages(pages: W.PageView[]): void {
    for (const page of pages.toSorted((a, b) => a.created - b.created)) {
      const known = this.pages.get(page.id);
      if (page.device === this.id && page.updated >= (known?.updated ?? 0)) this.pages.set(page.id, page);
      if (this.pages.size > MAX_PAGES_KEPT) this.pages.delete(this.pages.keys().next().value ?? "");
    }
    this.#changed();
  }

  /** Fetches the roster entries that this device lacks. */
  catchUp(): Promise<void> {
    return this.connection.work.alone(() => this.#catchUp());
  }

  /** Takes on a roster that this device has just written, without waiting to hear it from the relay. */
  learn({ entries }: Roster): Promise<void> {
    return this.connection.work.alone(async () => {
      const { len } = this.fleet.roster.head;
      await this.#adopt(await this.fleet.roster.extended(len, entries.slice(len)));
    });
  }

  #catchUp(): Promise<void> {
    this.#catchingUp ??= this.api
      .roster(this.fleet.roster)
      .then((roster) => this.#adopt(roster))
      .finally(() => (this.#catchingUp = undefined));
    return this.#catchingUp;
  }

  async #adopt(roster: Roster): Promise<void> {
    if (roster === this.fleet.roster) return;
    await this.fleet.adopt(roster);
    const { storage } = this.api.platform;
    if (this.grant) {
      await saveRoster(storage, roster);
      await this.#keepLockScreen();
    } else {
      // Kept apart from the roster, the last one whose reading key this device can open.
      await storage.set("removal", roster.entries);
      await storage.set("lock-screen", undefined);
      this.stop();
    }
    this.#changed();
  }

  /** Without it a locked phone's notifications are plainer, which is no reason to stop. */
  #keepLockScreen(): Promise<void> {
    const { platform, relay } = this.api;
    return keepLockScreen(platform.storage, relay, this.fleet.roster, this.keyring).catch(console.warn);
  }

  async #receive(message: W.FromRelay): Promise<void> {
    const { roster } = this.fleet;
    await this.fleet.take(message, () => this.#catchUp());
    this.#hasNews = true;
    switch (message.type) {
      case "welcome":
        this.#skew = message.now - Date.now();
        this.forked = roster.standing(message.head) === "forked";
        if (roster.standing(message.head) === "ahead") await this.api.offer(roster, message.head.len);
        break;
      case "roster":
        if (message.roster.from > roster.head.len) return this.#catchUp();
        try {
          await this.#adopt(await roster.extended(message.roster.from, message.roster.entries));
        } catch (error) {
          this.forked ||= codeOf(error) === "out_of_order";
        }
        break;
      case "synced":
        if (!this.grant) break;
        this.status = "live";
        this.trouble = undefined;
        this.look(this.#looking);
        break;
      case "audience":
        this.audience = message.audience;
        break;
      case "deliveries":
        this.deliveries = new Map(message.devices.map(({ device, delivery }) => [device, delivery]));
        break;
      case "page":
        this.notePages([message.page]);
        break;
      case "back":
        this.returns++;
        break;
      case "reply":
        return this.#takeReply(message.reply);
      case "undelivered": {
        const why = `${this.fleet.nameOf(message.host)} is out of contact, so nothing was sent`;
        for (const { host, end } of this.#pending)
          if (host === message.host) end(new Trouble("undelivered", why));
        break;
      }
      case "refused":
        this.trouble = new Refusal(message.problem);
    }
  }

  async #takeReply(signed: W.Signed<W.Reply>): Promise<void> {
    const { roster, hosts } = this.fleet;
    const author = hosts.get(headerOf(signed).kid);
    if (!author) return;
    const { order, result } = await verify(REPLY, signed, author.keys, roster.fleet);
    const verdict = await unwrap(VERDICT, result, this.keyring.seal, roster.fleet);
    for (const { host, digest, end } of this.#pending)
      if (host === author.id && digest === order) end(verdict);
  }

  async #lost(why: unknown): Promise<void> {
    const { roster } = this.fleet;
    this.trouble = why instanceof Trouble ? why : undefined;
    this.#leave("offline");
    const head = this.trouble?.head;
    if (head) this.forked = roster.standing(head) === "forked";
    // A relay restored from a backup may not know this device, which then cannot sign in to refill it.
    if (head && roster.standing(head) === "ahead")
      await this.api.offer(roster, head.len, { signedIn: false });
  }

  #leave(status: "connecting" | "offline"): void {
    if (this.status === "live") this.liveAt = this.now();
    this.status = this.grant ? status : "removed";
    this.fleet.dropLives();
    const why = "the connection dropped before the host confirmed it";
    for (const { end } of this.#pending) end(new Trouble("unconfirmed", why));
    this.#changed();
  }

  #changed(): void {
    for (const listener of this.#listeners) listener();
  }
}

const offline = (): Trouble => new Trouble("offline", "this device is offline, so nothing was sent");
