import{a as o,b as r}from"./chunk-C4NKSKJJ.js";import"./chunk-QJCFULB6.js";export{o as markRun,r as markRuns};
