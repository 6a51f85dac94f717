import"./chunk-MZ7DNSGP.js";
