// Signatures: compact JWS with ES256, whose header names the signer, the purpose and the fleet.
import type { Digest, FleetId, Header, Keys, MemberId, Signed } from "../wire/index.ts";
import { readHeader } from "../wire/kinds.ts";
import type { Kind } from "../wire/shapes.ts";
import { decode, digestOf, encode, fromJson, toJson, utf8 } from "./bytes.ts";
import { ECDSA, idOf, importPoint, type Keyring } from "./keys.ts";
import { Trouble } from "./trouble.ts";

const verifiers = new WeakMap<Keys, [MemberId, CryptoKey]>();

/** `fleet` is null only for a roster's first entry. */
export async function sign<T>(
  kind: Kind<T> | Pick<Kind<T>, "purpose">,
  payload: T,
  signer: Keyring,
  fleet: FleetId | null,
): Promise<Signed<T>> {
  const header: Header = { alg: "ES256", typ: kind.purpose, kid: signer.id, fleet };
  const input = `${encode(toJson(header))}.${encode(toJson(payload))}`;
  return `${input}.${encode(new Uint8Array(await crypto.subtle.sign(ECDSA, signer.sign, utf8(input))))}`;
}

export async function verify<T>(
  kind: Kind<T>,
  signed: Signed<T>,
  signer: Keys,
  fleet: FleetId | null,
): Promise<T> {
  const header = headerOf(signed);
  if (header.alg !== "ES256" || header.typ !== kind.purpose || header.fleet !== fleet) {
    throw new Trouble("signature", "it was signed for another purpose or another fleet");
  }
  const signature = read(signed, 2, (bytes) => bytes);
  const holds = async () => {
    const [id, key] = verifiers.get(signer) ?? [await idOf(signer), await importPoint(signer.sign, ECDSA)];
    verifiers.set(signer, [id, key]);
    return header.kid === id && crypto.subtle.verify(ECDSA, key, signature, utf8(inputOf(signed)));
  };
  if (!(await holds().catch(() => false)))
    throw new Trouble("signature", "its signature does not match its signer");
  return unverified(kind, signed);
}

/** What the message claims of itself, for finding the key to verify it with. */
export const headerOf = (signed: string): Header => read(signed, 0, (bytes) => readHeader(fromJson(bytes)));

export const unverified = <T>(kind: Kind<T>, signed: Signed<T>): T =>
  read(signed, 1, (bytes) => kind.parse(fromJson(bytes)));

/** The hash of what was signed. ES256 signatures are malleable, so the signature is left out. */
export const signedDigest = (signed: string): Promise<Digest> => digestOf(inputOf(signed));

const inputOf = (signed: string): string => signed.slice(0, Math.max(0, signed.lastIndexOf(".")));

function read<T>(signed: string, index: number, parse: (bytes: Uint8Array<ArrayBuffer>) => T): T {
  try {
    const parts = signed.split(".");
    if (parts.length === 3) return parse(decode(parts[index] ?? ""));
  } catch {
    // Whatever was wrong with it, the refusal is the same.
  }
  throw new Trouble("signature", "it is not a signed message of a kind that this version knows");
}
