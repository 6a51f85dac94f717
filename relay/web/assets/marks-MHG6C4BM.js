import{a as o,b as r}from"./chunk-6VC3T5K5.js";import"./chunk-LWK2BEHW.js";export{o as markRun,r as markRuns};
