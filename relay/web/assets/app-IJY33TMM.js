import"./chunk-Y7AWEPG3.js";
