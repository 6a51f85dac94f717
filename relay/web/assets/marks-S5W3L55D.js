import{a as o,b as r}from"./chunk-WXRFGXHY.js";import"./chunk-FBWPBXWJ.js";export{o as markRun,r as markRuns};
