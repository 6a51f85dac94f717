// As much of the audit record as has been read, from the newest back, with each record joined to its sequels.
import type { Batch, Checked } from "./audit.ts";
import { WorkQueue } from "./work-queue.ts";

/** Looking for news mostly finds none, so it first asks for few. */
const FIRST_LOOK = 10;

type Fetch = (cursor: string | null, limit?: number) => Promise<Batch>;

/** Only a record's own host can follow it, and only within its run. */
const keyOf = ({ host, run, request, follows }: Checked): string => `${host}/${run}/${follows ?? request}`;

/**
 * The latest sequel says what the agent did, and may correct what the host took a keyboard's answer to be. It never
 * replaces or invents a device's answer, which that device signed.
 */
export function joined(record: Checked, all: Checked[]): Checked {
  const sequels = all.filter((sequel) => keyOf(sequel) === keyOf(record)).sort((a, b) => a.at - b.at);
  let { outcome, sequel } = record.audit;
  for (const { audit } of sequels) {
    sequel = audit.sequel ?? sequel;
    if (outcome.type !== "answered" && audit.outcome.type !== "answered") outcome = audit.outcome;
  }
  return { ...record, audit: { ...record.audit, outcome, sequel }, sequels };
}

export class AuditLog {
  #records = new Map<string, Checked>();
  #sequels = new Map<string, Checked[]>();
  #rejected = 0;
  /** The oldest batch that was read. */
  #oldest?: Pick<Batch, "before" | "backTo">;
  #list?: Checked[];
  readonly #work = new WorkQueue();

  constructor(private readonly fetch: Fetch) {}

  /** Newest first. It is the same array until more is read. */
  get records(): Checked[] {
    this.#list ??= [...this.#records]
      .map(([key, record]) => joined(record, this.#sequels.get(key) ?? []))
      .sort((a, b) => b.at - a.at);
    return this.#list;
  }

  get size(): number {
    return this.#records.size;
  }

  /** How many failed their check. */
  get rejected(): number {
    return this.#rejected;
  }

  /** Whether it reaches back to a time. With none, whether it reaches back to the first record. */
  reaches(time = 0): boolean {
    const oldest = this.#oldest;
    return oldest !== undefined && (oldest.before === null || (oldest.backTo ?? time) < time);
  }

  /** Reads back until `enough`, or the first record. */
  readOlder(enough: () => boolean): Promise<void> {
    return this.#work.alone(async () => {
      while (!this.reaches() && !(this.#oldest && enough())) {
        const batch = await this.#next(this.#oldest?.before ?? null);
        this.#add(batch);
        this.#rejected += batch.rejected;
        this.#oldest = { before: batch.before, backTo: batch.backTo };
      }
    });
  }

  /** Reads what has come since, however much that is. */
  readNewer(): Promise<void> {
    return this.#work.alone(async () => {
      if (!this.#oldest) return;
      // Nothing is kept until it meets what is known, or a failure on the way would leave a gap.
      const batches: Batch[] = [];
      let cursor: string | null = null;
      do {
        const batch: Batch = await this.#next(cursor, cursor ? undefined : FIRST_LOOK);
        batches.push(batch);
        cursor = [...batch.records, ...batch.sequels].some((one) => this.#has(one)) ? null : batch.before;
      } while (cursor);
      for (const batch of batches) this.#add(batch);
      // These batches overlap those counted before, so their sum with that count would be too many.
      const rejected = batches.reduce((sum, batch) => sum + batch.rejected, 0);
      this.#rejected = Math.max(this.#rejected, rejected);
    });
  }

  async #next(cursor: string | null, limit?: number): Promise<Batch> {
    const batch = await this.fetch(cursor, limit);
    if (cursor && batch.before === cursor)
      throw new Error("the relay repeats its records; tell whoever runs it");
    return batch;
  }

  #has(one: Checked): boolean {
    if (!one.follows) return this.#records.has(keyOf(one));
    return this.#sequels.get(keyOf(one))?.some(({ request }) => request === one.request) ?? false;
  }

  #add({ records, sequels }: Batch): void {
    for (const one of [...records, ...sequels]) {
      if (this.#has(one)) continue;
      const key = keyOf(one);
      if (one.follows) this.#sequels.set(key, [...(this.#sequels.get(key) ?? []), one]);
      else this.#records.set(key, one);
      this.#list = undefined;
    }
  }
}
