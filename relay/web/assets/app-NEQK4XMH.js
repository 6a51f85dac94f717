import"./chunk-5V5DZTNA.js";
