// The styles that the first screen does not need. Whatever is loaded on demand and needs them imports this.
import css from "../styles/later.css";

const sheet = new CSSStyleSheet();
sheet.replaceSync(css);
document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
