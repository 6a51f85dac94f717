// Generated from the protocol crate by `cargo test -p beckon-protocol`. Do not edit.
// A signature proves who wrote a value, not that it is well formed, so nothing reaches the app without passing here.
import * as v from "valibot";
import type * as W from "./index.ts";
import { parser, kind, uint32, uint64, string, boolean, id, maybe, absent, object, variant } from "./shapes.ts";

const aLastLines = object({ text: string });
export const LAST_LINES = kind<W.LastLines>("last-lines", aLastLines);
const aSaid = v.union([variant("prompt", { text: string }), variant("reply", { text: string }), variant("note", { text: string }), variant("call", { call: string, tool: string, detail: maybe(string) }), variant("result", { call: string, failed: boolean }), variant("subagent", { call: string, subagent: id }), variant("tokens", { input: uint64, output: uint64 })]);
const aPassage = object({ id: string, position: uint64, at: maybe(uint64), said: aSaid });
const aFileChange = v.picklist(["added","modified","deleted"]);
const aWithheld = v.picklist(["secret","binary","large","link","unknown"]);
const aChangedFile = object({ id: id, path: string, moved_from: maybe(string), change: aFileChange, added: uint32, removed: uint32, withheld: maybe(aWithheld) });
const aHunk = object({ old_line: uint32, new_line: uint32, lines: v.array(string), unended: absent(v.array(uint32)) });
const aLauncher = object({ name: string, agent: string, folder: string, has_git: boolean });
const aReading = v.union([variant("conversation", { source: id, stamp: id, passages: v.array(aPassage), from: uint64, to: uint64, has_older: boolean }), variant("unchanged", {  }), variant("call", { input: string, result: maybe(string) }), variant("changes", { files: v.array(aChangedFile), unlisted: uint32, commits: v.array(string), caveat: maybe(string) }), variant("diff", { hunks: v.array(aHunk), is_recoded: absent(boolean) }), variant("output", { text: string }), variant("launchers", { nonce: id, launchers: v.array(aLauncher) })]);
export const readReading = parser<W.Reading>(aReading);
