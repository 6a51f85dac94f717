// Generated from the protocol crate by `cargo test -p beckon-protocol`. Do not edit.
// A signature proves who wrote a value, not that it is well formed, so nothing reaches the app without passing here.
import * as v from "valibot";
import type * as W from "./index.ts";

type Shape<T> = v.GenericSchema<unknown, T>;

/** Something that is signed or sealed. */
export interface Kind<T> {
  purpose: string;
  parse(value: unknown): T;
}

const parser = <T>(shape: Shape<T>) => (value: unknown): T => v.parse(shape, value);
const kind = <T>(name: string, shape: Shape<T>): Kind<T> => ({ purpose: `beckon.v1.${name}`, parse: parser(shape) });
const whole = (least: number, most: number) =>
  v.custom<number>((n) => Number.isInteger(n) && (n as number) >= least && (n as number) <= most);
const [uint32, uint64, int32] = [whole(0, 2 ** 32 - 1), whole(0, 2 ** 64), whole(-(2 ** 31), 2 ** 31 - 1)];
const string = v.custom<string>((value) => typeof value === "string");
const boolean = v.custom<boolean>((value) => typeof value === "boolean");
const isId = (value: unknown): boolean => typeof value === "string" && /^(?!\.)[\w.-]{1,64}$/.test(value);
const id = v.custom<string>(isId);
/** Valibot's own `record` would drop a key such as `constructor`. */
const stringsById = v.custom<{ [id: string]: string }>(
  (map) => map instanceof Object && !Array.isArray(map) && Object.entries(map).every(([key, value]) => isId(key) && typeof value === "string"),
);
const maybe = <T>(shape: Shape<T>) => v.nullish(shape, null) as Shape<T | null>;
/** For a field that is left out where it has no value. */
const absent = <T>(shape: Shape<T>) => v.pipe(v.nullish(shape), v.transform((value) => value ?? undefined));
const object = <Fields extends v.ObjectEntries>(fields: Fields) => v.object(fields);
const variant = <const Tag extends string, Fields extends v.ObjectEntries>(tag: Tag, fields: Fields) =>
  v.object({ type: v.picklist([tag]), ...fields });
const strictVariant = <const Tag extends string, Fields extends v.ObjectEntries>(tag: Tag, fields: Fields) =>
  v.strictObject({ type: v.picklist([tag]), ...fields });

const aContentSecret = string;
export const CONTENT_KEY = kind<W.ContentSecret>("content-key", aContentSecret);
const aReadingSecret = string;
export const READING_KEY = kind<W.ReadingSecret>("reading-key", aReadingSecret);
const aChallenge = object({ challenge: string });
export const SIGN_IN = kind<W.Challenge>("sign-in", aChallenge);
const aLabel = object({ name: string });
export const LABEL = kind<W.Label>("label", aLabel);
const aPublicKey = string;
const aKeys = object({ sign: aPublicKey, seal: aPublicKey });
const aPass = object({ keys: aKeys });
export const PASS = kind<W.Pass>("pass", aPass);
const aRole = v.picklist(["owner","approver","viewer"]);
const aGrant = v.union([variant("device", { role: aRole, steer: boolean }), variant("host", {  }), variant("hosts", { cap: uint32 })]);
const aWrapped = string;
const aSealed = object({ epoch: uint32, key: aWrapped, summary_wrap: absent(aWrapped), text: string });
const aRotation = object({ reading: aPublicKey, previous: aWrapped, wraps: stringsById });
const aAction = v.union([variant("found", { recovery: aKeys, reading: aPublicKey }), variant("invite", { keys: aKeys, grant: aGrant, expires: uint64, label: aSealed, wrap: maybe(aWrapped) }), variant("join", { keys: aKeys, label: aSealed, wrap: maybe(aWrapped), rotation: absent(aRotation) }), variant("set_role", { device: id, role: aRole, steer: boolean }), variant("remove", { id: id, rotation: maybe(aRotation) }), variant("rekey", { rotation: aRotation }), variant("replace_recovery", { recovery: aKeys, rotation: aRotation })]);
const aEntry = object({ previous: maybe(id), at: uint64, action: aAction, summary_key: absent(aPublicKey) });
export const ENTRY = kind<W.Entry>("entry", aEntry);
const aHead = object({ len: uint32, hash: id });
const aState = v.picklist(["working","blocked","stalled","idle","done"]);
const aReason = v.picklist(["blocked","idle","done","stalled"]);
const aLimit = object({ tag: id, agent: id, until: maybe(uint64) });
const aAlert = object({ id: id, reason: aReason, since: uint64, quiet: boolean, limit: absent(aLimit) });
const aEnvelope = object({ run: id, parent: maybe(id), project: id, state: aState, since: uint64, busy: boolean, attended: boolean, alerts: v.array(aAlert) });
const aUpdate = object({ head: aHead, counter: uint64, envelope: aEnvelope, card: aSealed });
export const UPDATE = kind<W.Update>("update", aUpdate);
const aLiveUpdate = object({ run: id, counter: uint64, live: aSealed });
export const LIVE_UPDATE = kind<W.LiveUpdate>("live-update", aLiveUpdate);
const aSeen = object({ head: aHead, health: absent(aSealed) });
export const SEEN = kind<W.Seen>("seen", aSeen);
const aHealth = object({ warnings: v.array(string) });
export const HEALTH = kind<W.Health>("health", aHealth);
const aRecord = object({ request: id, run: id, at: uint64, audit: aSealed, follows: absent(id) });
export const RECORD = kind<W.Record>("record", aRecord);
const aChoice = v.union([variant("allow", { rule: maybe(uint32) }), variant("deny", { reason: string, end_turn: boolean }), variant("reply", { answers: v.array(v.array(string)) }), variant("approve", { mode: maybe(string) }), variant("terminal", {  })]);
const aOutcome = v.union([variant("answered", { device: id, choice: aChoice }), variant("terminal", { allowed: maybe(boolean) }), variant("elsewhere", { allowed: maybe(boolean) }), variant("withdrawn", {  }), variant("auto_approved", {  })]);
const aSequel = object({ went_ahead: boolean, mode: maybe(string) });
const aAudit = object({ name: string, project: string, title: string, ask: string, masked: boolean, since: uint64, outcome: aOutcome, answer: maybe(string), sequel: absent(aSequel) });
export const AUDIT = kind<W.Audit>("audit", aAudit);
const aMark = object({ host: id, run: id, counter: uint64, name: maybe(aSealed), locked: boolean, cleared: maybe(uint64) });
export const MARK = kind<W.Mark>("mark", aMark);
const aExit = v.union([variant("code", { code: int32 }), variant("signal", { signal: int32 }), variant("closed", {  }), variant("gone", {  })]);
const aIgnored = v.picklist(["reason","end_turn","reason_at_end_turn"]);
const aRequest = object({ id: id, since: uint64, title: string, ask: string, masked: boolean, subagent: maybe(string), hides_dialog: boolean, terminal_only: maybe(string), ignores: absent(v.array(aIgnored)) });
const aAskKind = v.picklist(["permission","questions","plan","notice"]);
const aSettled = object({ request: id, title: string, outcome: aOutcome, at: uint64, kind: absent(aAskKind), sequel: absent(aSequel) });
const aMoment = object({ at: uint64, text: string });
const aSteered = object({ nonce: id, stop: boolean, delivered: maybe(uint64), dropped: absent(string) });
const aSwitch = v.picklist(["auto_approve","jev"]);
const aCard = object({ name: string, agent: string, project: string, branch: maybe(string), cwd: string, mode: maybe(string), started: uint64, guess: boolean, trouble: maybe(string), exit: maybe(aExit), requests: v.array(aRequest), settled: v.array(aSettled), last_message: maybe(string), timeline: v.array(aMoment), nonce: id, steerable: boolean, stoppable: absent(boolean), steered: maybe(aSteered), switches: v.array(aSwitch) });
export const CARD = kind<W.Card>("card", aCard);
const aTool = object({ name: string, detail: maybe(string), since: uint64 });
const aPieceKind = v.fallback(v.picklist(["shell","subagent","monitor","other"]), "other");
const aPiece = object({ kind: aPieceKind, description: maybe(string), since: uint64, already_running: boolean, unverified: boolean });
const aEnded = object({ kind: aPieceKind, description: maybe(string), at: uint64, evidence: string });
const aTick = object({ at: uint64, bytes: uint64, delta: uint64 });
const aLive = object({ tool: maybe(aTool), background_count: uint32, unverified_count: uint32, background: v.array(aPiece), lately_ended: v.array(aEnded), ticks: v.array(aTick) });
export const LIVE = kind<W.Live>("live", aLive);
const aAct = v.union([variant("answer", { request: id, digest: id, choice: aChoice }), variant("reveal", { request: id }), variant("context", {  }), variant("message", { nonce: id, text: string }), variant("stop", { nonce: id }), variant("turn_off", { nonce: id, switch: aSwitch })]);
const aOrder = object({ host: id, run: id, head: aHead, act: aAct });
export const ORDER = kind<W.Order>("order", aOrder);
const aParcel = object({ order: string });
export const PARCEL = kind<W.Parcel>("parcel", aParcel);
const aReply = object({ order: id, result: aWrapped });
export const REPLY = kind<W.Reply>("reply", aReply);
const aVerdict = v.union([variant("done", {  }), variant("late", { outcome: aOutcome }), variant("refused", { reason: string }), variant("text", { text: string })]);
export const VERDICT = kind<W.Verdict>("verdict", aVerdict);
const aSummary = object({ run: id, alert: id, reason: aReason, failed: absent(boolean), until: absent(uint64), gist: aSealed });
export const SUMMARY = kind<W.Summary>("summary", aSummary);
const aGist = object({ name: string, project: string, text: string, ask: maybe(string) });
export const GIST = kind<W.Gist>("gist", aGist);
const aHeader = object({ alg: string, typ: string, kid: id, fleet: maybe(id) });
export const readHeader = parser<W.Header>(aHeader);
const aEdit = v.strictObject({ old: string, new: string, all: boolean });
const aOverwritten = v.strictObject({ bytes: uint64, text: maybe(string) });
const aInput = v.union([strictVariant("command", { command: string, description: maybe(string) }), strictVariant("edit", { path: string, edits: v.array(aEdit) }), strictVariant("write", { path: string, content: string, overwrites: absent(aOverwritten) }), strictVariant("patch", { patch: string }), strictVariant("url", { url: string }), strictVariant("arguments", { json: string })]);
const aRule = v.strictObject({ text: string, saved_in: string, changes_mode: boolean });
const aOffer = v.strictObject({ label: string, description: maybe(string) });
const aQuestion = v.strictObject({ text: string, header: maybe(string), options: v.array(aOffer), multiple: boolean, free_text: boolean });
const aMode = v.strictObject({ id: string, label: string });
const aAsk = v.union([strictVariant("permission", { tool: string, input: aInput, extra: maybe(string), rules: v.array(aRule) }), strictVariant("questions", { questions: v.array(aQuestion) }), strictVariant("plan", { markdown: string, extra: maybe(string), modes: v.array(aMode) }), strictVariant("notice", { text: string })]);
export const readAsk = parser<W.Ask>(aAsk);
