import"./chunk-GD27VBVT.js";
