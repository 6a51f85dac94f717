// Generated from the protocol crate by `cargo test -p beckon-protocol`. Do not edit.
// A signature proves who wrote a value, not that it is well formed, so nothing reaches the app without passing here.
import * as v from "valibot";
import type * as W from "./index.ts";
import { kind, uint32, uint64, string, boolean, id, maybe, absent, object, variant } from "./shapes.ts";

const aWrapped = string;
const aSealed = object({ epoch: uint32, key: aWrapped, summary_wrap: absent(aWrapped), text: string });
const aRecord = object({ request: id, run: id, at: uint64, audit: aSealed, follows: absent(id) });
export const RECORD = kind<W.Record>("record", aRecord);
const aChoice = v.union([variant("allow", { rule: maybe(uint32) }), variant("deny", { reason: string, end_turn: boolean }), variant("reply", { answers: v.array(v.array(string)) }), variant("approve", { mode: maybe(string) }), variant("terminal", {  })]);
const aOutcome = v.union([variant("answered", { device: id, choice: aChoice }), variant("terminal", { allowed: maybe(boolean) }), variant("elsewhere", { allowed: maybe(boolean) }), variant("withdrawn", {  }), variant("auto_approved", {  }), variant("standing", { device: id, approval: id }), variant("started", { device: id })]);
const aSequel = object({ went_ahead: boolean, mode: maybe(string) });
const aAudit = object({ name: string, project: string, site: absent(id), title: string, ask: string, masked: boolean, since: uint64, outcome: aOutcome, answer: maybe(string), sequel: absent(aSequel) });
export const AUDIT = kind<W.Audit>("audit", aAudit);
const aHead = object({ len: uint32, hash: id });
const aQuery = v.union([variant("conversation", { subagent: maybe(id), before: maybe(uint64), known: maybe(id) }), variant("call", { subagent: maybe(id), position: uint64, call: string }), variant("changes", { request: maybe(id) }), variant("diff", { request: maybe(id), file: id }), variant("output", { piece: maybe(string) })]);
const aSwitch = v.picklist(["auto_approve","jev"]);
const aAct = v.union([variant("answer", { request: id, digest: id, choice: aChoice }), variant("reveal", { request: id }), variant("context", {  }), variant("read", { query: aQuery }), variant("message", { nonce: id, text: string }), variant("take_back", { message: id }), variant("launchers", {  }), variant("start", { nonce: id, launcher: string, prompt: string, worktree: boolean }), variant("resume", { nonce: id }), variant("stop", { nonce: id }), variant("turn_off", { nonce: id, switch: aSwitch })]);
const aOrder = object({ host: id, run: id, head: aHead, act: aAct, by: absent(string) });
export const ORDER = kind<W.Order>("order", aOrder);
const aReason = v.picklist(["blocked","idle","done","stalled"]);
const aSummary = object({ run: id, alert: id, reason: aReason, failed: absent(boolean), is_note: absent(boolean), until: absent(uint64), gist: aSealed });
export const SUMMARY = kind<W.Summary>("summary", aSummary);
const aTerms = object({ project: string, site: id, command: string });
export const TERMS = kind<W.Terms>("terms", aTerms);
export const NEW_PERMIT = { purpose: "beckon.v1.permit" };
