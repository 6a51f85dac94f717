import"./chunk-4IS6B3QX.js";
