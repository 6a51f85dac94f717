import{a as o,b as r}from"./chunk-IGZT2L32.js";import"./chunk-ESVZ2VMV.js";export{o as SHORTCUTS,r as listenForShortcuts};
