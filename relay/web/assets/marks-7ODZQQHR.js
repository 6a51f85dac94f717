import{a as o,b as r}from"./chunk-NDAZAHUF.js";import"./chunk-4IS6B3QX.js";export{o as markRun,r as markRuns};
