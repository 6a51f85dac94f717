import{a as o,b as r}from"./chunk-OQ6JNDTQ.js";import"./chunk-7N5J66MS.js";export{o as SHORTCUTS,r as listenForShortcuts};
