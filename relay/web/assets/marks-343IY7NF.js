import{a as o,b as r}from"./chunk-SOI2AQ5M.js";import"./chunk-LRQTIG3X.js";export{o as markRun,r as markRuns};
