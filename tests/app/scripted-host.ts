// A host that says whatever a test wants, through the real protocol: for states that no agent shows on cue.
import { randomBytes } from "node:crypto";
import { WebSocket } from "ws";
import { Api } from "../../web/src/client/api.ts";
import { parseAsk } from "../../web/src/client/ask.ts";
import { digestOf, hex, sha256, utf8 } from "../../web/src/client/bytes.ts";
import { Connection } from "../../web/src/client/connection.ts";
import { invite } from "../../web/src/client/enrol.ts";
import { newKeyring } from "../../web/src/client/keys.ts";
import { parseLink } from "../../web/src/client/link.ts";
import { join } from "../../web/src/client/manage.ts";
import { sealer, unwrap, wrap } from "../../web/src/client/seal.ts";
import { keyringOf } from "../../web/src/client/seed.ts";
import { headerOf, sign, signedDigest, verify } from "../../web/src/client/signed.ts";
import * as K from "../../web/src/wire/kinds.ts";
import { AUDIT, ORDER, RECORD, SUMMARY } from "../../web/src/wire/records.ts";
import { until } from "../harness/wait.ts";

const newId = () => randomBytes(16).toString("hex");

export const permission = (tool, input, more = {}) => ({
  type: "permission",
  tool,
  input,
  extra: null,
  rules: [],
  ...more,
});
export const command = (command, description = null, more = {}) =>
  permission("Bash", { type: "command", command, description }, more);

/** A card's `steering`, with one message that has this fate. */
export const withMessage = (message, fate) => ({
  ...{ caveat: null, waits_for: null, can_retry: false, can_resume: false },
  messages: [{ ...message, fate }],
});

export class ScriptedHost {
  runs = new Map();
  /** Every order that it has received, as `{ device, run, act }`. */
  orders = [];
  /** Set to keep orders unanswered until `release`. */
  holding = false;
  /** Set to a reason, to refuse every answer with it. */
  refusal;
  #warnings = [];
  #held = [];
  #counter = 0;
  #welcomed = false;
  #sealers = [];

  /** `owner` is a harness `Device`. */
  static async join(scope, owner, name) {
    const host = new ScriptedHost();
    const { relay, link } = parseLink((await invite(owner.client, { type: "host" }, name, 600_000)).url);
    host.keyring = await newKeyring();
    host.id = host.keyring.id;
    const before = owner.client.fleet.roster;
    host.roster = await join(before, await keyringOf(link.seed), host.keyring.keys, name, Date.now());
    const api = new Api({ fetch, WebSocket }, relay, link.fleet, host.keyring);
    await api.offer(host.roster, before.head.len, { signedIn: false });
    host.connection = new Connection(api, {
      head: () => host.roster.head,
      receive: (message) => host.#receive(message),
      lost: async () => {},
    });
    scope.defer(() => host.disconnect());
    await host.connect();
    return host;
  }

  connect() {
    this.#welcomed = false;
    this.connection.start();
    return until("the scripted host is connected", () => this.#welcomed);
  }

  /** Tells the relay which runs there are, so that it drops the rest. */
  sync() {
    this.connection.send({ type: "synced", runs: [...this.runs.keys()] });
  }

  disconnect() {
    this.connection.stop();
  }

  /** Tells of its own health. */
  warn(warnings) {
    this.#warnings = warnings;
    return this.#sendSeen();
  }

  /** Starts a run. Fields are the card's, with `state`, `since`, `busy`, `parent`, `live`, its
   * requests' `limit`, and `pages` for a stall or an end that pages. */
  async run(name, fields = {}) {
    const now = Date.now();
    const run = {
      ...{ id: newId(), state: "working", since: now, parent: null, live: {} },
      ...{
        name,
        agent: "Claude Code",
        project: "shop",
        branch: "main",
        cwd: "/home/dev/shop",
        mode: "default",
      },
      ...{ started: fields.since ?? now, guess: false, trouble: null, exit: null, requests: [], settled: [] },
      ...{ last_message: null, timeline: [], nonce: newId(), steerable: false, steered: null, switches: [] },
    };
    this.runs.set(run.id, run);
    await this.change(run, fields);
    return run;
  }

  change(run, fields) {
    Object.assign(run, fields.state ? { since: Date.now() } : {}, fields);
    return this.connection.work.alone(() => this.#report(run));
  }

  /** Blocks a run. Fields are the request's, with `exact` for what Reveal gives. */
  async ask(run, ask, { exact, ...fields } = {}) {
    const title = ask.input?.command ? `Bash: ${ask.input.command.slice(0, 80)}` : (ask.tool ?? ask.type);
    const request = {
      ...{ id: newId(), since: Date.now(), title, ask: JSON.stringify(ask), masked: exact !== undefined },
      ...{ subagent: null, hides_dialog: false, terminal_only: null, ...fields },
    };
    Object.defineProperty(request, "exact", { value: exact && JSON.stringify(exact), writable: true });
    await this.change(run, { state: "blocked", since: request.since, requests: [...run.requests, request] });
    return request;
  }

  async settle(run, request, outcome, { at = Date.now(), answer = null } = {}) {
    const { id, title, ask } = request;
    run.requests = run.requests.filter((other) => other !== request);
    run.settled.push({ request: id, title, outcome, at, kind: parseAsk(ask)?.type });
    if (run.requests.length === 0) Object.assign(run, { state: "working", since: at });
    await this.#record(run, request, { outcome, answer }, { at });
    await this.#report(run);
  }

  /** Tells what the agent did after a request was settled. */
  async follow(run, request, went_ahead, mode = null) {
    const settled = run.settled.find((one) => one.request === request.id);
    settled.sequel = { went_ahead, mode };
    const { outcome, sequel } = settled;
    await this.#record(
      run,
      { ...request, id: newId(), ask: "" },
      { outcome, sequel },
      { follows: request.id },
    );
    await this.change(run, {});
  }

  /** Records a command that passed unasked, which no card shows. */
  autoApprove(run, text) {
    const request = {
      id: newId(),
      title: `Bash: ${text}`,
      ask: JSON.stringify(command(text)),
      masked: false,
      since: Date.now(),
    };
    return this.#record(run, request, { outcome: { type: "auto_approved" } });
  }

  async #record(
    run,
    { id, title, ask, masked, since },
    ending,
    { at = Date.now(), follows = undefined } = {},
  ) {
    const about = { name: run.name, project: run.project, title, ask, masked, since };
    const audit = await this.#seal(AUDIT, { ...about, answer: null, ...ending });
    const record = await this.#sign(RECORD, { request: id, run: run.id, at, audit, follows });
    this.connection.send({ type: "record", record });
  }

  /** Waits for an order of this type, and gives its act. */
  async receives(type, matches = () => true) {
    return (
      await until(`the host receives an order to ${type}`, () =>
        this.orders.find(({ act }) => act.type === type && matches(act)),
      )
    ).act;
  }

  async release() {
    this.holding = false;
    for (const obey of this.#held.splice(0)) await obey();
  }

  #sign(kind, payload) {
    return sign(kind, payload, this.keyring, this.roster.fleet);
  }

  async #seal(kind, value) {
    const epoch = this.roster.epochs.length;
    this.#sealers[epoch] ??= sealer(this.roster, this.id);
    return (await this.#sealers[epoch])(kind, value);
  }

  async #report(run) {
    const {
      id,
      state,
      since,
      parent,
      busy = ["working", "blocked", "stalled"].includes(state),
      live,
      limit,
      pages,
      ...card
    } = run;
    const alerts = card.requests.map(({ id, since }) => ({
      id,
      since,
      reason: "blocked",
      quiet: false,
      limit,
    }));
    if (pages) alerts.push({ id: `${id}-${state}`, since, reason: state, quiet: false });
    // As with a real host, no other host has the same tag for a project.
    const project = hex(await sha256(utf8(this.id + card.project))).slice(0, 32);
    const envelope = { run: id, parent, project, state, since, busy, attended: false, alerts };
    const summaries = [];
    for (const { id: alert, reason } of alerts) {
      const { title = card.trouble, ask, masked } = card.requests.find(({ id }) => id === alert) ?? {};
      const whole = ask && !masked && ask.length < 400 && JSON.parse(ask).input?.type === "command";
      const gist = await this.#seal(K.GIST, {
        name: card.name,
        project: card.project,
        text: title,
        ask: whole ? ask : null,
      });
      const summary = { run: id, alert, reason, failed: reason === "done", until: limit?.until, gist };
      summaries.push(await this.#sign(SUMMARY, summary));
    }
    const update = {
      head: this.roster.head,
      counter: ++this.#counter,
      envelope,
      card: await this.#seal(K.CARD, card),
    };
    this.connection.send({ type: "report", update: await this.#sign(K.UPDATE, update), summaries });
    await this.#sendLive(run);
  }

  async #sendSeen() {
    const warnings = this.#warnings;
    const health = warnings.length > 0 ? await this.#seal(K.HEALTH, { warnings }) : undefined;
    this.connection.send({
      type: "seen",
      seen: await this.#sign(K.SEEN, { head: this.roster.head, health }),
    });
  }

  async #sendLive(run) {
    const empty = {
      tool: null,
      background_count: 0,
      unverified_count: 0,
      background: [],
      lately_ended: [],
      ticks: [],
    };
    const live = await this.#seal(K.LIVE, { ...empty, ...run.live });
    this.connection.send({
      type: "live",
      live: await this.#sign(K.LIVE_UPDATE, { run: run.id, counter: ++this.#counter, live }),
    });
  }

  async #receive(message) {
    if (message.type === "roster")
      this.roster = await this.roster.extended(message.roster.from, message.roster.entries);
    if (message.type === "welcome" || message.type === "roster") await this.#sendSeen();
    if (message.type === "welcome") {
      for (const run of this.runs.values()) await this.#report(run);
      this.sync();
      this.#welcomed = true;
    }
    if (message.type === "refresh") for (const run of this.runs.values()) await this.#sendLive(run);
    if (message.type === "order") await this.#takeOrder(message.parcel);
  }

  async #takeOrder(parcel) {
    const { fleet } = this.roster;
    const { order: signed } = await unwrap(K.PARCEL, parcel, this.keyring.seal, fleet);
    const device = headerOf(signed).kid;
    const { keys } = this.roster.member(device);
    const { run, act } = await verify(ORDER, signed, keys, fleet);
    this.orders.push({ device, run, act });
    const obey = async () => {
      const result = await wrap(
        K.VERDICT,
        await this.#obey(this.runs.get(run), act, device, signed),
        keys.seal,
        fleet,
      );
      this.connection.send({
        type: "reply",
        device,
        reply: await this.#sign(K.REPLY, { order: await signedDigest(signed), result }),
      });
    };
    if (this.holding) this.#held.push(obey);
    else await obey();
  }

  async #obey(run, act, device, signed) {
    if (act.type === "context") return { type: "text", text: "I will clear the build folder first." };
    if (act.nonce) {
      if (act.type === "turn_off") run.switches = run.switches.filter((name) => name !== act.switch);
      else if (act.type === "stop") run.steered = { stop: true, delivered: null };
      else run.steering = withMessage({ id: act.nonce, device, excerpt: act.text }, { type: "queued" });
      run.nonce = newId();
      await this.#report(run);
      return { type: "done" };
    }
    const request = run.requests.find(({ id }) => id === act.request);
    if (!request)
      return { type: "late", outcome: run.settled.find((one) => one.request === act.request).outcome };
    if (act.type === "reveal") return { type: "text", text: request.exact };
    if (this.refusal) return { type: "refused", reason: this.refusal };
    const { choice } = act;
    const texts = [
      request.exact ?? request.ask,
      ...(["deny", "terminal"].includes(choice.type) ? [request.ask] : []),
    ];
    if (!(await Promise.all(texts.map(digestOf))).includes(act.digest))
      return { type: "refused", reason: "That is not the input." };
    if (choice.type === "terminal") {
      Object.assign(request, { hides_dialog: false, terminal_only: "It was left to the terminal." });
      await this.#report(run);
    } else await this.settle(run, request, { type: "answered", device, choice }, { answer: signed });
    return { type: "done" };
  }
}
