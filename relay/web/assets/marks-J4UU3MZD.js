import{a as o,b as r}from"./chunk-7AG6ALSZ.js";import"./chunk-MGL7ZNZY.js";export{o as markRun,r as markRuns};
