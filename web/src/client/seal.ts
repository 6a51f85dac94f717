// Encryption. A wrapped value is for one key; a sealed one is for all of a fleet's devices. Neither says
// who wrote it: that takes a signature around it or inside it.
import { AEAD_AES_256_GCM, CipherSuite, KDF_HKDF_SHA256, KEM_DHKEM_P256_HKDF_SHA256 } from "hpke";
import type { FleetId, Gist, MemberId, PublicKey, Sealed, Wrapped } from "../wire/index.ts";
import { CONTENT_KEY, GIST, READING_KEY } from "../wire/kinds.ts";
import type { Kind } from "../wire/shapes.ts";
import { type Bytes, concat, decode, encode, fromJson, random, toJson, utf8 } from "./bytes.ts";
import { derive, ECDH, importPair, importPoint, type Keyring, POINT_BYTES } from "./keys.ts";
import type { Epoch, Roster } from "./roster.ts";

const NONCE_BYTES = 12;
/** A host uses one content key for as long as it runs, so this is many times a large fleet's. */
const MAX_CACHED_KEYS = 4096;
const NO_KEY = "this device holds no reading key";

export const suite = new CipherSuite(KEM_DHKEM_P256_HKDF_SHA256, KDF_HKDF_SHA256, AEAD_AES_256_GCM);

export async function wrap<T>(
  kind: Pick<Kind<T>, "purpose">,
  value: T,
  to: PublicKey,
  fleet: FleetId,
): Promise<Wrapped<T>> {
  const info = utf8(`${kind.purpose}:${fleet}`);
  const { encapsulatedSecret, ctx } = await suite.SetupSender(await importPoint(to, ECDH), { info });
  return encode(concat(encapsulatedSecret, await ctx.Seal(toJson(value))));
}

export async function unwrap<T>(
  kind: Kind<T>,
  wrapped: Wrapped<T>,
  pair: CryptoKeyPair,
  fleet: FleetId,
): Promise<T> {
  const [bytes, info] = [decode(wrapped), utf8(`${kind.purpose}:${fleet}`)];
  const json = await suite.Open(pair, bytes.subarray(0, POINT_BYTES), bytes.subarray(POINT_BYTES), { info });
  return kind.parse(fromJson(json));
}

/** Seals under a fresh content key. `subject` is whom the text is by or, for a label, about. */
export async function sealer(roster: Roster, subject: MemberId) {
  const [secret, epoch] = [random(32), roster.epochs.length - 1];
  const key = await wrap(CONTENT_KEY, encode(secret), roster.readingKey, roster.fleet);
  const cipher = await contentKey(secret);
  return async <T>(kind: Kind<T>, value: T): Promise<Sealed<T>> => {
    const iv = random(NONCE_BYTES);
    const text = await crypto.subtle.encrypt(gcm(kind, iv, roster.fleet, subject), cipher, toJson(value));
    return { epoch, key, text: encode(concat(iv, new Uint8Array(text))) };
  };
}

export async function seal<T>(
  kind: Kind<T>,
  value: T,
  roster: Roster,
  subject: MemberId,
): Promise<Sealed<T>> {
  return (await sealer(roster, subject))(kind, value);
}

/** A device, an open device invite or the recovery key. */
export type Holder = Keyring & { firstReading?: Bytes };

export interface ReadingKey {
  scalar: Bytes;
  pair: CryptoKeyPair;
}

/** An epoch's key, if it was given to this holder itself. */
export async function ownKey(roster: Roster, holder: Holder, epoch: Epoch): Promise<ReadingKey | undefined> {
  const wrapped = roster.linkKeys.get(holder.id) ?? epoch.wraps.get(holder.id);
  return keyOf(epoch, wrapped ? await openScalar(wrapped, holder.seal, roster.fleet) : holder.firstReading);
}

const openScalar = (
  wrapped: Wrapped<string>,
  pair: CryptoKeyPair,
  fleet: FleetId,
): Promise<Bytes | undefined> =>
  unwrap(READING_KEY, wrapped, pair, fleet)
    .then(decode)
    .catch(() => undefined);

async function keyOf({ reading }: Epoch, scalar?: Bytes): Promise<ReadingKey | undefined> {
  const pair = scalar && (await importPair(scalar, reading).catch(() => undefined));
  return scalar && pair && { scalar, pair };
}

/** The scalar of the current reading key. */
export async function readingSecret(roster: Roster, holder: Holder): Promise<Bytes> {
  const key = await ownKey(roster, holder, roster.current);
  if (!key) throw new Error(NO_KEY);
  return key.scalar;
}

/** The scalar of the summary key that goes with a reading key. It does not give that key away. */
export const summarySecret = (reading: Bytes): Promise<Bytes> => derive(reading, "summary-key");

/** Opens a gist with the summary key alone. */
export async function openGist(
  sealed: Sealed<Gist>,
  pair: CryptoKeyPair,
  fleet: FleetId,
  host: MemberId,
): Promise<Gist> {
  if (!sealed.summary_wrap) throw new Error("its host knew of no summary key");
  const secret = await unwrap(CONTENT_KEY, sealed.summary_wrap, pair, fleet);
  return decrypt(GIST, sealed, await contentKey(decode(secret)), fleet, host);
}

/** Opens what is sealed to any reading key that a fleet has had. */
export class Reader {
  #contentKeys = new Map<string, Promise<CryptoKey>>();

  private constructor(
    private readonly fleet: FleetId,
    readonly byEpoch: (CryptoKeyPair | undefined)[],
  ) {}

  /** Nobody can check a wrap that is for another, so a key that its bringer spoiled hides none before it. */
  static async of(roster: Roster, holder: Holder): Promise<Reader> {
    const { id } = holder;
    if (!roster.current.wraps.has(id) && !roster.linkKeys.has(id) && id !== roster.recoveryId)
      throw new Error(NO_KEY);
    const byEpoch: (CryptoKeyPair | undefined)[] = [];
    let handedDown: Bytes | undefined;
    for (const epoch of roster.epochs.toReversed()) {
      const key = (await keyOf(epoch, handedDown)) ?? (await ownKey(roster, holder, epoch));
      byEpoch.unshift(key?.pair);
      if (key && epoch.previous) handedDown = await openScalar(epoch.previous, key.pair, roster.fleet);
    }
    return new Reader(roster.fleet, byEpoch);
  }

  async open<T>(kind: Kind<T>, sealed: Sealed<T>, subject: MemberId): Promise<T> {
    return decrypt(kind, sealed, await this.#contentKey(sealed), this.fleet, subject);
  }

  async #contentKey({ epoch, key }: Sealed<unknown>): Promise<CryptoKey> {
    const name = `${epoch}:${key}`;
    const [known, pair] = [this.#contentKeys.get(name), this.byEpoch[epoch]];
    if (known) return known;
    if (!pair) throw new Error("it was sealed to a key that this device has yet to receive");
    const opened = unwrap(CONTENT_KEY, key, pair, this.fleet).then((secret) => contentKey(decode(secret)));
    if (this.#contentKeys.size >= MAX_CACHED_KEYS) this.#contentKeys.clear();
    this.#contentKeys.set(name, opened);
    return opened;
  }
}

async function decrypt<T>(
  kind: Kind<T>,
  sealed: Sealed<T>,
  key: CryptoKey,
  fleet: FleetId,
  subject: MemberId,
): Promise<T> {
  const bytes = decode(sealed.text);
  const cipher = gcm(kind, bytes.subarray(0, NONCE_BYTES), fleet, subject);
  return kind.parse(fromJson(await crypto.subtle.decrypt(cipher, key, bytes.subarray(NONCE_BYTES))));
}

function contentKey(secret: Bytes): Promise<CryptoKey> {
  if (secret.length !== 32) throw new Error("a content key is 32 bytes");
  return crypto.subtle.importKey("raw", secret, "AES-GCM", false, ["encrypt", "decrypt"]);
}

function gcm(kind: Kind<unknown>, iv: Bytes, fleet: FleetId, subject: MemberId): AesGcmParams {
  return { name: "AES-GCM", iv, additionalData: utf8(`${kind.purpose}:${fleet}:${subject}`) };
}
