import{a as o,b as r}from"./chunk-5NVWKPAD.js";import"./chunk-ESVZ2VMV.js";export{o as markRun,r as markRuns};
