import"./chunk-QJCFULB6.js";
