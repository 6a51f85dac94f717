import{a as o,b as r}from"./chunk-KOBDG5DH.js";import"./chunk-IWZET75Z.js";export{o as SHORTCUTS,r as listenForShortcuts};
