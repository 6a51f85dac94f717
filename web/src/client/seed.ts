// Key pairs derived from a 32-byte seed: invites and the recovery key. WebCrypto cannot compute a public
// key from a scalar everywhere, so this takes a curve library and is loaded only when needed.
import { p256 } from "@noble/curves/nist.js";
import type { PublicKey } from "../wire/index.ts";
import { type Bytes, encode, random } from "./bytes.ts";
import { derive, ECDSA, idOf, importPair, importScalar, type Keyring } from "./keys.ts";

export interface SeededKeyring extends Keyring {
  /** The scalar of a fleet's first reading key, where this is its recovery key. */
  firstReading: Bytes;
}

export const pointOf = (scalar: Bytes): PublicKey => encode(p256.getPublicKey(scalar, false));

export const randomScalar = (): Bytes => Uint8Array.from(p256.utils.randomSecretKey());

/** Undefined for the one seed in a billion that derives a number past the curve's order. */
export async function keyringOf(seed: Bytes): Promise<SeededKeyring | undefined> {
  const sign = await derive(seed, "sign");
  const seal = await derive(seed, "seal");
  const firstReading = await derive(seed, "reading");
  if (![sign, seal, firstReading].every((scalar) => p256.utils.isValidSecretKey(scalar))) return undefined;
  const keys = { sign: pointOf(sign), seal: pointOf(seal) };
  return {
    id: await idOf(keys),
    keys,
    sign: await importScalar(sign, keys.sign, ECDSA),
    seal: await importPair(seal, keys.seal),
    firstReading,
  };
}

export async function newSeed(): Promise<{ seed: Bytes; keyring: SeededKeyring }> {
  const seed = random(32);
  const keyring = await keyringOf(seed);
  return keyring ? { seed, keyring } : newSeed();
}
