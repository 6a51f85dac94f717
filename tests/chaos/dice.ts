// Choices that a seed repeats.
import { createHash } from "node:crypto";

export class Dice {
  #throws = 0;

  constructor(seed) {
    this.seed = seed;
  }

  below(limit) {
    return (
      createHash("sha256")
        .update(`${this.seed}:${this.#throws++}`)
        .digest()
        .readUInt32BE() % limit
    );
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  /** Every item once, in a random order, again and again. */
  *deal(items) {
    for (;;) {
      const deck = [...items];
      while (deck.length > 0) yield deck.splice(this.below(deck.length), 1)[0];
    }
  }
}
