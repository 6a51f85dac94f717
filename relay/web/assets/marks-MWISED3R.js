import{a as o,b as r}from"./chunk-NT2LTI5E.js";import"./chunk-OZKDRLMX.js";export{o as markRun,r as markRuns};
