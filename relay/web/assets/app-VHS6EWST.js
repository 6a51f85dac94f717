import"./chunk-VGTXPM35.js";
