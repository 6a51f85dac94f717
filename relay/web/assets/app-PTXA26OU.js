import"./chunk-FCXEMST5.js";
