// Which lines of a change would look alike, or like nothing, unless their white space were drawn.

export interface Change {
  sign: string;
  text: string;
}

const squeezed = (text: string): string => text.replace(/[ \t]/g, "");

/** For each line, whether it is added or removed with nothing but its white space to tell by. */
export function spacingMatters(lines: Change[]): boolean[] {
  const [added, removed] = ["+", "−"].map((side) => {
    const spellings = new Map<string, Set<string>>();
    for (const { sign, text } of lines) {
      if (sign === side)
        spellings.set(squeezed(text), (spellings.get(squeezed(text)) ?? new Set<string>()).add(text));
    }
    return spellings;
  });
  return lines.map(({ sign, text }) => {
    if (sign !== "+" && sign !== "−") return false;
    if (/[ \t]$/.test(text)) return true;
    const alike = (sign === "+" ? removed : added)?.get(squeezed(text));
    return alike !== undefined && (alike.size > 1 || !alike.has(text));
  });
}
