import"./chunk-PWJO6BPU.js";
