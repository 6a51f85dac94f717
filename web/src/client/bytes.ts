// Bytes, their one encoding on the wire, and hashes.
import type { Digest } from "../wire/index.ts";

export type Bytes = Uint8Array<ArrayBuffer>;

/** Few enough arguments for one call in any engine. */
const CHUNK = 0x2000;

// Making these costs more than using them.
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
/** Many times faster than a loop, where the browser has it. */
const { fromBase64 } = Uint8Array as { fromBase64?(text: string, options: { alphabet: "base64url" }): Bytes };

/** Base64url without padding. */
export function encode(bytes: Uint8Array): string {
  let binary = "";
  for (let at = 0; at < bytes.length; at += CHUNK) {
    binary += String.fromCharCode(...bytes.subarray(at, at + CHUNK));
  }
  return btoa(binary).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** Takes only the one spelling that `encode` gives, as the protocol crate does. */
export function decode(text: string): Bytes {
  if (/[^\w-]/.test(text)) throw new Error("not base64url");
  // The last character's spare bits must be zero.
  const endings = ["", "", "AQgw", "AEIMQUYcgkosw048"][text.length % 4];
  if (endings && !endings.includes(text.slice(-1))) throw new Error("not base64url");
  if (fromBase64) return fromBase64(text, { alphabet: "base64url" });
  const binary = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

export function concat(...parts: Uint8Array[]): Bytes {
  const whole = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

export const hex = (bytes: Uint8Array): string =>
  Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

export const utf8 = (text: string): Bytes => encoder.encode(text);

export const random = (length: number): Bytes => crypto.getRandomValues(new Uint8Array(length));

/** Half of a surrogate pair, as a clipped paste may leave, would make the JSON unreadable to a host. */
export const toJson = (value: unknown): Bytes =>
  utf8(
    JSON.stringify(value, (_, part) =>
      typeof part === "string" ? part.replace(/\p{Cs}/gu, "\ufffd") : part,
    ),
  );

export const fromJson = (bytes: Uint8Array | ArrayBuffer): unknown => JSON.parse(decoder.decode(bytes));

export const sha256 = async (bytes: Bytes): Promise<Bytes> =>
  new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));

export const digestOf = async (text: string): Promise<Digest> => encode(await sha256(utf8(text)));
