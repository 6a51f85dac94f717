// Finding a secret in text that chats, mail and terminals have handled. `protocol/vectors/pasted.json` holds the
// cases, and keeps this equal to the protocol crate's pasted.rs.
import { type Bytes, decode } from "./bytes.ts";

/** Many times a link inside a mail filter's redirect. Nothing past it is looked at. */
const MAX_CHARS = 8192;
/** A mail filter's redirect escapes a link that a chat may have escaped already. */
const MAX_ESCAPINGS = 3;
const COLOURS = new RegExp(`${String.fromCharCode(0x1b)}[^a-z]*[a-z]?`, "gi");

/**
 * The text without percent escapes, colours, backslashes and invisible characters. A space stands for each gap or
 * margin that wrapping a line can leave.
 */
export function clean(pasted: string): string {
  let text = pasted.slice(0, MAX_CHARS);
  // A relay's own path may hold escapes, which stay unless the whole link was escaped.
  const start = Math.max(0, text.indexOf("#beckon-"));
  for (let round = 0; round < MAX_ESCAPINGS; round++)
    text = text.slice(0, start) + text.slice(start).replace(/%[0-7][\da-f]/gi, decodeURIComponent);
  return text
    .replace(COLOURS, "")
    .replace(/[\\\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]/g, "")
    .replace(/[\u2010-\u2013]/g, "-")
    .replaceAll("—", "--")
    .replace(/[\s>│┃]/g, " ");
}

/**
 * For each place where `marker` stands in cleaned text, in any letter case and across gaps: what is before it,
 * without gaps, and what is after it.
 */
export function splitAt(cleaned: string, marker: string): { before: string; after: string }[] {
  const pattern = new RegExp([...marker].map((char) => `[${char}]`).join(" *"), "gi");
  return [...cleaned.matchAll(pattern)].map((found) => ({
    before: cleaned.slice(0, found.index).replaceAll(" ", ""),
    after: cleaned.slice(found.index + found[0].length),
  }));
}

/** The `count` parts of 32 bytes with which cleaned text begins, or none. */
export function token(cleaned: string, count: number): Bytes[] {
  const length = Math.ceil((count * 32 * 4) / 3);
  const [text] = cleaned.match(new RegExp(`^(?: *[\\w-]){${length}}(?![a-z\\d])`, "i")) ?? [];
  if (!text) return [];
  try {
    const bytes = decode(text.replaceAll(" ", ""));
    return Array.from({ length: count }, (_, part) => bytes.slice(32 * part, 32 * part + 32));
  } catch {
    return [];
  }
}
