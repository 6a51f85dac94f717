// What the client needs from where it runs: a page, a service worker, or Node.

/** Holds plain data and `CryptoKey`s. A `Map` is one. */
export interface Storage {
  get(key: string): unknown;
  set(key: string, value: unknown): unknown;
}

export interface Platform {
  storage: Storage;
  fetch: typeof fetch;
  /** Without it, the client only long-polls. */
  WebSocket?: new (
    url: string,
  ) => WebSocket;
}
