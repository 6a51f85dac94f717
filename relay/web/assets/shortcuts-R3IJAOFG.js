import{a as o,b as r}from"./chunk-2WMANE7P.js";import"./chunk-6UC4BHQB.js";export{o as SHORTCUTS,r as listenForShortcuts};
