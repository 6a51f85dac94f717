// Text that others wrote, as text nodes, with a mark around each character that is spelled out.
import type { ComponentChild } from "preact";
import { stretches } from "../model/visible.ts";

export const spelled = (text: string, exact = false): ComponentChild[] =>
  stretches(text, exact).map((stretch) => (stretch.spelled ? <mark>{stretch.text}</mark> : stretch.text));
