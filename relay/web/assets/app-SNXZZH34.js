import"./chunk-6UC4BHQB.js";
