import{a as o,b as r}from"./chunk-MWL2D43A.js";import"./chunk-PWJO6BPU.js";export{o as SHORTCUTS,r as listenForShortcuts};
