import"./chunk-MGL7ZNZY.js";
