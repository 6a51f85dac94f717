// Characters that draw nothing, or change how their neighbours are drawn, are spelled out.

/** Marks on one letter pile up over the lines around it, so those past the fourth are among them. */
const UNSEEN =
  /(?:(?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]|\p{M}(?<=\p{M}{5})){1,64}/gu;
/** One presentation selector or joiner inside an emoji hides nothing, and prose is full of them. */
const IN_EMOJI =
  /(?<=\p{Extended_Pictographic}\p{Emoji_Modifier}?)(?:\ufe0f?\u200d(?=\p{Extended_Pictographic})|\ufe0f)/uy;

export interface Stretch {
  text: string;
  spelled: boolean;
}

const spell = (character: string): string =>
  `‹U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}›`;

/** `exact` is for what will be run or written, where not even an emoji is let off. */
export function stretches(text: string, exact: boolean): Stretch[] {
  const found: Stretch[] = [];
  let at = 0;
  for (const { 0: unseen, index } of text.matchAll(UNSEEN)) {
    IN_EMOJI.lastIndex = index;
    if (!exact && IN_EMOJI.exec(text)?.[0] === unseen) continue;
    found.push({ text: text.slice(at, index), spelled: false });
    found.push({ text: Array.from(unseen, spell).join(""), spelled: true });
    at = index + unseen.length;
  }
  found.push({ text: text.slice(at), spelled: false });
  return found;
}

/** For places that take only a string: a title, a label, a notification. */
export const visible = (text: string, exact = false): string =>
  stretches(text, exact)
    .map((stretch) => stretch.text)
    .join("");
