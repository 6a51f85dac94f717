import{a as o,b as r}from"./chunk-JMODOCL3.js";import"./chunk-6UC4BHQB.js";export{o as markRun,r as markRuns};
