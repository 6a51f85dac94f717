import"./chunk-FBWPBXWJ.js";
