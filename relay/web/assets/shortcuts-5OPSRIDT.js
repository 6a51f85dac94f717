import{a as o,b as r}from"./chunk-OOFNJYZY.js";import"./chunk-QJCFULB6.js";export{o as SHORTCUTS,r as listenForShortcuts};
