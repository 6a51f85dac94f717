import"./chunk-ESVZ2VMV.js";
