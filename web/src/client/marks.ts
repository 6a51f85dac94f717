// Renaming, locking and clearing runs. A mark holds all that is noted on its run, so a change is made on top of the
// latest mark, and again if another device's came first: changes to different fields merge.
import { MAX_MARKS, type Mark, type Marked, type Signed } from "../wire/index.ts";
import { LABEL, MARK } from "../wire/kinds.ts";
import type { Device } from "./device.ts";
import type { Note, NoteChange, Run } from "./fleet.ts";
import { seal } from "./seal.ts";
import { sign } from "./signed.ts";
import { Trouble } from "./trouble.ts";

/** Each attempt that is lost means that another device's change was saved. */
const MAX_ATTEMPTS = 8;
/** Relays that share a database hear each other well within this. */
const RIVAL_MS = 60_000;
const UNMARKED: Note = { counter: 0, name: null, locked: false, cleared: null };

/** What to change on a run as it stands, if anything. */
type Changer = (run: Run) => NoteChange | undefined;

interface Offer {
  run: Run;
  change: NoteChange;
  counter: number;
  mark: Signed<Mark>;
}

/** Renames, locks or clears a run, for every device. It ends once the relay has stored that. */
export async function markRun(device: Device, run: Run, change: NoteChange): Promise<void> {
  const marked = await markRuns(device, [run], () => change);
  if (marked === 0) throw new Trouble("gone", "that run has left the list");
}

/** Gives how many of the runs were changed, once the relay has stored them. */
export async function markRuns(device: Device, runs: Run[], changer: Changer): Promise<number> {
  const saved: Offer[] = [];
  for (let at = 0; at < runs.length; at += MAX_MARKS) {
    saved.push(...(await saveBatch(device, runs.slice(at, at + MAX_MARKS), changer)));
  }
  if (saved.length > 0) outlastRivals(device, saved, changer);
  return saved.length;
}

async function saveBatch(device: Device, runs: Run[], changer: Changer): Promise<Offer[]> {
  const saved: Offer[] = [];
  let left = runs;
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const made = await Promise.all(left.map(({ key }) => offerFor(device, key, changer)));
    const offers = made.filter((offer) => offer !== undefined);
    if (offers.length === 0) return saved;
    const marks = offers.map(({ mark }) => mark);
    const results = await device.api.save<Marked[]>("POST", "marks", marks);
    left = [];
    for (const [at, offer] of offers.entries()) {
      const result = results[at];
      if (result?.type === "saved") {
        saved.push(offer);
        await device.hear({ type: "mark", mark: offer.mark });
      } else if (result?.type === "behind") {
        left.push(offer.run);
        await device.hear({ type: "mark", mark: result.latest });
      }
    }
    if (left.length === 0) return saved;
  }
  throw new Trouble("conflict", "other devices keep changing that run; try again");
}

async function offerFor(device: Device, key: string, changer: Changer): Promise<Offer | undefined> {
  const { roster, runs } = device.fleet;
  const run = runs.get(key);
  const change = run && changer(run);
  if (!run || !change) return undefined;
  const note = { ...UNMARKED, ...run.note, ...change };
  const counter = note.counter + 1;
  const name = note.name ? await seal(LABEL, { name: note.name }, roster, device.id) : null;
  const payload = { ...note, host: run.host, run: run.id, counter, name };
  return { run, change, counter, mark: await sign(MARK, payload, device.keyring, roster.fleet) };
}

/** Two relays may each confirm a mark with one counter, and then keep only one. The loser makes its change again. */
function outlastRivals(device: Device, saved: Offer[], changer: Changer): void {
  const until = Date.now() + RIVAL_MS;
  const hasLost = ({ run, change, counter }: Offer) => {
    const note = device.fleet.runs.get(run.key)?.note;
    return (
      note?.counter === counter &&
      Object.entries(change).some(([field, value]) => note[field as keyof Note] !== value)
    );
  };
  let watched = saved;
  const stop = device.subscribe(() => {
    if (Date.now() > until) return stop();
    const lost = watched.filter(hasLost);
    if (lost.length === 0) return;
    watched = watched.filter((offer) => !lost.includes(offer));
    markRuns(
      device,
      lost.map(({ run }) => run),
      changer,
    ).catch(console.warn);
  });
}
