// A device with no browser: the web app's own client, with verbs for what a person sees and does.
import assert from "node:assert/strict";
import { WebSocket } from "ws";
import { fetchRecords } from "../../web/src/client/audit.ts";
import { AuditLog } from "../../web/src/client/audit-log.ts";
import { invite, pair } from "../../web/src/client/enrol.ts";
import { read } from "../../web/src/client/reading.ts";
import { headerOf, unverified, verify } from "../../web/src/client/signed.ts";
import { outcomeWords } from "../../web/src/model/outcome.ts";
import { settlementOf } from "../../web/src/model/report.ts";
import { AUDIT, RECORD, SUMMARY } from "../../web/src/wire/records.ts";
import { DEADLINE_MS, until } from "./wait.ts";

export const ALLOW = { type: "allow", rule: null };

/** What has become of each of a run's messages. */
export const fatesOf = ({ card }) => card.steering.messages.map(({ fate }) => fate.type);

export class Device {
  #push;

  static async pair(scope, push, link, name = "Test device") {
    const device = new Device();
    device.#push = push;
    device.client = await pair({ storage: new Map(), fetch, WebSocket }, link, name);
    device.client.start();
    scope.defer(() => device.client.stop());
    await device.isLive();
    return device;
  }

  get id() {
    return this.client.id;
  }

  get runs() {
    return [...this.client.fleet.runs.values()].map((run) => ({ ...run, state: run.envelope.state }));
  }

  isLive() {
    return until("the device is live", () => this.client.status === "live", {
      seen: () => this.client.trouble,
    });
  }

  losesRelay() {
    return until("the device is offline", () => this.client.status !== "live");
  }

  /** Waits until a run of this name, a string or a pattern, is current and `matches`; gives the run. */
  sees(name, what, matches, deadline = DEADLINE_MS) {
    const { client } = this;
    const isNamed = ({ card }) => (typeof name === "string" ? card.name === name : name.test(card.name));
    const isCurrent = (run) => client.status === "live" && client.fleet.hosts.get(run.host).view.online;
    const seen = () => {
      const named = this.runs.filter(isNamed).map(({ envelope, card, live }) => ({ envelope, card, live }));
      const names = this.runs.map(({ card }) => card.name);
      return `${client.status}: ${JSON.stringify(named.length > 0 ? named : names).slice(0, 4000)}`;
    };
    const find = () => this.runs.find((run) => isNamed(run) && isCurrent(run) && matches(run));
    return until(`the device sees ${name} ${what}`, find, { seen, deadline });
  }

  seesState(name, state) {
    return this.sees(name, state, (run) => run.state === state);
  }

  /** Waits until the run's turn has ended on these words. */
  seesIdleOn(name, words) {
    const matches = ({ state, card }) => state === "idle" && card.last_message === words;
    return this.sees(name, `idle on "${words}"`, matches);
  }

  /** Waits for the run's oldest open request, other than `after`. Its `ask` is parsed, and `shown` is its text. */
  async request(name, { after } = {}) {
    const pick = (run) => run.card.requests.find(({ id }) => id !== after?.id);
    const run = await this.sees(name, "with a request", pick);
    const request = pick(run);
    return { ...request, run, shown: request.ask, ask: JSON.parse(request.ask) };
  }

  /** Waits for a request with these words, on any run. */
  isAsked(words, seen = undefined) {
    const all = () =>
      this.runs.flatMap((run) => run.card.requests.map((one) => ({ ...one, run, shown: one.ask })));
    return until(`${words} is asked`, () => all().find(({ ask }) => ask.includes(words)), { seen });
  }

  /** Gives the host's verdict. */
  answer(request, choice) {
    return this.client.answer(request.run, request, choice, request.shown);
  }

  allow(request) {
    return this.answer(request, ALLOW);
  }

  deny(request, reason = "") {
    return this.answer(request, { type: "deny", reason, end_turn: false });
  }

  order(request, act) {
    return this.client.order(request.run, act);
  }

  /** Sends a `message` or a `stop` to a run, once it takes one. Gives the host's verdict. */
  async steer(name, act) {
    const run = await this.sees(name, "ready to be steered", ({ card }) => card.steerable);
    return this.client.order(run, { ...act, nonce: run.card.nonce });
  }

  /** Asks a run's host about its work, and gives the reading. */
  read(run, query) {
    const blank = { subagent: null, before: null, known: null, request: null, piece: null };
    return read(this.client, run, { ...blank, ...query });
  }

  /** The diff of one file in a list of changes, as its lines. */
  async diff(run, file, request = null) {
    const { hunks } = await this.read(run, { type: "diff", file: file.id, request });
    return hunks.flatMap(({ lines }) => lines);
  }

  /** Waits until a request is over, and gives how it ended. */
  async outcome({ run, id }) {
    const find = ({ card }) => card.settled.find(({ request }) => request === id);
    return find(await this.sees(run.card.name, "with that request settled", find)).outcome;
  }

  async stop(name) {
    const run = await this.sees(name, "ready to be stopped", ({ card }) => card.stoppable);
    return this.client.order(run, { type: "stop", nonce: run.card.nonce });
  }

  /** Waits until the card says what the agent did after a request. */
  async sequel({ run, id }) {
    const find = ({ card }) => card.settled.find(({ request }) => request === id)?.sequel;
    return find(await this.sees(run.card.name, "with that request's sequel", find));
  }

  async wentAhead(request) {
    return (await this.sequel(request)).went_ahead;
  }

  /** Gives the request with its exact input. */
  async reveal(request) {
    const verdict = await this.order(request, { type: "reveal", request: request.id });
    assert.equal(verdict.type, "text", verdict.reason);
    return { ...request, shown: verdict.text, ask: JSON.parse(verdict.text) };
  }

  /** As an owner, makes a link. */
  async invite(grant, lifeMs = 600_000) {
    return (await invite(this.client, grant, "Invited", lifeMs)).url;
  }

  async subscribe(fields = {}) {
    const { api } = this.client;
    this.subscription = this.#push.subscribe((await api.request("GET", "info")).vapid_key);
    await api.call("PUT", "push", {
      endpoint: this.subscription.endpoint,
      ...this.subscription.keys,
      ...fields,
    });
  }

  /** The summary of every alert in every push so far, repeats included. */
  summaries() {
    const items = this.subscription.pushes.flatMap(
      ({ text }) => JSON.parse(text).notification.data.news.items ?? [],
    );
    return items.map(({ summary }) => unverified(SUMMARY, summary));
  }

  /** Waits for a push about this request, and gives the ids of all that were pushed so far. */
  async isPagedFor(id) {
    const paged = () => this.summaries().map(({ alert }) => alert);
    await until("the device is paged", () => paged().includes(id));
    return paged();
  }

  /** Waits until the relay has stored that the push service took a page. A crash before that resends it. */
  async seesPageAccepted() {
    const { api } = this.client;
    const isAccepted = ({ cause, fate }) => cause.type === "alert" && fate.type === "accepted";
    await until("a page is accepted", async () => (await api.call("GET", "pages")).some(isAccepted));
    // The relay writes behind, but answers a change of settings only once all before it is stored.
    await api.call("PUT", "paging", await api.call("GET", "paging"));
  }

  /** Waits for a request's record, joined to its sequels, to match. Gives it with the `words` that History shows. */
  audit({ id }, matches = (_record) => true) {
    const { client } = this;
    const read = async () => {
      const log = new AuditLog((cursor) => fetchRecords(client, cursor));
      await log.readOlder(() => false);
      const record = log.records.find(({ request }) => request === id);
      return (
        record && {
          ...record,
          words: outcomeWords(settlementOf(record.audit), (by) => client.fleet.nameOf(by)),
        }
      );
    };
    const find = async () => {
      const record = await read();
      return record && matches(record) && record;
    };
    return until("its audit record is as wanted", find, {
      seen: async () => JSON.stringify((await read())?.audit),
    });
  }

  /** Waits for at least `count` audit records, and gives them verified and opened, newest first. */
  async records(count) {
    const { api, fleet } = this.client;
    const stored = await until(`there are ${count} audit records`, async () => {
      const { records } = await api.call("GET", "records");
      return records.length >= count && records;
    });
    const open = async ({ pass, record }) => {
      const host = headerOf(record).kid;
      const { audit } = await verify(
        RECORD,
        record,
        (await fleet.identify(host, pass)).keys,
        fleet.roster.fleet,
      );
      return fleet.reader.open(AUDIT, audit, host);
    };
    return Promise.all(stored.map(open));
  }
}
