// Everything that is signed or sealed: its purpose, and the shape that it must have. A signature proves
// who wrote a value, not that it is well formed, so nothing reaches the app without passing here.
import * as v from "valibot";
import { array, object, picklist } from "valibot";
import type * as W from "../wire/index.ts";

type Shape<T> = v.GenericSchema<unknown, T>;

export interface Kind<T> {
  purpose: string;
  parse(value: unknown): T;
}

function kind<T>(name: string, shape: Shape<T>): Kind<T> {
  return { purpose: `beckon.v1.${name}`, parse: (value) => v.parse(shape, value) };
}

const text = v.string();
const flag = v.boolean();
const below = (limit: number): Shape<number> =>
  v.custom<number>((n) => Number.isInteger(n) && (n as number) >= 0 && (n as number) <= limit);
const u32 = below(2 ** 32 - 1);
const u64 = below(2 ** 64);
const isId = (value: unknown): boolean => typeof value === "string" && /^(?!\.)[\w.-]{1,64}$/.test(value);
const id = v.custom<string>(isId);
const maybe = <T>(shape: Shape<T>): Shape<T | null> => v.nullish(shape, null) as Shape<T | null>;
/** For a field that is left out where it has no value. */
const absent = <T>(shape: Shape<T>) =>
  v.optional(
    v.pipe(
      v.nullable(shape),
      v.transform((value) => value ?? undefined),
    ),
  );
const tagged = <const Tag extends string, Fields extends v.ObjectEntries>(tag: Tag, fields: Fields) =>
  object({ type: v.literal(tag), ...fields });

const head = object({ len: u32, hash: id });
const keys = object({ sign: text, seal: text });
const sealed = object({ epoch: u32, key: text, summary_wrap: absent(text), text });
const role = picklist(["owner", "approver", "viewer"]);
const reason = picklist(["blocked", "stalled", "idle", "done"]);
const pieceKind = v.fallback(picklist(["shell", "subagent", "monitor", "other"]), "other");
const wraps = v.custom<{ [id: string]: string }>(
  (map) =>
    map instanceof Object &&
    !Array.isArray(map) &&
    Object.entries(map).every(([reader, wrap]) => isId(reader) && typeof wrap === "string"),
);
const rotation = object({ reading: text, previous: text, wraps });
const grant = v.union([
  tagged("device", { role, steer: flag }),
  tagged("host", {}),
  tagged("hosts", { cap: u32 }),
]);
const choice = v.union([
  tagged("allow", { rule: maybe(u32) }),
  tagged("deny", { reason: text, end_turn: flag }),
  tagged("reply", { answers: array(array(text)) }),
  tagged("approve", { mode: maybe(text) }),
  tagged("terminal", {}),
]);
const outcome = v.union([
  tagged("answered", { device: id, choice }),
  tagged("terminal", { allowed: maybe(flag) }),
  tagged("elsewhere", { allowed: maybe(flag) }),
  tagged("withdrawn", {}),
  tagged("auto_approved", {}),
]);

const sequel = v.optional(object({ went_ahead: flag, mode: maybe(text) }));

const header: Shape<W.Header> = object({ alg: text, typ: text, kid: id, fleet: maybe(id) });
export const parseHeader = (value: unknown): W.Header => v.parse(header, value);

export const CONTENT_KEY = kind<W.ContentSecret>("content-key", text);
export const READING_KEY = kind<W.ReadingSecret>("reading-key", text);
export const CHALLENGE = kind<W.Challenge>("sign-in", object({ challenge: text }));
export const LABEL = kind<W.Label>("label", object({ name: text }));
export const PASS = kind<W.Pass>("pass", object({ keys }));
export const SEEN = kind<W.Seen>("seen", object({ head, health: absent(sealed) }));
export const HEALTH = kind<W.Health>("health", object({ warnings: array(text) }));
export const PARCEL = kind<W.Parcel>("parcel", object({ order: text }));
export const REPLY = kind<W.Reply>("reply", object({ order: id, result: text }));
export const RECORD = kind<W.Record>(
  "record",
  object({ request: id, run: id, at: u64, audit: sealed, follows: v.optional(id) }),
);
export const SUMMARY = kind<W.Summary>(
  "summary",
  object({ run: id, alert: id, reason, gist: sealed, failed: absent(flag), until: absent(u64) }),
);
export const GIST = kind<W.Gist>("gist", object({ name: text, project: text, text, ask: maybe(text) }));
export const LIVE_UPDATE = kind<W.LiveUpdate>("live-update", object({ run: id, counter: u64, live: sealed }));

export const ENTRY = kind<W.Entry>(
  "entry",
  object({
    previous: maybe(id),
    at: u64,
    action: v.union([
      tagged("found", { recovery: keys, reading: text }),
      tagged("invite", { keys, grant, expires: u64, label: sealed, wrap: maybe(text) }),
      tagged("join", { keys, label: sealed, wrap: maybe(text), rotation: absent(rotation) }),
      tagged("set_role", { device: id, role, steer: flag }),
      tagged("remove", { id, rotation: maybe(rotation) }),
      tagged("rekey", { rotation }),
      tagged("replace_recovery", { recovery: keys, rotation }),
    ]),
    summary_key: absent(text),
  }),
);

export const UPDATE = kind<W.Update>(
  "update",
  object({
    head,
    counter: u64,
    envelope: object({
      run: id,
      parent: maybe(id),
      project: id,
      state: picklist(["working", "blocked", "idle", "stalled", "done"]),
      since: u64,
      busy: flag,
      attended: flag,
      alerts: array(
        object({
          id,
          reason,
          since: u64,
          quiet: flag,
          limit: absent(object({ tag: id, agent: id, until: maybe(u64) })),
        }),
      ),
    }),
    card: sealed,
  }),
);

export const CARD = kind<W.Card>(
  "card",
  object({
    name: text,
    agent: text,
    project: text,
    branch: maybe(text),
    cwd: text,
    mode: maybe(text),
    started: u64,
    guess: flag,
    trouble: maybe(text),
    exit: maybe(
      v.union([
        tagged("code", { code: v.number() }),
        tagged("signal", { signal: v.number() }),
        tagged("closed", {}),
        tagged("gone", {}),
      ]),
    ),
    requests: array(
      object({
        id,
        since: u64,
        title: text,
        ask: text,
        masked: flag,
        subagent: maybe(text),
        hides_dialog: flag,
        terminal_only: maybe(text),
        ignores: v.optional(array(picklist(["reason", "end_turn", "reason_at_end_turn"]))),
      }),
    ),
    settled: array(
      object({
        request: id,
        title: text,
        outcome,
        at: u64,
        kind: v.optional(picklist(["permission", "questions", "plan", "notice"])),
        sequel,
      }),
    ),
    last_message: maybe(text),
    timeline: array(object({ at: u64, text })),
    nonce: id,
    steerable: flag,
    stoppable: v.optional(flag),
    steered: maybe(object({ nonce: id, stop: flag, delivered: maybe(u64), dropped: v.optional(text) })),
    switches: array(picklist(["auto_approve", "jev"])),
  }),
);

export const LIVE = kind<W.Live>(
  "live",
  object({
    tool: maybe(object({ name: text, detail: maybe(text), since: u64 })),
    background_count: u32,
    unverified_count: u32,
    background: array(
      object({
        kind: pieceKind,
        description: maybe(text),
        since: u64,
        already_running: flag,
        unverified: flag,
      }),
    ),
    lately_ended: array(object({ kind: pieceKind, description: maybe(text), at: u64, evidence: text })),
    ticks: array(object({ at: u64, bytes: u64, delta: u64 })),
  }),
);

export const MARK = kind<W.Mark>(
  "mark",
  object({ host: id, run: id, counter: u64, name: maybe(sealed), locked: flag, cleared: maybe(u64) }),
);

export const AUDIT = kind<W.Audit>(
  "audit",
  object({
    name: text,
    project: text,
    title: text,
    ask: text,
    masked: flag,
    since: u64,
    outcome,
    answer: maybe(text),
    sequel,
  }),
);

export const ORDER = kind<W.Order>(
  "order",
  object({
    host: id,
    run: id,
    head,
    act: v.union([
      tagged("answer", { request: id, digest: id, choice }),
      tagged("reveal", { request: id }),
      tagged("context", {}),
      tagged("message", { nonce: id, text }),
      tagged("stop", { nonce: id }),
      tagged("turn_off", { nonce: id, switch: picklist(["auto_approve", "jev"]) }),
    ]),
  }),
);

export const VERDICT = kind<W.Verdict>(
  "verdict",
  v.union([
    tagged("done", {}),
    tagged("late", { outcome }),
    tagged("refused", { reason: text }),
    tagged("text", { text }),
  ]),
);

// Strict, unlike the rest: a field that this version would not display must not be approved unseen.
const whole = v.strictObject;
const exactly = <const Tag extends string, Fields extends v.ObjectEntries>(tag: Tag, fields: Fields) =>
  whole({ type: v.literal(tag), ...fields });
const ask: Shape<W.Ask> = v.union([
  exactly("permission", {
    tool: text,
    input: v.union([
      exactly("command", { command: text, description: maybe(text) }),
      exactly("edit", { path: text, edits: array(whole({ old: text, new: text, all: flag })) }),
      exactly("write", {
        path: text,
        content: text,
        overwrites: v.optional(whole({ bytes: u64, text: maybe(text) })),
      }),
      exactly("patch", { patch: text }),
      exactly("url", { url: text }),
      exactly("arguments", { json: text }),
    ]),
    extra: maybe(text),
    rules: array(whole({ text, saved_in: text, changes_mode: flag })),
  }),
  exactly("questions", {
    questions: array(
      whole({
        text,
        header: maybe(text),
        options: array(whole({ label: text, description: maybe(text) })),
        multiple: flag,
        free_text: flag,
      }),
    ),
  }),
  exactly("plan", { markdown: text, extra: maybe(text), modes: array(whole({ id: text, label: text })) }),
  exactly("notice", { text }),
]);

/** What a request's `ask` text says; undefined where this version could not show all of it. */
export function parseAsk(json: string): W.Ask | undefined {
  try {
    // A revealed text is salted, so that its digest gives nothing away. The salt is no part of the input.
    const { salt: _, ...shown } = JSON.parse(json);
    return v.parse(ask, shown);
  } catch {
    return undefined;
  }
}
