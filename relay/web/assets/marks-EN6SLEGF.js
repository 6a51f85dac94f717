import{a as o,b as r}from"./chunk-ZJPTKVAN.js";import"./chunk-PWJO6BPU.js";export{o as markRun,r as markRuns};
