import"./chunk-OZKDRLMX.js";
