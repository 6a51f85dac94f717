// The fleet as this device has verified it. The relay's word is taken only for who is connected and what
// has left the list. No I/O: messages go in, and state comes out.
import type * as W from "../wire/index.ts";
import { CARD, HEALTH, LABEL, LIVE, LIVE_UPDATE, MARK, SEEN, UPDATE } from "../wire/kinds.ts";
import type { Keyring } from "./keys.ts";
import { demand, type Roster } from "./roster.ts";
import { Reader } from "./seal.ts";
import { headerOf, unverified, verify } from "./signed.ts";

/** Counters of runs that have left the list, kept so that the relay cannot bring back an older state. */
const MAX_REMEMBERED_COUNTERS = 50_000;

/** A run's start is by its host's clock, and a roster entry by the relay's. */
const CLOCK_SLACK_MS = 24 * 60 * 60 * 1000;

const UNREADABLE_HEALTH: W.Health = {
  warnings: ["It has a warning that this device cannot read. Run `agent-bridge doctor` there."],
};

export interface Host {
  id: W.MemberId;
  name: string;
  keys: W.Keys;
  view: W.HostView;
  /** The furthest that it has said its roster goes. */
  head?: W.Head;
  /** For a sandbox, the reusable invite that let it in. */
  invite?: W.MemberId;
  /** What it says keeps it from seeing its agents, or from telling of them. */
  warnings: string[];
}

export interface Note {
  counter: number;
  name: string | null;
  locked: boolean;
  cleared: number | null;
}

export type NoteChange = Partial<Omit<Note, "counter">>;

/** Replaced whole on each change, so a view can tell by identity what to draw again. */
export interface Run {
  /** `HOST/RUN`, since a run's id is unique only on its host. */
  key: string;
  host: W.MemberId;
  id: W.RunId;
  envelope: W.Envelope;
  card: W.Card;
  /** False where `card` only says that the real one could not be opened. */
  readable: boolean;
  /** Only while its host is in contact. */
  live?: W.Live;
  note?: Note;
  signed: W.Signed<W.Update>;
}

export const runKey = (host: W.MemberId, run: W.RunId): string => `${host}/${run}`;

/** Counters order these, so any number may be taken at once, and the browser verifies them in parallel. */
export const takesAnyOrder = ({ type }: W.FromRelay): boolean => type === "run" || type === "live";

export class Fleet {
  hosts = new Map<W.MemberId, Host>();
  runs = new Map<string, Run>();
  /** Of members and invites, removed ones too. */
  names = new Map<W.MemberId, string>();
  #marks = new Map<string, { note: Note; signed: W.Signed<W.Mark>; signer: W.MemberId }>();
  #people = new Map<W.PersonId, { name?: string; from: W.Profile }>();
  #namesakes = new Map<string, number>();
  #lives = new Map<string, W.Live>();
  #counters = new Map<string, number>();
  /** Hosts and runs that the relay has yet to mention on this connection. */
  #unconfirmed = new Set<string>();

  private constructor(
    public roster: Roster,
    public reader: Reader,
    private readonly keyring: Keyring,
  ) {}

  static async of(roster: Roster, keyring: Keyring): Promise<Fleet> {
    const fleet = new Fleet(roster, await Reader.of(roster, keyring), keyring);
    await fleet.#readNames();
    return fleet;
  }

  /** Moves on to a longer roster, and drops whoever it removes. */
  async adopt(roster: Roster): Promise<void> {
    if (roster.epochs.length > this.reader.byEpoch.length && roster.member(this.keyring.id)) {
      this.reader = await Reader.of(roster, this.keyring);
    }
    this.roster = roster;
    await this.#readNames();
    for (const { id, view } of [...this.hosts.values()]) {
      await this.identify(id, view.pass).catch(() => this.#dropHost(id));
    }
  }

  /** A host's keys and name, from the chain or its pass. Only history may ask for a removed one's. */
  async identify(id: W.MemberId, pass: W.Signed<W.Pass> | null, { evenRemoved = false } = {}) {
    const { keys, invite } = await this.roster.host(id, pass, { evenRemoved });
    return { keys, invite, name: invite ? `${this.nameOf(invite)} ${id.slice(0, 4)}` : this.nameOf(id) };
  }

  nameOf(id: W.MemberId): string {
    return this.hosts.get(id)?.name || this.names.get(id) || id.slice(0, 8);
  }

  /** Whose a host or a device is, or was at a time. */
  holderOf(id: W.MemberId, at?: number): W.PersonId | undefined {
    return this.roster.personOf(this.hosts.get(id)?.invite ?? id, at);
  }

  personName(id: W.PersonId): string {
    return this.#people.get(id)?.name || id.slice(0, 8);
  }

  /** A device or a host, after its person's name if it has one. */
  whoIs(id: W.MemberId, at?: number): string {
    const person = this.holderOf(id, at);
    return person ? `${this.personName(person)} (${this.nameOf(id)})` : this.nameOf(id);
  }

  /** Takes a message from the relay, or throws where it does not verify. */
  async take(message: W.FromRelay, catchUp: () => Promise<void>): Promise<void> {
    switch (message.type) {
      case "welcome":
        this.#unconfirmed = new Set([...this.hosts.keys(), ...this.runs.keys()]);
        return this.dropLives();
      case "synced":
        for (const key of this.#unconfirmed) this.hosts.has(key) ? this.#dropHost(key) : this.#dropRun(key);
        return this.#unconfirmed.clear();
      case "host":
        return this.#takeHost(message.host);
      case "host_gone":
        return this.#dropHost(message.host);
      case "run":
        return this.#takeUpdate(message.update, catchUp);
      case "run_gone":
        return this.#dropRun(runKey(message.host, message.run));
      case "live":
        return this.#takeLive(message.live);
      case "mark":
        return this.#takeMark(message.mark);
    }
  }

  /** Takes a message of `snapshot`. An update's signature was checked before it was stored beside the keys. */
  restore(message: W.FromRelay): Promise<void> {
    const stay = async () => {};
    return message.type === "run" ? this.#takeUpdate(message.update, stay, true) : this.take(message, stay);
  }

  /** The messages that would rebuild this state, still signed and sealed, and with no live part. */
  snapshot(): W.FromRelay[] {
    const blockedFirst = [...this.runs.values()].sort(
      (a, b) => b.card.requests.length - a.card.requests.length,
    );
    return [
      ...[...this.hosts.values()].map(({ view }): W.FromRelay => ({ type: "host", host: view })),
      ...[...this.#marks.values()].map(({ signed }): W.FromRelay => ({ type: "mark", mark: signed })),
      ...blockedFirst.map(({ signed }): W.FromRelay => ({ type: "run", update: signed })),
    ];
  }

  /** What is live stops being so once its host, or the relay, is out of contact. */
  dropLives(host = ""): void {
    for (const key of [...this.#lives.keys()]) {
      if (!key.startsWith(host)) continue;
      this.#lives.delete(key);
      this.#touch(key);
    }
  }

  /** Whether a host has signed a roster that is not this one's past or future. */
  forkedFrom(host: W.MemberId): boolean {
    const head = this.hosts.get(host)?.head;
    return head !== undefined && this.roster.standing(head) === "forked";
  }

  async #takeHost(view: W.HostView): Promise<void> {
    const { id } = view;
    const { keys, name, invite } = await this.identify(id, view.pass);
    const before = this.hosts.get(id);
    const host: Host = { id, name, keys, view, invite, head: before?.head, warnings: before?.warnings ?? [] };
    this.hosts.set(id, host);
    this.#unconfirmed.delete(id);
    if (!view.online) this.dropLives(id);
    if (!view.seen) return;
    const { head, health } = await verify(SEEN, view.seen, keys, this.roster.fleet);
    this.#noteHead(id, head);
    const opened = health && (await this.reader.open(HEALTH, health, id).catch(() => UNREADABLE_HEALTH));
    host.warnings = opened?.warnings ?? [];
  }

  async #takeUpdate(signed: W.Signed<W.Update>, catchUp: () => Promise<void>, saved = false): Promise<void> {
    const host = this.#author(signed);
    const claimed = unverified(UPDATE, signed);
    const key = runKey(host.id, claimed.envelope.run);
    const held = this.runs.get(key);
    // Most of what a reconnect brings is, to the byte, what has been verified already.
    if (held?.signed === signed && held.readable) return void this.#unconfirmed.delete(key);
    const { head, counter, envelope, card } = saved
      ? claimed
      : await verify(UPDATE, signed, host.keys, this.roster.fleet);
    this.#unconfirmed.delete(key);
    this.#noteHead(host.id, head);
    if (this.roster.standing(head) === "behind") await catchUp().catch(() => {});
    const opened = await this.reader.open(CARD, card, host.id).catch(() => undefined);
    if (!this.hosts.has(host.id) || !this.#advance(key, counter)) return;
    const run = { key, host: host.id, id: envelope.run, envelope, signed };
    this.runs.set(key, { ...run, card: opened ?? unreadable(envelope), readable: opened !== undefined });
    this.#touch(key);
  }

  async #takeLive(signed: W.Signed<W.LiveUpdate>): Promise<void> {
    const host = this.#author(signed);
    const { run, counter, live } = await verify(LIVE_UPDATE, signed, host.keys, this.roster.fleet);
    const [key, opened] = [runKey(host.id, run), await this.reader.open(LIVE, live, host.id)];
    if (!this.#advance(`live:${key}`, counter)) return;
    this.#lives.set(key, opened);
    this.#touch(key);
  }

  async #takeMark(signed: W.Signed<W.Mark>): Promise<void> {
    const signer = headerOf(signed).kid;
    const device = this.roster.joined.get(signer);
    demand(device?.grant.type === "device", "unknown");
    const { host, run, counter, name, locked, cleared } = await verify(
      MARK,
      signed,
      device.keys,
      this.roster.fleet,
    );
    const key = runKey(host, run);
    const known = this.#marks.get(key);
    // Of two with one counter, the relays keep the same one as this does.
    if (known && (counter === known.note.counter ? signed < known.signed : counter < known.note.counter))
      return;
    const label = name && (await this.reader.open(LABEL, name, signer).catch(() => undefined));
    this.#marks.set(key, { note: { counter, name: label?.name ?? null, locked, cleared }, signed, signer });
    this.#touch(key);
  }

  #author(signed: string): Host {
    const host = this.hosts.get(headerOf(signed).kid);
    demand(host, "unknown");
    return host;
  }

  #advance(key: string, counter: number): boolean {
    if (counter < (this.#counters.get(key) ?? 0)) return false;
    this.#counters.delete(key);
    this.#counters.set(key, counter);
    if (this.#counters.size > MAX_REMEMBERED_COUNTERS)
      this.#counters.delete(this.#counters.keys().next().value ?? "");
    return true;
  }

  #noteHead(id: W.MemberId, head: W.Head): void {
    const host = this.hosts.get(id);
    if (host && head.len >= (host.head?.len ?? 0)) host.head = head;
  }

  #touch(key: string): void {
    const run = this.runs.get(key);
    if (run) this.runs.set(key, { ...run, live: this.#lives.get(key), note: this.#noteOn(run) });
  }

  /**
   * A name or a clearing outlasts its signer's right to answer, on the runs that it could have seen by then. Any other
   * mark still moves the counter, which the next must pass, and keeps its lock, which hides nothing.
   */
  #noteOn({ key, card }: Run): Note | undefined {
    const mark = this.#marks.get(key);
    if (!mark) return undefined;
    const until = this.roster.answeredUntil.get(mark.signer) ?? -Infinity;
    const counts = this.roster.mayAnswer(mark.signer) || card.started < until + CLOCK_SLACK_MS;
    return counts ? mark.note : { ...mark.note, name: null, cleared: null };
  }

  #dropRun(key: string): void {
    for (const map of [this.runs, this.#lives, this.#marks]) map.delete(key);
  }

  #dropHost(id: W.MemberId): void {
    this.hosts.delete(id);
    for (const run of [...this.runs.values()]) if (run.host === id) this.#dropRun(run.key);
  }

  async #readNames(): Promise<void> {
    for (const [id, { profile, namedBy }] of this.roster.people) {
      if (this.#people.get(id)?.from === profile) continue;
      const opened = await this.reader.open(LABEL, profile.label, namedBy).catch(() => undefined);
      this.#people.set(id, { name: opened?.name, from: profile });
    }
    for (const [id, { label }] of [...this.roster.joined, ...this.roster.invites]) {
      if (this.names.has(id)) continue;
      const opened = await this.reader.open(LABEL, label, id).catch(() => undefined);
      const name = opened?.name ?? "";
      // Two phones often pair under one name, and an outcome must say which of them answered.
      const namesakes = this.roster.joined.has(id) ? (this.#namesakes.get(name) ?? 0) + 1 : 0;
      if (namesakes) this.#namesakes.set(name, namesakes);
      this.names.set(id, name && namesakes > 1 ? `${name} (${namesakes})` : name);
    }
  }
}

/** The run's state is still known, and saying so beats dropping it. */
function unreadable(envelope: W.Envelope): W.Card {
  return {
    name: "Unreadable run",
    agent: "",
    project: "",
    branch: null,
    cwd: "",
    mode: null,
    started: envelope.since,
    guess: false,
    trouble: "This device cannot read this run. Reload the app to update it, or look at the terminal.",
    exit: null,
    requests: [],
    settled: [],
    last_message: null,
    timeline: [],
    nonce: "",
    steerable: false,
    steered: null,
    switches: [],
  };
}
