import{a as o,b as r}from"./chunk-IKIYPJZH.js";import"./chunk-IWZET75Z.js";export{o as markRun,r as markRuns};
