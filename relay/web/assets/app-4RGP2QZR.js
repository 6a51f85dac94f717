import"./chunk-LWK2BEHW.js";
