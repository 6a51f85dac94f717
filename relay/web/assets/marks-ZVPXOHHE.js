import{a as o,b as r}from"./chunk-EZ4DKAQO.js";import"./chunk-7N5J66MS.js";export{o as markRun,r as markRuns};
