import{a as o,b as r}from"./chunk-DK75ES35.js";import"./chunk-MGL7ZNZY.js";export{o as SHORTCUTS,r as listenForShortcuts};
