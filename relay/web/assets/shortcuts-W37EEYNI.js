import{a as o,b as r}from"./chunk-F5WX5HD5.js";import"./chunk-FCXEMST5.js";export{o as SHORTCUTS,r as listenForShortcuts};
