// Messages in the making. The browser keeps them, since a phone closes an app whenever it likes.
import { signal } from "@preact/signals";
import { storage } from "./browser.ts";

/** More than anyone has half written at once. Past it, the draft that was changed longest ago goes. */
const MAX_DRAFTS = 100;
const KEY = "drafts";

type Drafts = [key: string, text: string][];

const drafts = signal<Drafts>([]);

const withDraft = (all: Drafts, key: string, text: string): Drafts =>
  [...all.filter(([other]) => other !== key), ...(text ? ([[key, text]] as Drafts) : [])].slice(-MAX_DRAFTS);

storage.get<Drafts>(KEY).then((kept = []) => {
  // What was typed while this was read is newer.
  drafts.value = drafts.peek().reduce((all, [key, text]) => withDraft(all, key, text), kept);
}, console.warn);

export const draftOf = (key: string): string => drafts.value.find(([other]) => other === key)?.[1] ?? "";

export function keepDraft(key: string, text: string): void {
  drafts.value = withDraft(drafts.peek(), key, text);
  storage.update<Drafts>(KEY, (kept = []) => withDraft(kept, key, text)).catch(console.warn);
}

/** Adds a paragraph to a draft. */
export function addToDraft(key: string, text: string): void {
  keepDraft(key, [draftOf(key).trimEnd(), text].filter(Boolean).join("\n\n"));
}
