// P-256 key pairs, held by WebCrypto. No secret key made or imported here can be exported.
import type { Keys, MemberId, PublicKey } from "../wire/index.ts";
import { type Bytes, decode, encode, hex, sha256, utf8 } from "./bytes.ts";

export const ECDSA = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
export const ECDH = { name: "ECDH", namedCurve: "P-256" };
/** An uncompressed point: a 4 and two coordinates. */
export const POINT_BYTES = 65;

/** A member's two key pairs. It is plain data, so IndexedDB stores it as it is. */
export interface Keyring {
  id: MemberId;
  keys: Keys;
  sign: CryptoKey;
  seal: CryptoKeyPair;
}

export async function newKeyring(): Promise<Keyring> {
  const sign = await crypto.subtle.generateKey(ECDSA, false, ["sign", "verify"]);
  const seal = await crypto.subtle.generateKey(ECDH, false, ["deriveBits"]);
  const keys = { sign: await exportPoint(sign.publicKey), seal: await exportPoint(seal.publicKey) };
  return { id: await idOf(keys), keys, sign: sign.privateKey, seal };
}

export const idOf = async (keys: Keys): Promise<MemberId> =>
  hex((await sha256(decode(keys.sign))).subarray(0, 16));

const exportPoint = async (key: CryptoKey): Promise<PublicKey> =>
  encode(new Uint8Array(await crypto.subtle.exportKey("raw", key)));

export async function importPoint(point: PublicKey, algorithm: EcKeyImportParams): Promise<CryptoKey> {
  const bytes = decode(point);
  if (bytes.length !== POINT_BYTES || bytes[0] !== 4) throw new Error("not an uncompressed point");
  return crypto.subtle.importKey("raw", bytes, algorithm, true, algorithm === ECDSA ? ["verify"] : []);
}

export const onCurve = (...points: PublicKey[]): Promise<boolean> =>
  Promise.all(points.map((point) => importPoint(point, ECDH))).then(
    () => true,
    () => false,
  );

/** HKDF-SHA256 with no salt, and `beckon.v1.USAGE` as its info. */
export async function derive(secret: Bytes, usage: string): Promise<Bytes> {
  const key = await crypto.subtle.importKey("raw", secret, "HKDF", false, ["deriveBits"]);
  const hkdf = { name: "HKDF", hash: "SHA-256", salt: new Uint8Array(), info: utf8(`beckon.v1.${usage}`) };
  return new Uint8Array(await crypto.subtle.deriveBits(hkdf, key, 256));
}

export function importScalar(
  scalar: Bytes,
  point: PublicKey,
  algorithm: EcKeyImportParams,
): Promise<CryptoKey> {
  const bytes = decode(point);
  const [x, y] = [encode(bytes.subarray(1, 33)), encode(bytes.subarray(33))];
  const jwk = { kty: "EC", crv: "P-256", x, y, d: encode(scalar) };
  return crypto.subtle.importKey("jwk", jwk, algorithm, false, [algorithm === ECDSA ? "sign" : "deriveBits"]);
}

/** A pair that opens HPKE messages. Fails unless `scalar` is the secret half of `point`. */
export async function importPair(scalar: Bytes, point: PublicKey): Promise<CryptoKeyPair> {
  const pair = {
    privateKey: await importScalar(scalar, point, ECDH),
    publicKey: await importPoint(point, ECDH),
  };
  // Not every engine checks that the halves match, so both must reach one secret with a third key.
  const third = await crypto.subtle.generateKey(ECDH, false, ["deriveBits"]);
  const agree = async (own: CryptoKeyPair, other: CryptoKeyPair) =>
    hex(
      new Uint8Array(
        await crypto.subtle.deriveBits({ name: "ECDH", public: other.publicKey }, own.privateKey, 256),
      ),
    );
  if ((await agree(pair, third)) !== (await agree(third, pair))) throw new Error("the key's halves differ");
  return pair;
}
