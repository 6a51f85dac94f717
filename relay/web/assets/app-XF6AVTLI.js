import"./chunk-LRQTIG3X.js";
