import{a as o,b as r}from"./chunk-IJWODKLC.js";import"./chunk-FCXEMST5.js";export{o as markRun,r as markRuns};
