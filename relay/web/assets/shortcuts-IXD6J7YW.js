import{a as o,b as r}from"./chunk-UV3KOW2N.js";import"./chunk-LWK2BEHW.js";export{o as SHORTCUTS,r as listenForShortcuts};
