// The client's platform in a page or a service worker: IndexedDB, which can hold keys that cannot be exported.
import type { Platform } from "../client/platform.ts";

const SCHEMA = 1;
const STORE = "kept";
/** Two relays may share an origin under different paths. */
export const NAME = `beckon:${new URL(".", location.href).pathname}`;

const done = <T>(request: IDBRequest<T>): Promise<T> =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** Opens the database each time: Safari silently drops a connection that is held while suspended. */
async function transact<T>(
  mode: IDBTransactionMode,
  act: (store: IDBObjectStore) => IDBRequest<T>,
): Promise<T> {
  const opening = indexedDB.open(NAME, SCHEMA);
  opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
  const database = await done(opening);
  try {
    const transaction = database.transaction(STORE, mode);
    const request = act(transaction.objectStore(STORE));
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    return request.result;
  } finally {
    database.close();
  }
}

export const storage = {
  get: <T>(key: string): Promise<T | undefined> => transact("readonly", (store) => store.get(key)),
  set: (key: string, value: unknown) => transact("readwrite", (store) => store.put(value, key)),
  /** Reads and writes in one transaction, so that no other window comes between. Gives what it wrote. */
  async update<T>(key: string, change: (kept: T | undefined) => T): Promise<T> {
    let changed: T | undefined;
    await transact("readwrite", (store) => {
      const read = store.get(key);
      read.onsuccess = () => {
        changed = change(read.result);
        store.put(changed, key);
      };
      return read;
    });
    return changed as T;
  },
  clear: () => transact("readwrite", (store) => store.clear()),
};

export const platform: Platform = { storage, fetch: (...args) => fetch(...args), WebSocket };
