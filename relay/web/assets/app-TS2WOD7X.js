import"./chunk-A43XQXSM.js";
