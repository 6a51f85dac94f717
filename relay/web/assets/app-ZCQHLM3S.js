import"./chunk-QLXZDDXO.js";
