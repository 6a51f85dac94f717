import"./chunk-IWZET75Z.js";
