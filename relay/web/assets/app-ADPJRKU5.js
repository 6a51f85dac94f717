import"./chunk-P6HKZDSI.js";
