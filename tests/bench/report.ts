// A benchmark's line for some times, in milliseconds.

/** Gives their median. */
export function report(what, times) {
  const sorted = times.toSorted((a, b) => a - b);
  const median = sorted[Math.floor(sorted.length / 2)];
  console.log(`  ${what.padEnd(52)} median ${median.toFixed(0)} ms, slowest ${sorted.at(-1).toFixed(0)} ms`);
  return median;
}
