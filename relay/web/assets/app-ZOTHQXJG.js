import"./chunk-7N5J66MS.js";
