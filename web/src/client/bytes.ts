// Bytes, their one encoding on the wire, and hashes.
import type { Digest } from "../wire/index.ts";

export type Bytes = Uint8Array<ArrayBuffer>;

/** Few enough arguments for one call in any engine. */
const CHUNK = 0x2000;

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
  const binary = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  const tail = bytes.subarray(bytes.length - (bytes.length % 3));
  if (!text.endsWith(encode(tail))) throw new Error("not base64url");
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

export const utf8 = (text: string): Bytes => new TextEncoder().encode(text);

export const random = (length: number): Bytes => crypto.getRandomValues(new Uint8Array(length));

/** Half of a surrogate pair, as a clipped paste may leave, would make the JSON unreadable to a host. */
export const toJson = (value: unknown): Bytes =>
  utf8(
    JSON.stringify(value, (_, part) =>
      typeof part === "string" ? part.replace(/\p{Cs}/gu, "\ufffd") : part,
    ),
  );

export const fromJson = (bytes: Uint8Array | ArrayBuffer): unknown =>
  JSON.parse(new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes));

export const sha256 = async (bytes: Bytes): Promise<Bytes> =>
  new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));

export const digestOf = async (text: string): Promise<Digest> => encode(await sha256(utf8(text)));
